"""Find the tests that show a change, and measure their strength, in the trial's copy or in one beside it."""

from msgspec import Struct

from truefleet.core.strength import Strength
from truefleet.proof import fail_to_pass, red_run
from truefleet.proof.fail_to_pass import Witnesses
from truefleet.proof.strength import measure_strength
from truefleet.proof.trial_state import Runs, TrialState
from truefleet.proof.yardstick import Split


class Demonstration(Struct, frozen=True):
    witnesses: Witnesses
    strength: Strength | None = None  # None if there is no witness


async def by_old_tests(state: TrialState, split: Split, base: Runs, old: Runs, head: Runs) -> Demonstration:
    return await _measured(state, split, head, fail_to_pass.among_old_tests(state, split, base, old, head))


async def by_new_tests(state: TrialState, split: Split, base: Runs, head: Runs) -> Demonstration:
    """Try the new tests alone first. If those do not settle the verdict, a whole run may find more witnesses."""
    first = await _measured(state, split, head, await fail_to_pass.among_new_tests(state, split, base, head))
    selection, is_strong = first.witnesses.selection, first.strength and not first.strength.shortfalls
    if not selection or (is_strong and await red_run.pass_alone(state, selection, first.witnesses.ids)):
        return first
    state.evidence = [each for each in state.evidence if each.stage != "red"]
    witnesses = await fail_to_pass.among_new_tests(state, split, base, head, whole=True)
    if witnesses.reasons and witnesses.ids == first.witnesses.ids:
        return Demonstration(witnesses, first.strength)
    return await _measured(state, split, head, witnesses)


async def _measured(state: TrialState, split: Split, head: Runs, witnesses: Witnesses) -> Demonstration:
    return Demonstration(
        witnesses, await measure_strength(state, split, head, witnesses) if witnesses.reasons else None
    )
