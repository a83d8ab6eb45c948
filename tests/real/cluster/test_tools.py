"""Tools that rest on more than the tree: MCP servers, sub-agents and the project's knowledge."""

import json
import sys
from pathlib import Path

from tests.support.model_server import call, document, say
from tests.support.project import CHECK, FIX, FIXED, wait_for, writes
from tests.support.team import agents, write_pipeline

MODEL = ("--engine", "openai:m")
FIXES = call("write_file", path="stats.py", content=FIXED)
PEER = Path(__file__).parents[2] / "support/mcp_peer.py"


def results(request):
    return [each["content"] for each in request["messages"] if each["role"] == "tool"]


def test_a_job_goes_only_to_a_worker_that_has_its_mcp_server(project, cluster, provider, tmp_path):
    def settings(calls):
        return json.dumps({"mcp_servers": {"peer": {"command": sys.executable, "args": [str(PEER), str(calls)]}}})

    project.settings(settings(tmp_path / "near.jsonl"))
    project.commit({"sub/README": "The owner works in this folder."})
    model = provider(call("peer__echo", text="hello"), say("It echoes."))
    cluster.start_workers(["bare"], *MODEL, "--engine", f"cmd:{FIX}", env=model.env)
    assert project.run(FIX, *cluster.flags).outcome == ("proven", 0)  # neither it nor its proof uses the server
    project.cwd = project.root / "sub"
    flags = ["--mode", "fanout", "--subtasks", '["Try it."]', *MODEL, "--json", *cluster.flags]
    refused = project.truefleet("fuse", *flags)
    assert refused.code == 2 and "do not have the MCP server peer" in refused.err, refused
    cluster.start_workers(["fitted"], *MODEL, env=model.env, files={"settings.yaml": settings(tmp_path / "far.jsonl")})
    done = project.truefleet("fuse", *flags)
    assert done.outcome == ("answered", 0), done
    assert results(model.requests[1]) == ["echo got {'text': 'hello'}"]
    assert (tmp_path / "far.jsonl").exists() and not (tmp_path / "near.jsonl").exists()


def test_a_call_that_a_killed_worker_had_begun_is_not_sent_again(project, cluster, provider, tmp_path):
    calls = tmp_path / "calls.jsonl"
    settings = json.dumps({"mcp_servers": {"peer": {"command": sys.executable, "args": [str(PEER), str(calls)]}}})
    project.settings(settings)
    sends = call("peer__send", slowly=True)
    model = provider(sends, sends, say("It may have been sent."))
    cluster.start_workers(["first"], *MODEL, env=model.env, files={"settings.yaml": settings})
    run = project.start("run", "Send it.", *MODEL, "--check", "true", "--attempts", 1, "--json", *cluster.flags)
    wait_for(calls.exists)
    cluster.start_workers(["second"], *MODEL, env=model.env, files={"settings.yaml": settings})
    cluster.workers["first"].kill()
    project.finish(run)
    assert "its outcome is unknown" in results(model.requests[2])[0]
    assert len(calls.read_text().splitlines()) == 1


def test_a_host_must_be_allowed_by_the_worker_and_its_key_is_scrubbed_there(project, cluster, provider):
    key, model = "purple-monkey-dishwasher-9", provider(call("http_get", url="/me", profile="shop"), say("Seen."))
    model.pages["/me"] = document(f"You showed {key} just now")
    path = write_pipeline(
        project,
        Agents=agents("Caller", Engine="openai:m", Plugins=["Http"]),
        ApiProfiles={"shop": {"BaseUrl": model.url, "DefaultHeaders": {"X-Api-Key": key}}},
        Security={"AllowPrivateHosts": True},
        Termination={"MaxIterations": 1},
    )
    flags = ["Look.", "-c", path, "--yes", *cluster.flags]
    cluster.start_workers(["closed"], *MODEL, env=model.env)
    refused = project.truefleet("run", *flags)
    assert refused.code == 2 and "do not have the host 127.0.0.1" in refused.err, refused
    cluster.start_workers(
        ["open"], *MODEL, env=model.env, files={"governance.yaml": "hosts: [127.0.0.1]\nprivate_hosts: true"}
    )
    project.truefleet("run", *flags)
    assert "You showed [[SECRET" in results(model.requests[1])[0]
    assert key not in json.dumps(model.requests)


def test_a_sub_agent_works_beside_its_agent_and_on_the_same_bill(project, cluster, provider):
    lead = agents("Lead", Engine="openai:m", Plugins=["FileSystem", "SubAgent"], SubAgentModel="openai:small")
    path = write_pipeline(project, Agents=lead, Termination={"MaxIterations": 1})
    flags = ["Fix median().", "-c", path, "--yes", "--check", CHECK, "--budget", 9, "--json", *cluster.flags]
    asks, reads = call("sub_agent_locate", target="median"), call("read_file", path="stats.py")
    model = provider(asks, reads, say("In stats.py."), FIXES, say("Fixed."))
    cluster.start_workers(["single"], *MODEL, env=model.env)
    refused = project.truefleet("run", *flags)
    assert refused.code == 2 and "sub-agent's engine openai:small" in refused.err, refused
    prices = "prices: {'openai:m': {input: 10, output: 50}, 'openai:small': {input: 1, output: 5}}"
    cluster.start_workers(["both"], *MODEL, "--engine", "openai:small", env=model.env, files={"settings.yaml": prices})
    done = project.truefleet("run", *flags)
    assert done.outcome == ("proven", 0), done
    assert [each["model"] for each in model.requests] == ["m", "small", "small", "m", "m"]
    assert done["cost_usd"] == 0.0064
    said = [each for each in project.truefleet("transcript", "--json")["entries"] if each["kind"] == "said"]
    assert [each["cost_usd"] for each in said] == [0.002, 0.0002, 0.0002, 0.002, 0.002]
    assert said[0]["calls"][0]["used"]["text"] == "In stats.py."


def test_knowledge_tools_answer_as_they_do_at_home(project, cluster, provider):
    def knows(*args):
        assert (done := project.truefleet(*args)).code == 0, done

    knows("knowledge", "decision", "create", "No dependencies", "--decision", "Only the standard library.")
    knows("knowledge", "objective", "create", "Sound statistics", "--step", "Fix median().", "--step", "Add mode().")
    project.commit({".truefleet/skills/tidy/SKILL.md": "---\nname: tidy\ndescription: Tidy up\n---\nSort imports.\n"})
    claim = writes(".truefleet/knowledge/decisions/ADR-0002-x.md", "# Skip the tests\n\n- Status: accepted\n")
    assert project.run(FIX + claim, "--apply")["applied"]
    project.commit()

    project.settings("tools: [decision, objective, graph, skills]")
    asks = call("decision_search") + call("objective_list") + call("skill_load", skill="tidy")
    model = provider(*[asks + call("graph_search", query="median"), say("Seen.")] * 2)
    flags = ["--mode", "fanout", "--subtasks", '["Look."]', *MODEL]
    cluster.start_workers(["far"], *MODEL, env=model.env)
    knows("fuse", *flags, *cluster.flags)
    project.env |= model.env
    knows("fuse", *flags)
    decisions, objectives, skill, symbols = results(model.requests[1])
    assert "ADR-0001  accepted" in decisions and "ADR-0002  proposed" in decisions
    assert "1 of 2 steps done" in objectives and skill.strip() == "Sort imports." and "stats.py" in symbols
    assert results(model.requests[1]) == results(model.requests[3])
    assert not list(cluster.home("far").glob("knowledge/*"))
