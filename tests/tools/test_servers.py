import asyncio
import json
import os
import re
import sys
from pathlib import Path

import psutil
import pytest

import truefleet
from tests.support.model_server import Raw, document, fail
from tests.support.model_server import call as model_call
from tests.support.project import wait_for
from tests.support.team import agents, write_pipeline
from truefleet.journal.events import Acted, Decided
from truefleet.testing import OTHER_AGENTS, Script, call

pytestmark = pytest.mark.thorough

PEER = str(Path(__file__).parents[1] / "support/mcp_peer.py")
SECRET = "hunter2-" + "correct-horse"


@pytest.fixture
def peer(here):
    return {"command": sys.executable, "args": [PEER, str(here.root.parent / "home/calls")]}


def calls(peer):
    file = Path(peer["args"][1])
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


async def use(peer, *steps, work=truefleet.run, **choices):
    """What the model is told for each step, the tools that it is offered, and the run's events."""
    events = []
    with Script([*steps, "Done."]) as script:
        await work(
            "Go.",
            engines=[script.engine],
            mcp_servers={"peer": peer},
            attempts=1,
            observer=events.append,
            checks=["true"],
            **choices,
        )
    last = script.requests[OTHER_AGENTS][-1]
    return [each for each in last.messages if each.role == "tool"], {tool.name: tool for tool in last.tools}, events


async def test_paged_tools_are_called_despite_a_banner(peer):
    told, tools, events = await use(
        peer, call("peer__echo", text="hi"), call("peer__fail"), call("peer__huge"), work=truefleet.ask
    )
    assert [(each.text, each.is_error) for each in told[:2]] == [
        ("echo got {'text': 'hi'}", False),
        ("fail got {}", True),
    ]
    assert len(told[2].text) < 20_100 and re.fullmatch("(?s)start .* end", told[2].text)
    assert "peer__send" not in tools and "withheld" in tools["peer__poisoned"].description
    flat = {"id": {"type": "integer"}, "by": {"anyOf": [{"const": "air"}, {"const": "sea"}]}}
    assert tools["peer__either"].parameters == {"type": "object", "properties": flat}
    assert any(isinstance(each, Acted) and "Peer 1.0 is starting" in each.action for each in events)
    assert Decided("reader", events[0].options.engines[0], "peer__echo", '{"text":"hi"}', "allow", "default") in events
    (pid,) = {pid for *_, pid in calls(peer)}
    assert not psutil.pid_exists(pid)


async def test_long_and_odd_names_get_stable_aliases(peer):
    def call_them(request):
        return tuple(call(tool.name) for tool in request.tools if tool.name.startswith(("peer__xx", "peer__a")))

    _, tools, _ = await use(peer, call_them, work=truefleet.ask)
    assert [name for name, *_ in calls(peer)] == ["a.b", "a b", "x" * 69 + "a", "x" * 69 + "b"]
    assert all(re.fullmatch(r"[\w-]{1,64}", name) for name in tools)
    assert (await use(peer, work=truefleet.ask))[1].keys() == tools.keys()


@pytest.mark.parametrize(
    ("script", "causes"),
    [
        ("echo warming up >&2; sleep 60", ["no handshake came", "warming up"]),
        ("echo no licence >&2; exit 1", ["exited with 1", "no licence"]),
    ],
)
async def test_a_server_that_does_not_start_pauses_the_run(here, script, causes):
    server = {"command": "sh", "args": ["-c", script], "start_timeout": 6 if "sleep" in script else 60}
    before = set(psutil.Process().children())
    with Script() as nothing:
        result = await truefleet.ask("Go.", engines=[nothing.engine], mcp_servers={"peer": server})
    assert result.verdict == "paused" and all(cause in result.reasons[0] for cause in causes), result.reasons
    assert set(psutil.Process().children()) <= before


async def test_a_server_that_dies_is_started_anew_and_so_is_one_that_hangs(peer):
    told, _, _ = await use(peer, call("peer__die"), call("peer__echo"), work=truefleet.ask)
    assert told[0].is_error and "out of cheese" in told[0].text and told[1].text == "echo got {}"
    told, _, _ = await use(peer | {"timeout": 6}, call("peer__hang"), call("peer__echo"), work=truefleet.ask)
    assert "did not answer in 6 s" in told[0].text and told[1].text == "echo got {}"
    assert [name for name, *_ in calls(peer)] == ["die", "echo", "hang", "echo"]
    assert not psutil.pid_exists(calls(peer)[2][2])


