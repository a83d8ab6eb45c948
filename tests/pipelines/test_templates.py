import json
import signal
import threading

import pytest

from tests.support.model_server import call, say
from tests.support.project import FIXED, STATS, wait_for
from tests.support.team import BRIEF, ENGINE, FIX, JUDGEMENT, TEST, Script, handoff, report, run_team

pytestmark = pytest.mark.thorough

DESIGN = "Orchestration:\n  Agents: [{Name: A}]\n  Termination: {Validators: [RequireProof]}\n"
LEDGER = '{"done": %s, "next": "Developer", "instruction": "Mend it."}'
SCRIPTS = {
    "minimal": {"Developer": [FIX, "Mended."]},
    "dev-team": {
        "Planner": [call("write_file_brief", content=json.dumps(BRIEF)) + handoff("HANDOFF TO DEVELOPER")],
        "Developer": [FIX + handoff("HANDOFF TO TESTER")],
        "Tester": [TEST + report(".truefleet/run/test-report.json") + handoff("HANDOFF TO REVIEWER")],
        "Reviewer": [say(JUDGEMENT) + handoff("APPROVED")],
    },
    "graph": {
        "Developer": [FIX + handoff("READY FOR REVIEW")],
        "LogicReviewer": ["None."],
        "SafetyReviewer": ["None."],
        "Lead": ["APPROVED"],
    },
    "adversarial": {
        "Planner": ["A plan."],
        "PlanCritic": ["APPROVED"],
        "Developer": [FIX, "Mended."],
        "CodeCritic": ["APPROVED"],
    },
    "magentic": {"manager": ["A plan.", LEDGER % "false", LEDGER % "true"], "Developer": [FIX, "Mended."]},
    "research": {
        "Researcher": ["FINDINGS READY"],
        "Writer": [call("write_file", path="docs/median.md", content="# Median\n") + handoff("DRAFT READY")],
        "FactChecker": ["APPROVED"],
    },
    "designer": {
        "Designer": [
            each
            for text in (DESIGN.replace("Agents", "Agent"), DESIGN)
            for each in (call("write_file", path=".truefleet/pipelines/one.yaml", content=text), "Written.")
        ]
    },
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_template_runs_to_its_end(project, model, name):
    is_prose = name in ("research", "designer")
    assert project.truefleet("init", "--template", name, "--model", "gpt-5").code == 0
    project.commit({"stats.py": FIXED if is_prose else STATS})
    assert "RequireProof" in project.read(".truefleet/pipeline.yaml")
    done, script = run_team(project, model, ".truefleet/pipeline.yaml", SCRIPTS[name])
    assert done.outcome == ("unbroken" if is_prose else "proven", 0), done
    assert script.is_used_up and "pipeline:" not in done.err


def test_fuserafts_quick_start_runs_from_a_spec_and_resumes(project, model):
    project.commit({"spec.md": "An even list has two middles.\n"})
    is_stopped, (tester,) = threading.Event(), SCRIPTS["dev-team"]["Tester"]
    script = Script(SCRIPTS["dev-team"] | {"Tester": [lambda _: is_stopped.wait(60) and tester, tester]})
    server = model(default=script)
    assert project.truefleet("init", "--template", "dev-team", "--model", "claude-sonnet-4-6").code == 0
    running = project.start("run", "--spec", "spec.md", "--json")
    wait_for(lambda: len(server.requests) == 3 or running.poll() is not None)
    running.send_signal(signal.SIGINT)
    assert project.finish(running).outcome == ("paused", 130)
    is_stopped.set()
    assert project.truefleet("run", "--resume", "--json").outcome == ("proven", 0)
    assert [name for name, _ in script.asked] == ["Planner", "Developer", "Tester", "Tester", "Reviewer"]
    assert all("two middles" in json.dumps(each) for each in server.requests)

    project.sh("sed -i.old s/sonnet/opus/ .truefleet/pipeline.yaml")
    assert "approve it as it stands" in project.truefleet("run", "Again.").err


def test_the_wizard_keeps_only_a_valid_pipeline(project, model):
    server = model(say(f"```yaml\n{DESIGN.replace('Proof', 'Poof')}```"), say(f"Here:\n```yaml\n{DESIGN}```"))
    assert project.truefleet("init", "team.yaml", "--describe", "Mend bugs", "--engine", ENGINE).code == 0
    assert "The nearest is 'RequireProof'" in server.requests[1]["messages"][-1]["content"]
    assert project.read("team.yaml") == DESIGN
    assert "exists, and is left as it is" in project.truefleet("init", "team.yaml").err
    assert "The nearest is 'dev-team'" in project.truefleet("init", "--template", "devteam").err
    assert "--pattern" in project.truefleet("init", "--fleet", "--help").out
