"""Queue the issues that carry a label, and keep their pull requests up to date."""

import contextlib
from collections.abc import AsyncIterator, Callable, Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from truefleet.app import build_request
from truefleet.app.launch import Callbacks
from truefleet.app.notifications import NOT_SENT, notify_of_held_push
from truefleet.backlog import remote_branch
from truefleet.backlog.enqueue_tasks import enqueue_request
from truefleet.backlog.forges.base import Issue
from truefleet.backlog.forges.origin import ForgeRemote, open_origin
from truefleet.backlog.issues import NotApproved, as_labelled, task_of
from truefleet.backlog.pull_request import PullState, catch_up
from truefleet.core.atomic_write import replace_file
from truefleet.core.errors import ConsentError, TruefleetError
from truefleet.core.home import knowledge_dir, state_dir
from truefleet.core.result import ACCEPTED, Result
from truefleet.core.threads import offload
from truefleet.journal import listing
from truefleet.journal.reader import Reader
from truefleet.records.history import show
from truefleet.records.record import Record
from truefleet.records.request import Queued
from truefleet.records.run_view import held_push
from truefleet.workspace.project import Project


@contextlib.asynccontextmanager
async def open_label_watch(
    project: Project, label: str, overrides: Mapping[str, Any], report: Callable[[str, str], None]
) -> AsyncIterator["LabelWatch"]:
    async with open_origin(project) as origin:
        yield LabelWatch(origin, await origin.forge.me(), project, label, overrides, report)


class LabelWatch:
    def __init__(
        self,
        origin: ForgeRemote,
        me: str,
        project: Project,
        label: str,
        overrides: Mapping[str, Any],
        report: Callable[[str, str], None],
    ) -> None:
        self.origin = origin
        self.me = me
        self.project = project
        self.label = label
        self.overrides = overrides
        self._report = report
        self._reported: set[tuple[str, str]] = set()
        self._closed: set[str] = set()  # runs whose pull request is merged or closed

    async def check_issues(self) -> list[Result]:
        """Check each labelled issue once. Return the results of the runs that made progress, or hit an error."""
        results = []
        self.origin.forge.forget_access()
        try:
            issues = await self.origin.forge.issues(self.label)
        except TruefleetError as error:
            return [self._report_error(self.label, None, error)]
        with Reader(state_dir()) as reader:
            runs = {
                number: run
                for run, number in reversed(listing.with_request_field(reader.db, self.project.path, "issue"))
            }
        for issue in sorted(issues, key=lambda each: each.number):
            record = show(runs[issue.number]) if issue.number in runs else None
            try:
                if result := await self._process_issue(issue, record):
                    results.append(result)
            except NotApproved as refusal:
                if not record:
                    self._report_once(f"#{issue.number}", f"is left alone: {refusal}")
            except TruefleetError as error:
                results.append(self._report_error(f"#{issue.number}", record, error))
        return results

    async def _process_issue(self, issue: Issue, record: Record | None) -> Result | None:
        if record and (record.is_live or record.run in self._closed):
            return None
        if record and (record.result.verdict in ACCEPTED or (record.branch and record.replies)):
            if not self._queued_marker(issue).exists():  # the owner's own run, which only a writer's label may publish
                await as_labelled(self.origin.forge, issue, self.label, self.me)
            state = await self._catch_up(record)
            self._report_once(record.run, state.url)
            self._closed |= set() if state.is_open else {record.run}
            return state.result if state.result != record.result else None
        if record and record.result.verdict not in ("refuted", "failed"):
            return None
        issue, labelled = await as_labelled(self.origin.forge, issue, self.label, self.me)
        taken = self._queued_marker(issue)
        tried = max(record.started if record else 0, float(taken.read_text()) if taken.exists() else 0)
        if labelled > tried:  # labelling again requests a retry
            await self._queue(issue)
            replace_file(taken, str(labelled).encode())
        return None

    def _queued_marker(self, issue: Issue) -> Path:
        """Return the file that holds the time of a queued issue's label. The file outlives a deleted run."""
        return state_dir() / "issues" / f"{knowledge_dir(self.project.path).name}-{issue.number}"

    async def _catch_up(self, record: Record) -> PullState:
        was_held = held_push(record.run).exists()
        try:
            return await catch_up(self.origin, record.run, Callbacks(), self.overrides)
        except ConsentError:
            if not (was_held or await notify_of_held_push(record)):
                self._report_once(record.run, NOT_SENT)
            raise

    async def _queue(self, issue: Issue) -> None:
        """Queue the issue from origin's default branch, so that nothing unpushed gets into its pull request."""
        await offload(lambda: remote_branch.fetch(self.origin.git))
        base = f"refs/remotes/origin/{await self.origin.forge.default_branch()}"
        request, options = build_request.for_run(task_of(issue), "", None, self.project.cwd, None, self.overrides)
        request = replace(build_request.with_base_and_branch(request, base, None), issue=issue.number, queued=Queued())
        self._report_once(str((await enqueue_request(request, options)).run), f"is queued for #{issue.number}")

    def _report_error(self, name: str, record: Record | None, error: TruefleetError) -> Result:
        self._report_once(name, str(error))
        return Result(run=record.run if record else name, verdict="paused", reasons=(str(error),))

    def _report_once(self, name: str, text: str) -> None:
        if (name, text) not in self._reported:
            self._reported.add((name, text))
            self._report(name, text)
