"""Retries, resumes, replies and a chat's messages go on with one conversation."""

import itertools
import json

import pytest

import truefleet
from tests.support.model_server import call, fail, openai_events, say, stream
from tests.support.project import CHECK, FIX, FIXED, writes
from tests.support.team import text_of
from truefleet.agent.compaction import HEADING, old_part
from truefleet.agent.conversation import Conversation
from truefleet.core.chat import Message, ToolCall
from truefleet.journal import steering

ENGINE = ("--engine", "openai:gpt-4.1-mini")
RUN = ("run", "Fix the median.", *ENGINE, "--check", CHECK, "--json")
READ, WRITE = call("read_file", path="stats.py"), call("write_file", path="stats.py", content=FIXED)
OVERFLOW = fail(400, "This model's maximum context length is 8 tokens")
thorough = pytest.mark.thorough


def assert_each_extends_the_last(requests):
    for earlier, later in itertools.pairwise(requests):
        assert later["messages"][: len(earlier["messages"])] == earlier["messages"]
        assert later["tools"] == earlier["tools"]


def counted_as(tokens, step):
    *events, usage, end = openai_events(step, [("call_big", *each) for each in step.calls])
    return stream(*events, usage | {"usage": {"prompt_tokens": tokens, "completion_tokens": 1}}, end)


def test_a_retry_a_resume_and_a_reply_append_to_the_conversation(project, model):
    note = call("write_file", path="NOTES", content="Even lists.\n")
    server = model(READ, say("Fixed."), say("Blocked, because which middle?"), WRITE, say("Done."), note, say("Noted."))
    run = project.truefleet(*RUN)["run"]
    assert project.truefleet("reply", run, "Average them.", "--json").outcome == ("proven", 0)
    assert project.truefleet("reply", run, "Add a note.", "--json").outcome == ("proven", 0)
    assert_each_extends_the_last(server.requests)
    told = text_of(server.requests[-1])
    assert [told.count(each) for each in ("Fix the median.", "was refused.", "Average them.", "Add a note.")] == [1] * 4


@thorough
def test_another_engine_starts_a_conversation_of_its_own(project, model):
    server = model(READ, say("Fixed."), WRITE, say("Done."))
    assert project.truefleet(*RUN, "--engine", "openai:gpt-5", "--attempts", 2)["verdict"] == "proven"
    _, asked = server.requests[2]["messages"]
    assert "Fix the median." in asked["content"] and "thrown away" in asked["content"]


@thorough
def test_a_reply_to_an_answer_and_a_chats_messages_are_appended(project, model):
    server = model(READ, say("In stats.py."), say("Line 5."))
    project.truefleet("reply", project.truefleet("ask", "Where?", *ENGINE, "--json")["run"], "Which line?")
    assert_each_extends_the_last(server.requests)
    assert server.requests[-1]["messages"][-1] == {"role": "user", "content": "Which line?"}
    server = model(READ, say("The upper one."), WRITE, say("Mended."), say("Welcome."))
    done = project.truefleet("repl", *ENGINE, stdin="What is wrong?\nMend it.\nThanks.\n")
    assert_each_extends_the_last(server.requests)
    assert (len(server.requests), done.out.count("The upper one.")) == (5, 1)


@thorough
def test_near_the_window_a_checked_summary_replaces_old_messages_and_a_resume_keeps_it(project, model):
    summary = say("The median is off. I changed other.py. The tests pass.")
    steps = [READ, call("shell_run", command=CHECK), counted_as(1_000_000, call("list_files")), summary]
    server = model(*steps, say("Blocked, because I am unsure."), WRITE, say("Done."))
    run = project.truefleet(*RUN)["run"]
    assert "def median" in text_of(server.requests[3]) and "tools" not in server.requests[3]
    _, task, kept, _, listing = (each["content"] for each in server.requests[4]["messages"])
    assert (task, "test_stats.py" in listing) == ("Fix the median.", True)
    assert "The median is off. [Corrected: the record shows no change to other.py.] [Corrected" in kept
    assert f"`{CHECK}` last failed" in kept
    assert project.truefleet("run", "--resume", run, "--json")["verdict"] == "proven"
    assert_each_extends_the_last(server.requests[4:])


@thorough
def test_an_overflow_is_compacted_even_without_a_models_summary_until_nothing_is_left(project, model):
    server = model(say("Looking.") + READ, OVERFLOW, OVERFLOW, say("Fine."))
    assert project.truefleet("ask", "What?", *ENGINE, "--json")["answer"] == "Fine."
    assert all(each in text_of(server.requests[-1]) for each in ("What?", HEADING, "Looking.", "> read_file"))
    server = model(READ, default=OVERFLOW)
    assert (project.truefleet("ask", "What?", *ENGINE, "--json")["verdict"], len(server.requests)) == ("paused", 4)


def test_no_cut_parts_a_call_from_its_result_and_an_open_call_gets_one():
    task = Message("user", "Task")
    asking = Message("assistant", calls=(ToolCall("a", "t", "{}"), ToolCall("b", "t", "{}")))
    results = [Message("tool", "x" * 1000, call_id=name) for name in "ab"]
    assert old_part([task, asking, *results], [task], must_shrink=False) == 0
    assert old_part([task, asking, *results], [task], must_shrink=True) == 4
    assert old_part([task, *[asking, *results] * 8], [task], must_shrink=False) == 19
    conversation = Conversation()
    for message in (task, asking, results[0]):
        conversation.add(message)
    assert [each.call_id for each in conversation.transcript().messages] == ["", "", "a", "b"]


def steer_when(project, wanted):
    """Return an observer that steers the run once, at the first event that is `wanted`."""
    pending = ["Add a note."]

    def observe(event):
        if pending and wanted(event):
            steering.write(project.home / "runs" / truefleet.show().run, pending.pop())

    return observe


@thorough
async def test_steering_during_the_gate_gets_a_turn_and_too_late_is_said(project, here):
    agent = f'cmd:case "$(cat)" in *"Add a note"*) {writes("NOTES", "note" + chr(10))};; *) {FIX};; esac'
    observer = steer_when(project, lambda event: getattr(event, "kind", "") == "turn")
    result = await truefleet.run("Fix.", engines=[agent], checks=[CHECK], attempts=1, observer=observer)
    assert (result.verdict, [each.path for each in result.changes]) == ("proven", ["NOTES", "stats.py"])
    assert "too late" not in str(result.reasons)
    observer = steer_when(project, lambda event: getattr(event, "kind", "") == "turn")
    result = await truefleet.ask("Why?", engines=["cmd:echo So."], observer=observer)
    assert f"too late for any agent to hear: 'Add a note.'. `truefleet reply {result.run}`" in result.reasons[-1]


@thorough
def test_a_note_given_with_allow_reaches_the_model(project, model):
    server = model(WRITE, say("Done."))
    project.truefleet(*RUN, "--hitl")
    for note in ("Be brief.", "Mind the docs."):
        project.truefleet("approve", "--note", note)
        project.truefleet("run", "--resume")
    assert all(note in json.dumps(server.requests[-1]) for note in ("Be brief.", "Mind the docs."))


@pytest.mark.thorough
def test_a_chats_summary_takes_no_background_command_for_a_pass(project, model):
    commands = call("shell_run", command=f"sleep 600; {CHECK}", background=True)
    server = model(commands, say("Started."), say("The tests pass."), say("Yes."))
    project.truefleet("repl", *ENGINE, stdin="Test it.\n/compact\nAnd?")
    summary = text_of(server.requests[-1]).partition(HEADING)[2]
    assert "does not show that the checks pass" in summary and "sleep 600" not in summary
