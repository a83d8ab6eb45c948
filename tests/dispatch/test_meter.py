"""The bill of a coding CLI's turn. tests/real/clis has the same with the real ones."""

import json
import os
from pathlib import Path

import pytest

from tests.support.project import wait_for
from tests.support.rooms import plant
from truefleet.engines.transcript_follower import Transcripts

BEGIN = 'echo \'{"type": "item.completed", "item": {"type": "agent_message", "text": "So."}}\''
END = 'echo \'{"type": "turn.completed", "usage": {"input_tokens": 0, "output_tokens": 300000}}\''


def called(name, model="gpt-4.1"):
    """A shell command that records a call of $0.80."""
    call = {"response_id": name, "model": model, "usage": {"input_tokens": 0, "output_tokens": 100_000}}
    return f"echo '{json.dumps({'type': 'token_usage_record', 'payload': call})}' >> ~/.codex/sessions/a.jsonl"


def ask(project, *script):
    plant(Path(project.env["HOME"], "bin/codex"), "\n".join(["#!/bin/sh", BEGIN, *script]), mode=0o755)
    project.settings("engine_options: {codex: {billing: key}}")
    return "ask", "Why?", "--engine", "codex", "--json"


def test_a_call_is_billed_once_and_the_total_adds_what_was_not_seen(project):
    done = project.truefleet(*ask(project, called("a"), called("a"), called("b"), END))
    assert (done["answer"], done["cost_usd"]) == ("So.", pytest.approx(2.4))


def test_a_call_seen_only_in_the_total_is_billed_at_your_price_and_not_the_clis(project):
    total = {"total_cost_usd": 0.001, "modelUsage": {"m": {"outputTokens": 20}}}
    end = {"type": "result", "subtype": "success", "result": "So.", **total}
    script = f"#!/bin/sh\necho '{json.dumps(end)}'"
    plant(Path(project.env["HOME"], "bin/claude"), script, mode=0o755)
    project.settings("engine_options: {claude: {billing: key}}\nprices: {claude: {input: 0, output: 50000}}")
    assert project.truefleet("ask", "Why?", "--engine", "claude", "--json")["cost_usd"] == pytest.approx(1)


@pytest.mark.thorough
def test_a_turn_that_crashes_keeps_its_cost(project):
    done = project.truefleet(*ask(project, called("a"), called("b"), "kill -9 $$"))
    assert (done["verdict"], done["cost_usd"]) == ("failed", pytest.approx(1.6))


@pytest.mark.thorough
def test_what_was_seen_is_on_the_bill_although_we_are_killed(project):
    def spent():
        return project.truefleet("spend", "--json")["total"]["usd"]

    with_next_calls_reservation = pytest.approx(0.8 + 1.6)
    running = project.start(*ask(project, called("a"), "sleep 600"))
    try:
        wait_for(lambda: spent() == with_next_calls_reservation)
    finally:
        running.kill()
    project.finish(running)
    assert spent() == with_next_calls_reservation


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("model", "flags", "reason"),
    [
        ("gpt-4.1", ("--budget", 2), "the budget of $2"),
        ("gpt-4.1", ("--max-tokens", 50_000), "--max-tokens"),
        ("unheard-of", ("--budget", 50), "price is unknown"),
    ],
)
def test_it_is_stopped_in_mid_turn(project, model, flags, reason):
    done = project.truefleet(*ask(project, called("a", model), "sleep 600"), *flags)
    assert done.outcome == ("paused", 3) and reason in done.reasons, done


def test_only_whole_lines_of_plain_files_are_read(tmp_path):
    transcripts, file = Transcripts(tmp_path), plant(tmp_path / "day/a.jsonl", "one\ntw")
    os.mkfifo(tmp_path / "pipe.jsonl")
    (tmp_path / "link.jsonl").symlink_to(plant(tmp_path / "other", "secret\n"))
    assert list(transcripts.new_lines()) == [b"one"]
    file.write_text("one\ntwo\n")
    assert list(transcripts.new_lines()) == [b"two"]
    file.write_text("new\n")
    assert list(transcripts.new_lines()) == [b"new"]
