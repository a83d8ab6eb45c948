"""`acp:COMMAND` and its short names. tests/real/clis/test_acp.py has real agents."""

import json
import shlex
from pathlib import Path

import pytest

from tests.support.rooms import PYTHON, job, make_room, plant
from truefleet.core.chat import Usage
from truefleet.core.errors import EngineError, UsageError
from truefleet.core.options import EngineOptions
from truefleet.engines.acp.home import copy_home
from truefleet.engines.acp.stream import AcpStream
from truefleet.engines.base import Action
from truefleet.engines.resolve import make

AGENT = Path(__file__).parents[1] / "support/acp_agent.py"
DONE = {"result": {"stopReason": "end_turn"}}


def agent(*script):
    return f"acp:{PYTHON} {AGENT} {shlex.quote(json.dumps(script))}"


def says(text):
    return {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}


def ran(command):
    call = {"toolCallId": command, "kind": "execute", "status": "completed", "rawInput": {"command": command}}
    return {"sessionUpdate": "tool_call", **call}


def costs(total):
    return {"sessionUpdate": "usage_update", "used": 1, "size": 2, "cost": {"amount": total, "currency": "USD"}}


async def work(tmp_path, *script):
    return await make(agent(*script), {})[1].work(job(), make_room(tmp_path), print)


async def test_the_answer_is_what_it_says_after_its_last_action(tmp_path):
    usage = {"inputTokens": 100, "outputTokens": 20, "cachedReadTokens": 40, "totalTokens": 120}
    end = {"result": {"stopReason": "end_turn", "usage": usage}}
    outcome = await work(tmp_path, says("Looking."), ran("ls"), costs(1), says("Do"), says("ne."), costs(1.5), end)
    assert (outcome.answer, outcome.unfinished, outcome.cost_usd, outcome.usage) == (
        "Done.",
        "",
        1.5,
        Usage(60, 20, 40),
    )


@pytest.mark.parametrize(
    ("end", "why"), [({"result": {"stopReason": "max_tokens"}}, "max_tokens"), ("crash", "memory")]
)
async def test_an_early_end_is_not_a_finished_turn(tmp_path, end, why):
    assert why in (await work(tmp_path, says("Half"), end)).unfinished


@pytest.mark.parametrize(
    ("script", "fault"),
    [
        ([{"error": {"code": -32000, "message": "Authentication required"}}], "auth"),
        ([{"error": {"code": -32603, "message": "Internal error", "data": "Rate limit reached"}}], "rate_limit"),
        ([says("You've hit your usage limit. Try again in 2 hours."), DONE], "quota"),
        ([{"result": {"nothing": 1}}], "rejected"),
    ],
)
async def test_a_failure_is_no_answer(tmp_path, script, fault):
    with pytest.raises(EngineError) as caught:
        await work(tmp_path, *script)
    assert caught.value.fault == fault


@pytest.mark.thorough
def test_what_it_does_against_a_rule_without_asking_ends_it_and_a_rule_on_reading_refuses_it(project):
    def ask(tool):
        rule = {"name": "mine", "action": "deny", "tools": [tool], "match": "secret"}
        plant(project.home / "governance.yaml", json.dumps({"rules": [rule]}))
        return project.truefleet("ask", "Why?", "--engine", agent(ran("cat secret"), says("So."), DONE), "--json")

    stopped = ask("shell_run")
    assert stopped.outcome == ("paused", 3) and "did not ask before `cat secret`" in stopped.reasons
    refused = ask("read_file")
    assert refused.code == 2 and "cannot be enforced" in refused.err


@pytest.mark.thorough
def test_the_cost_that_it_reports_pauses_a_run_with_no_budget(project):
    project.settings("engine_options: {acp: {billing: key}}")
    never_ends = {"id": "another request's", "result": {}}
    paused = project.truefleet("ask", "Why?", "--engine", agent(ran("ls"), costs(11), never_ends), "--json")
    assert (paused.outcome, paused["cost_usd"]) == (("paused", 3), 11)


def test_a_change_is_judged_once_for_each_of_its_files():
    stream = AcpStream(job(), Path("/project"), print)
    call = {"toolCallId": "1", "kind": "move", "locations": [{"path": "/project/a/../b.py"}, {"path": "/project/c.py"}]}
    stream.read({"method": "session/request_permission", "params": {"toolCall": call}})
    assert stream.actions("1") == [Action("write_file", "b.py"), Action("write_file", "c.py")]


def test_its_home_is_carried_without_following_a_link(tmp_path):
    source, target, outside = tmp_path / "source", tmp_path / "target", tmp_path / "outside"
    for name in ("chats/1.json", "login.json", ".cache/big", "tools/planted"):
        plant(source / name)
    (source / "link").symlink_to(plant(outside / "secret"))
    target.mkdir()
    (target / "tools").symlink_to(outside)
    copy_home(source, target, [Path("login.json")])
    assert sorted(path.name for path in (*target.iterdir(), *outside.iterdir())) == ["chats", "secret", "tools"]


@pytest.mark.parametrize(
    ("variables", "tier", "billing"),
    [
        ({}, "high", "plan"),
        ({"COPILOT_PROVIDER_BASE_URL": "https://api.openai.com", "COPILOT_PROVIDER_API_KEY": "k"}, "high", "metered"),
        ({"COPILOT_PROVIDER_BASE_URL": "https://relay.example/v1"}, "medium", "plan"),
    ],
)
def test_a_short_name_is_classed_by_where_it_goes(tmp_path, monkeypatch, variables, tier, billing):
    programs = plant(tmp_path / "bin/copilot", "", mode=0o755).parent
    for name, value in {"HOME": str(tmp_path), "PATH": str(programs), **variables}.items():
        monkeypatch.setenv(name, value)
    pool, engine = make("acp:copilot", {})
    assert (pool, engine.command, engine.tier, engine.billing) == ("copilot", "copilot --acp", tier, billing)
    with pytest.raises(UsageError, match="`goose` is not on PATH"):
        make("goose", {})
    assert make("goose:m", {"goose": EngineOptions(url="http://localhost:1")})[1].url == "http://localhost:1"


@pytest.mark.parametrize(("provider", "tier"), [("anthropic", "high"), ("openrouter", "medium")])
def test_goose_is_classed_by_its_providers_name(tmp_path, monkeypatch, provider, tier):
    plant(tmp_path / ".config/goose/config.yaml", f"GOOSE_PROVIDER: {provider}\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(plant(tmp_path / "bin/goose", "", mode=0o755).parent))
    assert make("goose", {})[1].tier == tier
