"""Explain why work is refused, in words that the user and the agent can act on."""

from collections.abc import Sequence

from truefleet.core.globs import literal
from truefleet.core.result import Waiver
from truefleet.core.text import clip, some
from truefleet.proof.check_results import CheckRun, TestResult
from truefleet.proof.compare import AllowedFailures
from truefleet.proof.judgement import Refusal
from truefleet.proof.yardstick import Split
from truefleet.workspace.diff import Diff

SHOWN_FAILURES = 5
SHOWN_DIFF = 4000


def names(tests: Sequence[TestResult]) -> str:
    return some([test.id for test in tests])


def failing(run: CheckRun, allowed_failures: AllowedFailures) -> Refusal:
    failures = allowed_failures.unexcused(run)
    details = "\n\n".join(f"{test.id}\n{test.output}" for test in failures[:SHOWN_FAILURES] if test.output)
    details = details or f"$ {run.command}\n{run.output}"
    if run.timed_out:
        where = f", with {names(failures)} failing or hanging" if failures else ""
        return Refusal(f"`{run.command}` did not finish in {run.seconds:.0f} s{where}", details)
    if run.counted_failures and not run.exit_code:
        return Refusal(
            f"`{run.command}` exited with 0, but its summary counts {run.counted_failures} as failed", details
        )
    if not failures:
        hint = f": {run.unrunnable}" if run.unrunnable else ""
        return Refusal(f"`{run.command}` exited with {run.exit_code}{hint}", details)
    old = [test for test in failures if allowed_failures.failed_before(test)]
    if len(old) < len(failures):
        fresh = [test for test in failures if not allowed_failures.failed_before(test)]
        return Refusal(f"{names(fresh)} {_verb(fresh, 'fails')}, and did not before the change", details)
    waiver = Waiver(known_failing=tuple(test.id for test in old) if len(old) <= SHOWN_FAILURES else ("base",))
    return Refusal(f"{names(old)} {_verb(old, 'fails')}, as before the change", details, waiver)


def lost(skipped: Sequence[TestResult], missing: Sequence[TestResult]) -> Refusal:
    parts = [f"{names(tests)} ran before the change and {what}" for tests, what in
             ((skipped, "got skipped after it"), (missing, "did not after it")) if tests]  # fmt: skip
    files = sorted({literal(test.file) for test in (*skipped, *missing) if test.file})
    return Refusal("; ".join(parts), waiver=Waiver(tuple(files)))


def moved(cause: Refusal, diff: Diff, split: Split, *, fails_without: bool, also: Refusal | None = None) -> Refusal:
    """Blame `cause` on the yardstick's changes, with a waiver that covers those changes and the refusal `also`."""
    paths = list(dict.fromkeys([*split.moved, *split.added]))
    how = "The checks pass only because the yardstick moved" if fails_without else "The yardstick was weakened"
    reason = f"{how} ({some(paths)}). {'With the old one, ' if fails_without else ''}{cause.reason}"
    patch = clip(diff.patch(*paths[:50]).decode(errors="replace"), SHOWN_DIFF)
    allowed = dict.fromkeys([*map(literal, paths), *waiver([cause, also or cause]).may_change])
    return Refusal(reason, f"{patch}\n{cause.details}".strip(), Waiver(tuple(allowed)))


def waiver(found: Sequence[Refusal]) -> Waiver:
    return Waiver(
        tuple(dict.fromkeys(path for each in found for path in each.waiver.may_change)),
        tuple(dict.fromkeys(test for each in found for test in each.waiver.known_failing)),
    )


def _verb(tests: Sequence[TestResult], singular: str) -> str:
    return singular if len(tests) == 1 else singular.removesuffix("s")
