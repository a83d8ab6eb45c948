"""Queue tasks for later. Each is a run with the verdict `queued`, which `resume` starts."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from truefleet.app import build_request
from truefleet.app.launch import secrets_of
from truefleet.app.preflight import checked_request, preflight, with_clean_task
from truefleet.backlog.task_list import ListedTask, start_time, tasks_in
from truefleet.core.errors import UsageError
from truefleet.core.home import state_dir
from truefleet.core.options import Options
from truefleet.core.result import Result
from truefleet.journal.reader import Reader
from truefleet.journal.writer import Journal
from truefleet.records.history import show
from truefleet.records.request import ChangeRequest, PipelineRequest, Queued
from truefleet.workspace.project import Folder

MAX_TASKS = 10_000  # in one list


async def enqueue(
    task: str = "",
    *,
    listed: str = "",
    issue: int = 0,
    after: Sequence[str] = (),
    at: float | str = 0,
    spec: str = "",
    config: Path | str | None = None,
    base: str | None = None,
    branch: str | None = None,
    cwd: Folder = None,
    work_dir: Folder = None,
    **overrides: Any,
) -> list[Result]:
    """Queue a task, each item of the Markdown list `listed`, or an issue.

    No task starts before `at`, or before the runs `after` are done. A task starts from its branch's latest commit,
    with the work of those runs merged in.
    """
    if sum(map(bool, (task, listed, issue))) != 1:
        raise UsageError("Give exactly one: a task, a task list or an issue.")
    if issue:
        from truefleet.backlog.issues import issue_task

        task = await issue_task(issue, cwd)
    tasks = tasks_in(listed) if listed else [ListedTask(task)]
    if len(tasks) > (1 if branch else MAX_TASKS):
        raise UsageError("--branch names one task's branch." if branch else f"A list may have {MAX_TASKS:,} tasks.")
    if not tasks:
        return []
    first, options = build_request.for_run(tasks[0].text, spec, config, cwd, work_dir, overrides)
    queued = Queued(_predecessors(after, first), start_time(at) if isinstance(at, str) else at)
    first = replace(build_request.with_base_and_branch(first, base, branch), issue=issue, queued=queued)
    return await _store(first, options, tasks, spec)


async def enqueue_request(request: ChangeRequest, options: Options) -> Result:
    """Record one prepared run as queued, without starting it."""
    return (await _store(request, options, [ListedTask(request.task)], ""))[0]


async def _store(first: ChangeRequest, options: Options, tasks: Sequence[ListedTask], spec: str) -> list[Result]:
    """Check every task before any is stored. Engines that are not named are chosen when a task starts."""
    first = checked_request(first)
    prepared = [
        first,
        *(with_clean_task(build_request.with_task(first, task.text, spec, options)) for task in tasks[1:]),
    ]
    known, results = secrets_of(first, options), list[Result]()
    with Reader(state_dir()) as reader:
        if options.engines or isinstance(first, PipelineRequest):
            await preflight(reader.db, first, options, is_dry=True)
        for request, task in zip(prepared, tasks, strict=True):
            if request.queued and task.after is not None:
                request = replace(request, queued=replace(request.queued, after=(str(results[task.after].run),)))
            with Journal.create(reader, request.opening_event(options), None, known, first_result=_queued) as journal:
                results.append(_queued(journal.run))
    return results


def _queued(run: str) -> Result:
    return Result(run=run, verdict="queued")


def _predecessors(runs: Sequence[str], request: ChangeRequest) -> tuple[str, ...]:
    records = [show(run) for run in runs]
    for record in records:
        if record.request.project.path != request.project.path or not record.request.commits:
            raise UsageError(f"--after: run {record.run} makes no change to this project. Name one that does.")
    if records:
        request.project.require_commit("HEAD")
    return tuple(dict.fromkeys(record.run for record in records))
