"""List what an owner may do after a result. The terminal shows these as commands, and the dashboard as buttons."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from truefleet.core.result import ACCEPTED, Result

Action = Literal[
    "diff", "apply", "force", "undo", "land", "pr", "waive", "approve", "reply", "resume", "budget", "max-tokens",
    "retry", "work", "watch", "steer", "kill", "verify", "delete",
]  # fmt: skip
LIMITS: dict[Action, str] = {"budget": "USD", "max-tokens": "N"}  # the flags that raise a limit, with their argument


class NextStep(NamedTuple):
    action: Action
    command: str
    why: str  # what the command does


def next_steps(result: Result, command: str) -> Iterator[NextStep]:
    run, can_apply = result.run, command in ("run", "fuse")
    if result.changes and command != "prove":
        yield NextStep("diff", f"truefleet diff {run}", "read the change")
    if result.applied:
        yield NextStep("undo", f"truefleet undo {run}", "it is in your files; this takes it out")
    elif can_apply and result.verdict in (*ACCEPTED, "unchecked"):
        yield NextStep("apply", f"truefleet apply {run}", "bring it into your files")
        if result.branch and result.verdict in ACCEPTED:
            why = f"commit it to your branch; `truefleet pr {run}` opens a pull request"
            yield NextStep("land", f"truefleet land {run}", why)
    elif result.branch and result.verdict == "failed":
        yield NextStep("force", f"truefleet apply {run} --yes", "bring the sub-tasks that passed into your files")
    elif can_apply and result.verdict == "suspect":
        yield NextStep("force", f"truefleet apply {run} --yes", "if you have read those lines and they are sound")
    if result.waiver and result.tree and result.verdict in ("refuted", "paused"):
        waive = f"truefleet prove --resume {run} {result.waiver.flags}"
        yield NextStep("waive", waive, "allow that, and judge the work again")
    if result.verdict == "paused" and run and _has_open_question(run):
        yield NextStep("approve", f"truefleet approve {run}", "allow it, or refuse with --deny")
    if result.verdict == "paused" and result.attempts and result.attempts[-1].reasons == result.reasons:
        yield NextStep("reply", f'truefleet reply {run} "ANSWER"', "answer the agent, and go on")
    if result.verdict == "queued":
        yield NextStep("work", "truefleet queue work", "work the queue off")
    elif result.verdict == "paused":
        yield _resume(result)
    elif run and command == "run" and result.verdict in ("refuted", "failed"):
        from truefleet.records.retry_hint import retry

        yield NextStep("retry", *retry(run))


def needs_waiver(result: Result) -> bool:
    """Return whether the work needs a waiver from the owner. A test that merely still fails is for the agent to fix."""
    is_needed = (
        result.waiver if result.verdict == "paused" else result.verdict == "refuted" and result.waiver.may_change
    )
    return bool(is_needed and result.tree and not result.interrupted)


def _resume(result: Result) -> NextStep:
    """Return the step that resumes the run, with a higher limit if the run stopped at one."""
    resume = f"truefleet run --resume {result.run}"
    for flag, argument in LIMITS.items():
        if any(re.search(rf"Resume with (a higher )?--{flag}\b", reason) for reason in result.reasons):
            return NextStep(flag, f"{resume} --{flag} {argument}", "go on, with a higher limit")
    return NextStep("resume", resume, "go on")


def _has_open_question(run: str) -> bool:
    from truefleet.core.home import state_dir
    from truefleet.journal.reader import Reader
    from truefleet.records.questions import questions

    with Reader(state_dir()) as reader:
        return bool(questions(reader, run))
