"""Run in the terminal's foreground: show progress, handle Ctrl-C, and print the result."""

import asyncio
import os
import sys
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

import click

import truefleet
from truefleet.cli.flags import given
from truefleet.cli.progress import Progress
from truefleet.cli.report import exit_code, report
from truefleet.cli.terminal import can_ask, consenting, emit, safe, say, until_stopped
from truefleet.core.result import Result
from truefleet.journal.approval_files import ASKS, Answer
from truefleet.records.next_steps import needs_waiver

Work = Callable[..., Coroutine[Any, Any, Result]]
Keep = Callable[[str], None]  # saves the requested output of a run that has stopped


def run_in_foreground(
    work: Work, command: str, *, as_json: bool, verbose: bool, yes: bool, keep: Keep | None = None, **flags: Any
) -> int:
    """Call `work`, a function of the API, with an observer and the typed flags. Return the exit code."""
    if flags.pop("devui", False):
        from truefleet.cli.ui import with_dashboard

        with with_dashboard(work) as shown:
            return run_in_foreground(shown, command, as_json=as_json, verbose=verbose, yes=yes, keep=keep, **flags)
    may_ask = not yes and can_ask()

    def attempt(chosen: dict[str, Any]) -> Result:
        return follow(work, Progress(verbose=verbose), may_ask=may_ask, **chosen)

    result = consenting(attempt, given(flags | {"trust_project": yes}), may_ask=may_ask)
    if keep and result.run:
        keep(result.run)
    if as_json:
        emit(result)
        return exit_code(result)
    if flags.get("detach"):
        say(f"Run {result.run} goes on by itself. `truefleet watch {result.run}` follows it.")
        return 0
    report(result, command)
    if may_ask and (waiver := ask_for_waiver(result)):
        return run_in_foreground(
            truefleet.prove, command, as_json=False, verbose=verbose, yes=False, keep=keep, resume=result.run, **waiver
        )
    return exit_code(result)


def ask_for_waiver(result: Result) -> dict[str, Any]:
    """Ask the owner to waive what blocked the work. Return the options for that waiver, or {} if refused."""
    if not needs_waiver(result):
        return {}
    waiver = result.waiver
    is_granted = click.confirm(f"\nAllow {safe(waiver.flags)}, and judge the work again?", err=True)
    return {"may_change": waiver.may_change, "known_failing": waiver.known_failing} if is_granted else {}


def follow(work: Work, progress: Progress, *, may_ask: bool, **arguments: Any) -> Result:
    approver = {"approver": partial(_approve, progress)} if may_ask and work is not truefleet.prove else {}
    with progress:
        result = until_stopped(work(observer=progress, **approver, **arguments))
    return result or progress.result or Result(run=None, verdict="paused", reasons=("Interrupted",), interrupted=True)


async def _approve(progress: Progress, question: str) -> Answer:
    """Ask for approval without blocking, since the answer may also come from another terminal."""
    with progress.suspended():
        how = "Type y to allow it. Anything else refuses, and the agent is told what you type."
        actor, asks, asked = question.partition(ASKS)
        say(safe(f"{actor}{asked}\nType your answer." if asks else f"{question}\n{how}"), err=True)
        await _wait_for_input()
        answer = os.read(sys.stdin.fileno(), 4096).decode(errors="replace").strip()
    return Answer(True) if answer.lower() in ("y", "yes") else Answer(False, answer)


async def _wait_for_input() -> None:
    if sys.platform == "win32":
        import msvcrt

        while not msvcrt.kbhit():
            await asyncio.sleep(0.05)
        return
    loop, typed = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sys.stdin, typed.set)
    try:
        await typed.wait()
    finally:
        loop.remove_reader(sys.stdin)
