"""Open a run's pull request, and answer its failing jobs and its review comments.

Every step first checks what already exists in git, in the journal and on the forge, so each is safe to repeat.
"""

import asyncio
import time
from collections.abc import Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from truefleet.agent.prompts import prompt
from truefleet.app import launch
from truefleet.app.launch import Callbacks
from truefleet.app.secrets_to_scrub import redactor
from truefleet.backlog import pull_request_text
from truefleet.backlog.forges.base import Comment, Pull
from truefleet.backlog.forges.origin import ForgeRemote, open_origin
from truefleet.backlog.issues import outside_text, screened
from truefleet.backlog.locks import project_lock
from truefleet.backlog.remote_branch import RemoteBranch
from truefleet.core.atomic_write import replace_file
from truefleet.core.errors import ConsentError, UsageError
from truefleet.core.result import ACCEPTED, Result
from truefleet.core.text import fence, safe
from truefleet.core.threads import offload
from truefleet.journal.events import Replied
from truefleet.journal.writer import Observer
from truefleet.records import commit_message
from truefleet.records.history import show
from truefleet.records.landed import runs_before
from truefleet.records.receipt import receipt_of
from truefleet.records.record import Record
from truefleet.records.request import ChangeRequest
from truefleet.records.run_view import held_push, pull_file
from truefleet.workspace.project import Folder

FOLLOW_SECONDS = 30.0
LOG_TAIL = 12_000  # characters


class PullState(Struct, frozen=True):
    run: str
    number: int
    url: str
    is_open: bool
    rounds: int  # of repairs so far
    result: Result


async def pr(
    run: str | None = None,
    *,
    follow: bool = False,
    force: bool = False,
    cwd: Folder = None,
    observer: Observer | None = None,
    **overrides: Any,
) -> PullState:
    """Open the run's pull request on origin's forge, or address its feedback. `follow` continues until it is closed.

    `force` is the owner's approval to push a change to CI files, their own unpushed commits, or suspect work.
    """
    record = show(run, cwd=cwd)
    if not record.branch:
        why = "it began on uncommitted work" if record.result.verdict in ACCEPTED else f"it is {record.result.verdict}"
        raise UsageError(f"Run {record.run} has no branch to open a pull request from: {why}.")
    async with open_origin(record.request.project) as origin:
        while True:
            state = await catch_up(origin, record.run, Callbacks(observer), overrides, force=force)
            if not (follow and state.is_open):
                return state
            force = False  # the approval covered only the earlier work
            await asyncio.sleep(FOLLOW_SECONDS)


async def catch_up(
    origin: ForgeRemote, run: str, callbacks: Callbacks, overrides: Mapping[str, Any], *, force: bool = False
) -> PullState:
    project = show(run).request.project
    with project_lock(project, f"pr-{run}", f"Another process is tending the pull request of run {run}."):
        origin.forge.forget_access()
        try:
            state = await _PullRequest(origin, show(run), callbacks, overrides, force).catch_up()
        except ConsentError as refusal:
            replace_file(held_push(run), str(refusal).encode())
            raise
        held_push(run).unlink(missing_ok=True)
        # Refused work was not pushed, although a waiver may yet have the same tree accepted.
        pushed = state.result.tree if state.result.verdict in ACCEPTED else ""
        replace_file(pull_file(run), f"{state.url}\n{pushed}".encode())
        return state


