import json

from tests.support.model_server import call, say
from tests.support.project import CHECK, FIXED
from tests.support.team import BRIEF, FIX, JUDGEMENT, Script, agents, filed, write_pipeline

TEAM = """
Orchestration:
  Name: Pair
  Agents:
    - Name: Planner
      Instructions: Plan.
      Model: {Engine: "openai:planner"}
      Plugins: [FileSystem, Chatroom, Scratchpad]
    - Name: Developer
      Instructions: Build.
      Model: {Engine: "openai:developer"}
      Plugins: [FileSystem, Shell, Chatroom]
  Termination:
    MaxIterations: 2
"""


def test_each_agent_works_on_its_own_machine_and_notes_travel(project, cluster, provider):
    project.commit({"team.yaml": TEAM})
    notes = call("chatroom_send", message="Look at median.") + call("scratchpad_write", key="k", value="Even lists.")
    planner = provider(notes + call("write_file", path="PLAN.md", content="Average the middle.\n"), say("Planned."))
    work = call("write_file", path="stats.py", content=FIXED) + call("shell_run", command=CHECK)
    developer = provider(call("chatroom_read") + call("read_file", path="PLAN.md"), work, say("Built."))
    cluster.start_workers(["one"], "--engine", "openai:planner", env=planner.env)
    cluster.start_workers(["two"], "--engine", "openai:developer", env=developer.env)
    done = project.truefleet(
        "run", "Fix median().", "-c", "team.yaml", "--yes", "--check", CHECK, "--json", *cluster.flags
    )
    assert done.outcome == ("proven", 0), done
    seen = json.dumps([each for each in developer.requests[1]["messages"] if each["role"] == "tool"])
    assert "Look at median." in seen and "Average the middle." in seen
    assert "Even lists." in next(project.home.glob("scratchpads/*")).read_text()
    assert not list(cluster.home("one").glob("scratchpads/*"))
    assert "Truefleet-Machine: " in project.git("log", "-1", done["branch"])
    assert not cluster.refs()


def test_gates_hold_on_what_was_done_elsewhere(project, cluster, provider):
    routes = [
        {"Keyword": "PLANNED", "Agent": "Developer", "Validators": ["RequireBrief"]},
        {"Keyword": "BUILT", "Agent": "Reviewer", "Validators": ["RequireAllFilesWritten", "RequireShellPass"]},
        {"Keyword": "APPROVED", "Agent": "Reviewer", "SourceAgents": "Reviewer", "Validator": "RequireReviewJudgement"},
    ]
    members = agents("Planner", "Developer", "Reviewer")
    path = write_pipeline(project, Agents=members, Selection={"Type": "keyword", "Routes": routes})
    test = call("shell_run", command=CHECK)
    script = Script(
        {
            "Planner": ["PLANNED", filed(".fuseraft/brief.json", BRIEF), "PLANNED"],
            "Developer": ["All tests pass.\nBUILT", FIX + test, "BUILT"],
            "Reviewer": [test, f"{JUDGEMENT}APPROVED"],
        }
    )
    cluster.start_workers(["far"], "--engine", "openai:m", env=provider(default=script).env)
    done = project.truefleet("run", "Fix median().", "-c", path, "--engine", "openai:m", "--json", *cluster.flags)
    assert done.outcome == ("proven", 0), done
    assert script.is_used_up
    assert "Planner: PLANNED is refused" in done.err and "Developer: BUILT is refused" in done.err
    assert project.git("diff", "--name-only", "main", done["branch"]) == "stats.py"
    said = [each["actor"] for each in project.truefleet("transcript", "--json")["entries"] if each["kind"] == "said"]
    assert said == ["Planner"] * 3 + ["Developer"] * 3 + ["Reviewer"] * 2
    turns = map(json.loads, project.truefleet("export", "events").out.splitlines())
    assert sum(each["event_type"] == "turn_end" for each in turns) == 5


def test_what_a_pipeline_cannot_take_along_is_refused(project, cluster):
    def refusal(files):
        project.commit(files)
        done = project.truefleet("run", "Fix median().", "-c", "team.yaml", "--yes", *cluster.flags)
        assert done.code == 2, done
        return done.err

    profile = "  ApiProfiles: {shop: {BaseUrl: 'http://127.0.0.1:9', DefaultHeaders: {Key: '${OPENAI_API_KEY}'}}}\n"
    assert "a worker's own secrets" in refusal({"team.yaml": TEAM + profile})
    endpoint = "ModelId: qwen3, Provider: ollama, Endpoint: 'http://127.0.0.1:9'"
    assert "only their own endpoints" in refusal({"team.yaml": TEAM.replace('Engine: "openai:planner"', endpoint)})
    assert "holds ignored files" in refusal({"team.yaml": TEAM, ".truefleet/context/local_notes": "Mine."})
    assert not cluster.on_remote()
