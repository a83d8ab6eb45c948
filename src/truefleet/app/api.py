"""The API's functions that start and resume runs."""

from __future__ import annotations

from typing import Any

from truefleet.app import build_request, launch
from truefleet.app.launch import Callbacks
from truefleet.core.errors import UsageError
from truefleet.core.home import state_dir
from truefleet.core.result import ACCEPTED, Result
from truefleet.journal.approvals import Approver
from truefleet.journal.reader import Reader
from truefleet.journal.writer import Observer
from truefleet.records.record import Record, look_up, project_path
from truefleet.workspace.project import Folder


async def ask(
    task: str,
    *,
    spec: str = "",
    cwd: Folder = None,
    observer: Observer | None = None,
    approver: Approver | None = None,
    **overrides: Any,
) -> Result:
    """Have an agent that can only read answer a question about the project."""
    request, options = build_request.for_ask(task, spec, cwd, overrides)
    return await launch.start(request, options, Callbacks(observer, approver))


async def chat(
    message: str,
    run: str | None = None,
    *,
    earlier: str = "",
    cwd: Folder = None,
    observer: Observer | None = None,
    approver: Approver | None = None,
    **overrides: Any,
) -> Result:
    """Send a message to an agent in its own copy. `run` continues a chat, and `earlier` is a past chat's text."""
    if run:
        return await launch.resume(run, cwd, Callbacks(observer, approver), overrides, said=message)
    request, options = build_request.for_chat(message, earlier, cwd, overrides)
    return await launch.start(request, options, Callbacks(observer, approver))


async def prove(
    *,
    base: str = "HEAD",
    head: str | None = None,
    staged: bool = False,
    resume: str | None = None,
    cwd: Folder = None,
    observer: Observer | None = None,
    **overrides: Any,
) -> Result:
    """Judge work made anywhere, with no model: the working tree, what is `staged`, or the commit `head`.

    Checks and settings come from `base`. With `resume`, judge that run's saved work again.
    """
    if resume is not None:
        result = await launch.resume(resume, cwd, Callbacks(observer), overrides, only_judge=True)
        if result.verdict in ACCEPTED and (patterns := overrides.get("may_change")):
            from truefleet.app import granted_waivers
            from truefleet.records.history import show

            granted_waivers.remember(show(result.run), tuple(patterns))
        return result
    request, options = build_request.for_prove(base, head, staged, cwd, overrides)
    return await launch.start(request, options, Callbacks(observer))


async def resume(
    run: str | None = None,
    *,
    cwd: Folder = None,
    observer: Observer | None = None,
    approver: Approver | None = None,
    **overrides: Any,
) -> Result:
    """Resume a run, by default the project's latest paused one. It keeps its options, except those given again."""
    run = run or _latest_paused(cwd)
    if sensitivity := overrides.get("sensitivity"):
        from truefleet.app.briefing import require_cleared

        with look_up(run, cwd) as (_, record):
            require_cleared(record.request.notes, sensitivity)
    return await launch.resume(run, cwd, Callbacks(observer, approver), overrides)


def _latest_paused(cwd: Folder) -> str:
    with Reader(state_dir()) as reader:
        records = (Record.read(reader, run) for run in reader.ids(project_path(reader, cwd)))
        for record in records:
            if record.result.verdict == "paused" and not record.is_live:
                return record.run
    raise UsageError("This project has no paused run. `truefleet runs` lists its runs.")