class _PullRequest:
    def __init__(
        self, origin: ForgeRemote, record: Record, callbacks: Callbacks, overrides: Mapping[str, Any], force: bool
    ) -> None:
        self.forge = origin.forge
        self.origin = origin
        self.record = record
        self.callbacks = callbacks
        self.overrides = overrides
        self.force = force
        self.project = record.request.project
        self._redact = redactor(cwd=self.project.cwd)

    @property
    def rounds(self) -> int:
        return sum(bool(reply.event.sources) for reply in self.record.replies)

    async def catch_up(self) -> PullState:
        if self.record.is_live:
            raise UsageError(f"Run {self.record.run} is still going. Let it end first.")
        pull = await self._find_pull()
        if (
            self.record.is_lost
            or self.record.result.interrupted
            or 0 < (self.record.result.resume_at or 0) < time.time()
        ):
            await self._resume()
        while not pull or pull.is_open:
            pull, commit = await self._publish(pull)
            self.force = False
            comments, me = await self.forge.comments(pull.number), await self.forge.me()
            ours = "".join([each.body for each in comments if await self._is_ours(each, me)])
            await self._report(pull, ours)
            if self.record.result.verdict == "paused" or not await self._answer(pull, commit, comments, me, ours):
                break
        return PullState(self.record.run, pull.number, pull.url, pull.is_open, self.rounds, self.record.result)

    async def _find_pull(self) -> Pull | None:
        """Look for a pull request under each past name of the run's branch, which is renamed if it is checked out."""
        names = (*(reply.earlier.branch for reply in self.record.replies), self.record.branch)
        for name in dict.fromkeys(filter(None, names)):
            if pull := await self.forge.pull_of(name):
                return pull
        return None

    async def _publish(self, pull: Pull | None) -> tuple[Pull, str]:
        """Push accepted work, and open or update the pull request. Return the pull request and the remote's tip."""
        record, result = self.record, self.record.result
        branch = RemoteBranch(self.origin.git, self.project, record, pull.branch if pull else str(record.branch))
        is_accepted = bool(result.branch) and (self.force or (result.verdict in ACCEPTED and not result.below_required))
        if not (pull or is_accepted):
            raise UsageError(
                f"Run {record.run} is {result.verdict}. Read `truefleet diff {record.run}`, then add --yes to open it."
            )
        await offload(branch.fetch)
        if is_accepted and branch.has_diverged:
            await self._reply(prompt("pushed_meanwhile"), (f"pushed {branch.remote_tip}",), branch)
            return await self._publish(pull)
        base = await self._base() if not pull else ""
        if is_accepted:
            await offload(lambda: branch.push(self._scrub, is_approved=self.force))
        first = record.replies[0].earlier if record.replies and record.replies[0].earlier.branch else result
        title, summary = commit_message.message(
            self._scrub(record.task), self._scrub(first.answer), commit_message.recent_subjects(self.project)
        )
        if is_accepted and not (pull and pull_request_text.marker(record.run, branch.local_tip) in pull.body):
            issue = record.request.issue if isinstance(record.request, ChangeRequest) else 0
            text = pull_request_text.description(
                summary, result, receipt_of(record), issue, branch.local_tip, self._scrub
            )
            if pull:
                await self.forge.set_body(pull.number, text)
            pull = replace(pull, body=text) if pull else await self.forge.open_pull(branch.name, base, title, text)
        assert pull
        return pull, branch.remote_tip

    async def _base(self) -> str:
        """Return the branch to merge into: the preceding run's, else this run's starting branch, else the default."""
        request = self.record.request
        for branch in filter(None, (each.branch for each in reversed(runs_before(request)))):
            if (earlier := await self.forge.pull_of(branch)) and earlier.is_open:
                return branch
        began = "" if isinstance(request, ChangeRequest) and request.base else request.origin.branch
        is_there = began and self.project.commit(f"refs/remotes/origin/{began}")
        return began if is_there else await self.forge.default_branch()

    async def _report(self, pull: Pull, ours: str) -> None:
        """Post the outcome of the last round, unless that has been posted already."""
        record = self.record
        if not (record.replies and record.replies[-1].event.sources) or record.result.verdict == "paused":
            return
        if pull_request_text.marker(record.run, f"reply {len(record.replies)}") not in ours:
            reply, result = record.replies[-1].event, record.result
            is_pushed = result.verdict in ACCEPTED and bool(result.branch) and result.tree != reply.tree
            await self.forge.comment(
                pull.number, pull_request_text.reply_comment(result, len(record.replies), is_pushed, self._scrub)
            )

    async def _answer(self, pull: Pull, commit: str, comments: list[Comment], me: str, ours: str) -> bool:
        """Send the agent the new feedback, in one reply. Return whether there was any."""
        answered = {source for reply in self.record.replies for source in reply.event.sources}
        asked = [each for each in comments if each.id not in answered and await self._is_feedback(each, me)]
        failures = [each for each in await self.forge.failures(commit) if f"{commit} {each.name}" not in answered]
        if not (asked or failures):
            return False
        limit = self.overrides.get("pr_rounds") or self.record.options.pr_rounds
        if self.rounds >= limit:
            if pull_request_text.marker(self.record.run, "limit") not in ours:
                await self.forge.comment(
                    pull.number, pull_request_text.last_round_comment(self.record.run, self.rounds)
                )
            return False
        branch = RemoteBranch(self.origin.git, self.project, self.record, pull.branch)
        # Send comments first, and alone: a reviewer may ask to remove a test, which a repair for CI must never do.
        if asked:
            text = "\n\n".join(f"{each.place or 'The pull request'}: {outside_text(each.body)}" for each in asked)
            await self._reply(prompt("review_comments", text=text), tuple(each.id for each in asked), branch)
            return True
        logs = [await self.forge.client.log(each.log_path) if each.log_path else "" for each in failures]
        jobs = (
            f"{each.name}\n{each.description}\n{safe(log[-LOG_TAIL:])}"
            for each, log in zip(failures, logs, strict=True)
        )
        text = "\n\n".join(fence(screened(job), "text") for job in jobs)
        sources = tuple(f"{commit} {each.name}" for each in failures)
        await self._reply(prompt("failing_jobs", text=text), sources, branch, is_repair=True)
        return True

    async def _is_feedback(self, comment: Comment, me: str) -> bool:
        if not comment.body.strip() or pull_request_text.is_marked(comment.body):
            return False
        return comment.author == me or await self.forge.can_write(comment.author)

    async def _is_ours(self, comment: Comment, me: str) -> bool:
        """Return whether truefleet wrote the comment, as us, as a colleague, or as an app (whose name is unknown)."""
        author = comment.author
        is_marked = pull_request_text.is_marked(comment.body)
        return is_marked and (author == me or author.endswith("[bot]") or await self.forge.can_write(author))

    async def _reply(
        self, text: str, sources: tuple[str, ...], branch: RemoteBranch, *, is_repair: bool = False
    ) -> None:
        """Give the run a reply, which starts from the pull request's branch as origin has it."""
        tip, tree = await offload(branch.take_remote)
        await self._resume(Replied(text, tree, tip, sources, keeps_tests=is_repair))

    async def _resume(self, reply: Replied | None = None) -> None:
        await launch.resume(self.record.run, self.project.cwd, self.callbacks, self.overrides, reply=reply)
        self.record = show(self.record.run)

    def _scrub(self, text: str) -> str:
        return self._redact(text.replace(self.origin.token, "[token]"))