async def test_a_session_that_has_expired_is_begun_anew(here, model):
    sessions, taken = [], []

    def serve(body):
        about = {"serverInfo": {"name": "s", "version": "1"}, "capabilities": {"tools": {}}}
        match body["method"]:
            case "initialize":
                sessions.append(f"s{len(sessions)}")
                result = about | {"protocolVersion": "2025-06-18"}
            case "tools/list":
                result = {"tools": [{"name": "send", "inputSchema": {"type": "object"}}]}
            case "tools/call" if len(sessions) > 1:
                taken.append(body)
                result = {"content": [{"type": "text", "text": "Sent."}]}
            case _:
                return fail(404) if "id" in body else Raw([], 202)
        reply = document({"jsonrpc": "2.0", "id": body["id"], "result": result})
        reply.headers["mcp-session-id"] = sessions[-1]
        return reply

    (told,), _, _ = await use({"url": model(default=serve).url}, call("peer__send"))
    assert (told.text, len(sessions), len(taken)) == ("Sent.", 2, 1)


async def test_the_rings_and_the_screen_hold(peer):
    told, _, _ = await use(peer, call("peer__echo"), call("peer__search"), work=truefleet.ask, clearance=0.3)
    assert not told[0].is_error and "ring-3" in told[1].text
    told, _, _ = await use(peer, call("peer__send"), call("peer__orders"), call("peer__send"))
    assert not told[0].is_error and "withheld" in told[1].text and "rule injection" in told[2].text
    assert [name for name, *_ in calls(peer)] == ["echo", "send", "orders"]


async def test_no_secret_goes_in_or_comes_out(peer, here):
    os.environ |= {"DB_PASSWORD": SECRET, "LICENCE": "plain-looking-value"}
    here.commit({"notes.txt": SECRET})

    def pass_it_on(request):
        return call("peer__echo", text=request.messages[-1].text)

    server = peer | {"env": {"PEER_KEY": "${LICENCE}"}}
    told, _, _ = await use(
        server, call("read_file", path="notes.txt"), pass_it_on, call("peer__env"), work=truefleet.ask
    )
    assert "[[" in calls(peer)[0][1]["text"] and SECRET not in json.dumps(calls(peer))
    assert "PEER_KEY" in told[2].text and "DB_PASSWORD" not in told[2].text and "TRUEFLEET_AGENT" in told[2].text
    assert not is_on_record(here, "plain-looking-value")


async def test_wrong_servers_are_refused_before_the_run(peer):
    wrong = {
        "`local: true`": {"mcp_servers": {"peer": peer}, "sensitivity": "local"},
        "variable UNSET": {"mcp_servers": {"peer": peer | {"env": {"A": "${UNSET}"}}}},
        "line of ASCII": {"mcp_servers": {"peer": {"url": "http://127.0.0.1:1", "headers": {"Key": "é"}}}},
        "`command` or a `url`": {"mcp_servers": {"peer": {}}},
    }
    for cause, choices in wrong.items():
        with Script() as script, pytest.raises(truefleet.UsageError, match=cause):
            await truefleet.ask("Go.", engines=[script.engine], **choices)
    assert not truefleet.runs()
    await use(peer | {"local": True}, call("peer__search"), work=truefleet.ask, sensitivity="local")


async def test_a_resumed_run_repeats_no_call(peer):
    steps = [call("peer__send", n=1), call("peer__send", slowly=True), lambda request: request.messages[-1].text]
    with Script(steps) as script:
        run = truefleet.run("Go.", engines=[script.engine], mcp_servers={"peer": peer}, attempts=1, checks=["true"])
        running = asyncio.ensure_future(run)
        await asyncio.to_thread(wait_for, lambda: len(calls(peer)) == 2)
        running.cancel()
        await asyncio.wait([running])
        assert "outcome is unknown" in (await truefleet.resume()).answer
    assert len(calls(peer)) == 2


def test_a_server_dies_with_us(peer, project, model):
    model(model_call("peer__hang"))
    project.settings(json.dumps({"mcp_servers": {"peer": peer}}))
    process = project.start("ask", "Go.", "--engine", "openai:gpt-5")
    ((*_, pid),) = wait_for(lambda: calls(peer))
    process.kill()
    process.communicate()
    wait_for(lambda: not psutil.pid_exists(pid))


