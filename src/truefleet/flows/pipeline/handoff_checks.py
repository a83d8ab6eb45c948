"""Run a hand-off's checks, and decide what happens to an agent that keeps failing them."""

import zlib
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from truefleet.core import registry
from truefleet.core.pipeline.evidence import PROOF, Handling
from truefleet.core.result import ACCEPTED, Verdict
from truefleet.core.text import printable
from truefleet.flows.pipeline import validators
from truefleet.flows.pipeline.branch import Branch, BranchFindings
from truefleet.flows.pipeline.evidence import Contradiction, Evidence, MissingEvidence, NodeEntry
from truefleet.flows.pipeline.team import Team

Check = Callable[[Evidence], Awaitable[str]]
Trouble = Literal["missing", "conflicting", "no progress", "no signal"]
DEFAULT_MAX_BAD_TURNS = 3


class PipelineStopped(Exception):
    """The pipeline did not reach its end."""

    def __init__(self, verdict: Verdict, *reasons: str) -> None:
        super().__init__(*reasons)
        self.verdict: Verdict = verdict


class DeadEnd(PipelineStopped):
    """A stop that retrying from the same place would not fix."""


class HandoffChecks(Struct, frozen=True):
    validators: tuple[str, ...] = ()
    contracts: tuple[str, ...] = ()
    pattern: str = ""

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.validators, *self.contracts)


async def examine(team: Team, branch: Branch, visit: NodeEntry, gate: HandoffChecks) -> BranchFindings:
    """Run a hand-off's checks. The full gate comes last, since it runs the tests."""
    entry, steps = branch.log[-1], team.run.steps
    checks: list[tuple[str, Check]] = [
        (name, registry.load("checks", name)) for name in gate.validators if name != PROOF
    ]
    for contract in (each for each in team.spec.contracts if each.name in gate.contracts):
        checks += [(contract.name, partial(validators.requirement, required=each)) for each in contract.requires]
    if gate.names and team.spec.brownfield.seed_envelope_from_brief:
        checks.append(("SeedEnvelopeFromBrief", validators.envelope))
    found = BranchFindings()
    if checks:
        key = f"{entry.key}/gate/{zlib.crc32(repr((gate, branch.tree)).encode()):08x}"
        found = await steps.once(
            key, BranchFindings, partial(_run, checks, Evidence(team, branch, visit, gate.pattern))
        )
        entry.checked += found.ran
    if found.problems or PROOF not in gate.validators:
        return found
    attempt = await team.judge_branch(branch, reads_stop_reason=True)
    if attempt.verdict in ("paused", "suspect"):
        team.run.unjudged = attempt
        steps.pause(f"{entry.key}/excuse", attempt.reasons)
        team.run.unjudged = None
    if attempt.verdict in (*ACCEPTED, "unchecked", "suspect"):
        return found
    problems = tuple(f"{PROOF}: {reason}" for reason in attempt.reasons)
    return replace(found, problems=problems, is_contradiction=True, details=attempt.details)


async def _run(checks: Sequence[tuple[str, Check]], evidence: Evidence) -> BranchFindings:
    answers, pattern = [], evidence.pattern
    for name, check in checks:
        evidence.pattern = pattern
        try:
            answers.append((name, await check(evidence)))
        except MissingEvidence as error:
            answers.append((name, str(error)))
    parts = {printable(f"{name}: {answer}").partition("\n"): 0 for name, answer in answers if answer}
    return BranchFindings(
        tuple(problem for problem, _, _ in parts),
        any(isinstance(answer, Contradiction) for _, answer in answers),
        "\n".join(details for _, _, details in parts if details),
        tuple(evidence.ran),
    )


def bulleted(problems: Sequence[str]) -> str:
    return "\n".join(f"- {problem}" for problem in problems)


def next_action(team: Team, trouble: Trouble, bad_turns: int) -> Literal["again", "stop", "ask", "skip"]:
    """Decide what happens after `bad_turns` bad turns in a row."""
    rules, graph = team.spec.failure_handling, team.spec.selection.graph
    by_kind = {"missing": rules.missing_evidence, "conflicting": rules.conflicting_evidence}
    rule = by_kind.get(trouble, rules.no_progress)
    is_silent = trouble == "no signal"
    backstop = rules.max_consecutive_turns_without_signal if is_silent else rules.max_consecutive_contract_failures
    rule = rule or Handling(threshold=(graph and graph.max_retries) or DEFAULT_MAX_BAD_TURNS)
    if rule.action == "Skip" and not is_silent and bad_turns >= rule.threshold:
        return "skip"
    if bad_turns >= rule.threshold * team.tries and not (backstop and rule.action == "Reinstruct"):
        return "stop"
    return "ask" if backstop and not bad_turns % backstop else "again"
