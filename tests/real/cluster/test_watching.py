"""What the owner sees of a job, and says to it, from the machine where the run was started."""

import contextlib
import json
import os
import pty
import threading
import time

from tests.app.test_tracing import collector  # noqa: F401
from tests.support.cluster import printed
from tests.support.dashboard import Dashboard
from tests.support.model_server import call, say
from tests.support.project import CHECK, FIX, FIXED, wait_for
from tests.support.team import agents, write_pipeline
from truefleet.cluster.reporting import REPORT_SECONDS

MODEL = ("--engine", "openai:m")
PRICES = {"settings.yaml": "prices: {'openai:m': {input: 10, output: 50}}"}
FIXES = call("write_file", path="stats.py", content=FIXED)


def replies(project):
    return [each for each in project.truefleet("transcript", "--json")["entries"] if each["kind"] == "said"]


def test_a_live_job_is_watched_shown_and_steered(project, cluster, provider):
    steered = threading.Event()

    def last_word(_):
        steered.wait(300)
        time.sleep(REPORT_SECONDS)  # what is said this long before a reply is heard after it
        return say("Nothing to do.")

    model = provider(say("Let me look.") + call("read_file", path="stats.py"), last_word, FIXES, say("Fixed."))
    cluster.start_workers(["far"], *MODEL, env=model.env, files=PRICES)
    running = project.start("run", "Fix it.", *MODEL, "--check", CHECK, "--attempts", 1, "--json", *cluster.flags)
    run = printed(running, "run ").split()[-1]
    watching = project.start("watch", run, "--json")
    assert "on far" in printed(watching, "read_file stats.py")
    with Dashboard(project) as ui:
        assert "Let me look." in ui.shows(f"runs/{run}/transcript", "def median")
        ui.shows(f"runs/{run}", "openai: active")
        assert project.truefleet("steer", run, "Mind the even lists.").code == 0
        steered.set()
        assert project.finish(running).outcome == project.finish(watching).outcome == ("proven", 0)
        assert "Mind the even lists." in json.dumps(model.requests[2])
        transcript = ui.text(f"runs/{run}/transcript")
        assert transcript.count("100 in · 20 out · $0.0020") == 4 and "Mind the even lists." in transcript
        assert ui.text(f"runs/{run}").count("What the agent claimed Fixed.") == 1
        assert "test_even" in ui.text(f"runs/{run}/tests")
        assert "The record is intact" in ui.text(f"runs/{run}/audit")
    assert [each["text"] for each in replies(project)] == ["Let me look.", "Nothing to do.", "", "Fixed."]


def test_a_coding_agent_is_seen_at_work_before_its_bill_comes(project, cluster):
    agent = f"cmd:grep -q Hurry || sleep 600\n{FIX}echo Mended."
    cluster.start_workers(["far"], "--engine", agent)
    running = project.start("run", "Fix it.", "--engine", agent, "--check", CHECK, "--json", *cluster.flags)
    run = printed(running, "run ").split()[-1]
    with Dashboard(project) as ui:
        ui.shows(f"runs/{run}", "cmd: active")
        assert ui.act(run, "steer", text="Hurry")[0] == 200
        assert ui.act(run, "kill") == (200, "Stopped. It is paused.")
        assert project.finish(running).outcome == ("paused", 130)
        assert ui.act(run, "resume")[0] == 200
        ui.shows(f"runs/{run}", "proven What the agent claimed Mended.")
    assert [each["text"] for each in replies(project)] == ["Mended."]


def test_a_long_conversation_comes_home_once_though_the_run_died(project, cluster, provider):
    died, count = threading.Event(), 12
    texts = [f"Reply {number}: " + " ".join(str(hash((number, at))) for at in range(3000)) for number in range(count)]
    steps = [say(text) + call("grep_file", path="stats.py", pattern=text[:8]) for text in texts]
    model = provider(steps[0], lambda _: died.wait(300) and steps[1], *steps[2:], FIXES, say("Fixed."))
    free = {"settings.yaml": "engine_options: {openai: {privacy: local}}"}  # so that it waits for no allowance
    cluster.start_workers(["far"], *MODEL, env=model.env, files=free)
    running = project.start("run", "Fix it.", *MODEL, "--check", CHECK, "--json", *cluster.flags)
    printed(running, "run ")
    wait_for(lambda: replies(project))
    running.kill()
    running.communicate()
    died.set()
    wait_for(lambda: len(model.requests) > 2)
    done = project.truefleet("run", "--resume", "--json")
    assert done.outcome == ("proven", 0), done
    said = replies(project)
    assert [each["text"] for each in said] == [*texts, "", "Fixed."]
    assert all(each["usage"] and all(call["used"] for call in each["calls"]) for each in said)
    assert len(model.requests) == count + 2
    assert project.truefleet("verify", done["run"]).code == 0
    assert b"Reply 1" not in cluster.on_remote() + cluster.server.stored()


def test_a_trace_holds_each_call_within_its_agents_turn(project, cluster, provider, collector):  # noqa: F811
    model = provider(call("shell_run", command=f"sleep {2 * REPORT_SECONDS}"), say("Rested."))  # two reports tell of it
    cluster.start_workers(["far"], *MODEL, env=model.env)
    telemetry = {"OtlpEndpoint": collector.url}
    path = write_pipeline(project, Agents=agents("A"), Telemetry=telemetry, Termination={"MaxIterations": 1})
    project.truefleet("run", "Rest.", "-c", path, *MODEL, "--yes", *cluster.flags)
    turn = next(span for span in collector.spans if span.name == "invoke_agent A")
    within = [span for span in collector.spans if span.parent_span_id == turn.span_id]
    within.sort(key=lambda span: span.end_time_unix_nano)
    assert [span.name for span in within] == ["chat m", "execute_tool shell_run", "chat m"]


def test_the_table_of_a_fuse_shows_a_job_at_work(project, cluster):
    cluster.start_workers(["far"], "--engine", "cmd:sleep 600")
    flags = ["--mode", "fanout", "--subtasks", '["Wait."]', "--engine", "cmd:sleep 600", *cluster.flags]
    near, far = pty.openpty()
    project.env |= {"TERM": "xterm", "COLUMNS": "120"}
    running = project.start("fuse", *flags, stderr=far)
    os.close(far)
    try:
        wait_for(lambda: b"1 working" in os.read(near, 65536))
    finally:
        running.terminate()
        with contextlib.suppress(OSError):  # how Linux ends a terminal
            while os.read(near, 65536):
                pass
        os.close(near)
        running.communicate()