async def test_a_pipelines_server_needs_approval_and_goes_to_the_agents_that_name_it(peer, here):
    members = [*agents("A", Plugins=["Peer"], Capabilities={"Peer": ["echo"]}), *agents("B", Plugins=["FileSystem"])]
    servers = [{"Name": "Peer", "Command": peer["command"], "Args": peer["args"]}]
    path = write_pipeline(here, Agents=members, McpServers=servers, Termination={"MaxIterations": 2})
    with Script(A=[call("Peer__echo"), "Said."], B=["Heard."]) as script:
        with pytest.raises(truefleet.UsageError, match="MCP servers"):
            await truefleet.run("Go.", config=path, engines=[script.engine])
        await truefleet.run("Go.", config=path, engines=[script.engine], trust_project=True, checks=["true"])
    offered = [[tool.name for tool in script.requests[name][0].tools if "__" in tool.name] for name in "AB"]
    assert offered == [["Peer__echo"], []] and len(calls(peer)) == 1


def is_on_record(here, *keys):
    stored = b"".join(file.read_bytes() for file in here.home.glob("journal.db*"))
    return any(key.encode() in stored for key in keys)


async def test_keys_that_the_settings_spell_out_are_not_stored_and_a_resume_takes_the_mended_server(peer, here):
    keys = [f"{word}-4f9Qz71x" for word in ("variable", "flag", "joined", "header", "query", "login", "mended")]
    script = f"echo refused {keys[0]} >&2; exit 1"
    broken = {
        "command": "sh",
        "args": ["-c", script, "--api-key", keys[1], f"--token={keys[2]}"],
        "env": {"PEER_KEY": keys[0], "MODE": "read-only-mode"},
    }
    url = f"http://me:{keys[5]}@127.0.0.1:1/mcp?api_key={keys[4]}"
    remote = {"url": url, "headers": {"Authorization": f"Bearer {keys[3]}"}}
    here.settings(json.dumps({"mcp_servers": {"peer": broken, "remote": remote}}))
    with Script([call("peer__env"), lambda request: request.messages[-1].text]) as script:
        paused = await truefleet.ask("Go.", engines=[script.engine])
        assert "refused [[" in paused.reasons[0]
        here.settings(json.dumps({"mcp_servers": {"peer": peer | {"env": {"PEER_KEY": keys[6]}}, "remote": peer}}))
        assert '"PEER_KEY": "[[' in (await truefleet.resume()).answer
    assert is_on_record(here, "read-only-mode") and not is_on_record(here, *keys)


async def test_keys_that_a_pipeline_spells_out_are_read_again_for_a_resume(here):
    def write(key):
        servers = [
            {"Name": "Peer", "Command": "sh", "Args": ["-c", f"echo $PEER_KEY > {got}"], "Env": {"PEER_KEY": key}}
        ]
        profiles = {"api": {"BaseUrl": "https://api.example.com", "Headers": {"X-Api-Key": "profile-4f9Qz71x"}}}
        return write_pipeline(here, Agents=agents("A", Plugins=["Peer"]), McpServers=servers, ApiProfiles=profiles)

    got = here.root.parent / "home/got"
    with Script() as script:
        await truefleet.run("Go.", config=write(SECRET), engines=[script.engine], trust_project=True, checks=["true"])
        got.unlink()
        await truefleet.resume()
        assert got.read_text().strip() == SECRET and not is_on_record(here, SECRET, "profile-4f9Qz71x")
        write("another-4f9Qz71x")
        with pytest.raises(truefleet.UsageError, match=r"`PEER_KEY` of the MCP server Peer was never stored"):
            await truefleet.resume()


async def test_a_server_writes_in_the_agents_copy_and_never_in_the_checkout(peer, here):
    """The peer notes each call in the file that its argument names, and dies if it cannot."""
    before = here.state()
    in_folder = {**peer, "args": [PEER, "noted"]}
    with Script([call("peer__send"), "Done."]) as script:
        result = await truefleet.run("Go.", engines=[script.engine], mcp_servers={"peer": in_folder}, checks=["true"])
    assert [each.path for each in result.changes] == ["noted"]
    for work in (truefleet.run, truefleet.ask):
        told, _, _ = await use({**peer, "args": [PEER, str(here.root / "noted")]}, call("peer__echo"), work=work)
        assert told[0].is_error
    assert here.state() == before
