import re
from pathlib import Path

import pytest

import truefleet
from tests.support.project import CHECK, FIXED
from tests.support.team import agents, write_pipeline
from truefleet.testing import OTHER_AGENTS, Script, UnexpectedCall, UnusedSteps, call, handoff


async def test_a_scripted_fix_is_proven(here):
    with Script([("Fixing.", call("write_file", path="stats.py", content=FIXED)), "Done."]) as script:
        result = await truefleet.run("Fix median().", engines=[script.engine], checks=[CHECK], sensitivity="local")
    assert (result.verdict, result.cost_usd) == ("proven", 0)
    assert [len(request.messages) for request in script.requests[OTHER_AGENTS]] == [1, 3]


@pytest.mark.parametrize(
    ("steps", "error", "message"),
    [
        ([call("list_files")], UnexpectedCall, "no step for call 2"),
        (["One.", "Two."], UnusedSteps, "1 of any other agent, from 'Two.'"),
        ([lambda request: 1 / 0], ZeroDivisionError, "by zero"),
        ([lambda request: None], AssertionError, "None is no step"),
    ],
)
async def test_a_run_that_leaves_the_script_fails_the_test(here, steps, error, message):
    with pytest.raises(error, match=message), Script(steps) as script:
        await truefleet.ask("Why?", engines=[script.engine])
    assert not truefleet.show().is_live


async def test_each_agent_of_a_pipeline_has_its_own_steps(here):
    routes = [{"Keyword": "GO", "Agent": "Dev Two"}]
    members = agents("Dev", "Dev Two", Model="claude-opus-4-1", Plugins=["FileSystem", "Handoff"])
    ending = {"Type": "regex", "Pattern": "FINISHED", "MaxIterations": 4}
    path = write_pipeline(here, Agents=members, Selection={"Type": "keyword", "Routes": routes}, Termination=ending)
    steps = {"Dev Two": [call("write_file", path="stats.py", content=FIXED), "FINISHED"], "Dev": [handoff("GO")]}
    with Script(**steps) as script:
        result = await truefleet.run("Fix median().", config=path, engines=[script.engine], checks=[CHECK])
    assert result.verdict == "proven"


async def test_the_documented_test_passes(here):
    (code,) = re.findall(
        r"(?s)```python\n([^`]*truefleet\.testing.*?)```", (Path(__file__).parents[1] / "docs/python.md").read_text()
    )
    exec(code, names := {})
    await names["test_a_fix_is_proven"]()
