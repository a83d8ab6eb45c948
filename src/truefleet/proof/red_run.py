"""Run the new tests on the old code: alone if that is enough, and otherwise with the whole check."""

from truefleet.core.threads import offload
from truefleet.proof import narrowing
from truefleet.proof.compare import compare, newly_passing, passing_ids
from truefleet.proof.edited_tests import edited_tests
from truefleet.proof.judgement import ProofEvidence
from truefleet.proof.trial_state import STAGE_MESSAGES, Runs, TrialState
from truefleet.proof.yardstick import Split

# A new test may hang waiting for something that the old code never does. That should not cost the whole timeout.
MIN_TIMEOUT, TIMEOUT_FACTOR = 20, 10


async def run_whole(state: TrialState, split: Split, base: Runs, head: Runs) -> Runs:
    copy, timeout = state.check_copy, state.check_copy.timeout
    copy.timeout = min(timeout, MIN_TIMEOUT + TIMEOUT_FACTOR * max(run.seconds for run in (*base, *head)))
    try:
        return await state.run("red", split.red)
    finally:
        copy.timeout = timeout


async def run_new_tests_alone(state: TrialState, split: Split, base: Runs, head: Runs) -> tuple[Runs, Runs] | None:
    """Return the results of only the new and edited tests, without the change and with it.

    Return None unless running them alone is quick and finds a test that depends on the change.
    """
    slow = {run.command for run in head if narrowing.can_run_in_parts(run)} | state.check_copy.parts.keys()
    if not slow:
        return None
    chosen = newly_passing(base, head, split.follow)
    chosen |= await offload(lambda: edited_tests(state.diff, split, head))
    pairs = [(narrowing.only(run, (test for test in run.tests if test.id in chosen)), run) for run in head]
    pairs = [(part, run) for part, run in pairs if part.tests]
    if not pairs or not all(run.command in slow and narrowing.can_start(part) for part, run in pairs):
        return None
    state.report(STAGE_MESSAGES["red"])
    await state.check_copy.check_out(split.red)
    parts = tuple(part for part, _ in pairs)
    red = tuple([await state.check_copy.run_alone(part) for part in parts])
    fixed = {test.id for pair in zip(red, parts, strict=True) for test in compare(*pair).fixed}
    if not fixed - state.allowed_failures.flaky:
        return None
    state.evidence.append(ProofEvidence("red", split.red, red))
    return red, parts


async def pass_alone(state: TrialState, parts: Runs, witnesses: frozenset[str]) -> bool:
    """Return whether the `witnesses` pass on head when run alone, since they may depend on earlier tests."""
    if witnesses <= state.passed_alone:
        return True
    await state.check_copy.check_out(state.diff.head)
    return witnesses <= passing_ids([await state.check_copy.run_alone(part) for part in parts])
