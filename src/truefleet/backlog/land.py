"""Prove runs together on the branch as it is now, and commit them to it."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from truefleet.app import launch
from truefleet.app.launch import Callbacks
from truefleet.app.secrets_to_scrub import redactor
from truefleet.backlog.locks import project_lock
from truefleet.backlog.redo import redo
from truefleet.config import settings
from truefleet.core.errors import ConflictError, Paused, UsageError
from truefleet.core.home import state_dir
from truefleet.core.options import Options
from truefleet.core.result import ACCEPTED, Result
from truefleet.core.text import some
from truefleet.core.threads import offload
from truefleet.journal.writer import Observer
from truefleet.records import commit_message
from truefleet.records.history import show
from truefleet.records.landed import Landed, runs_before, trailer
from truefleet.records.publish import UNSIGNED
from truefleet.records.receipt import receipt, receipt_of
from truefleet.records.record import Record
from truefleet.records.request import ProveRequest
from truefleet.records.verify import verify
from truefleet.workspace.diff import Diff
from truefleet.workspace.fast_forward import BranchMoved, fast_forward
from truefleet.workspace.merge import merged_tree
from truefleet.workspace.object_store import Store
from truefleet.workspace.project import Folder, Project

COMBINED_OPTIONS = (
    "checks",
    "may_change",
    "known_failing",
    "env",
    "service",
)  # a batch combines these from all its runs


class LandedRun(Struct, frozen=True):
    run: str
    outcome: Literal["landed", "refused", "paused"]
    reasons: tuple[str, ...] = ()
    commit: str | None = None  # also None if the run had landed before
    redone_as: str | None = None  # the run that redid the change after a conflict


class Landing(Struct, frozen=True):
    branch: str
    runs: tuple[LandedRun, ...]
    proofs: tuple[str, ...]  # the runs that checked a merge


async def land(
    *runs: str, force: bool = False, cwd: Folder = None, observer: Observer | None = None, **overrides: Any
) -> Landing:
    """Commit these runs to the branch that is checked out, which moves only to a commit whose checks have passed.

    A run that breaks the checks together with others is left out. A run that conflicts is redone on top.
    `force` also takes work that is suspect or unchecked, or that began on another branch.
    """
    project = Project.bounded(cwd)
    project.require_commit("HEAD")
    project.require_settled()
    if not (branch := project.branch()):
        raise UsageError("No branch is checked out. Switch to the one that the work should land on.")
    records = sorted({record.run: record for record in map(show, runs)}.values(), key=lambda record: record.started)
    if not records:
        raise UsageError("Name the runs to land. `truefleet runs` shows those that are ready.")
    for record in records:
        _require_landable(record, project, branch, force)
    with project_lock(project, "land", "Another `land` is at work in this project. Let it end first."):
        (state_dir() / "landing").mkdir(mode=0o700, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=state_dir() / "landing") as folder:
            lander = _Lander(Store(project, Path(folder)), branch, Callbacks(observer), overrides)
            await lander.land(records)
    return Landing(branch, tuple(lander.outcomes[record.run] for record in records), tuple(lander.proofs))


def _require_landable(record: Record, project: Project, branch: str, force: bool) -> None:
    run, result, began = record.run, record.result, record.request.origin.branch
    if record.request.project.common_dir != project.common_dir:
        raise UsageError(f"Run {run} belongs to {record.request.project.path}. Land it there.")
    if not (record.request.writes and result.changes and result.verdict in (*ACCEPTED, "suspect", "unchecked")):
        raise UsageError(f"Run {run} is {result.verdict}, and has no accepted change to land.")
    if problems := verify(run).problems:
        raise UsageError(f"Run {run} cannot land: {problems[0]}.")
    if not force and (result.verdict not in ACCEPTED or result.below_required):
        raise UsageError(f"Run {run} is {result.verdict}. Read `truefleet diff {run}`; to land it anyway, add --yes.")
    if not force and began and began != branch:
        raise UsageError(f"Run {run} began on the branch {began}, and you are on {branch}. Switch back, or add --yes.")


class _Lander:
    def __init__(self, store: Store, branch: str, callbacks: Callbacks, overrides: Mapping[str, Any]) -> None:
        self.store = store
        self.project = store.project
        self.branch = branch
        self.callbacks = callbacks
        self.overrides = overrides
        self.outcomes: dict[str, LandedRun] = {}
        self.proofs: list[str] = []
        self._conflicts: list[tuple[Record, tuple[str, ...]]] = []
        self._originals: dict[str, Record] = {}  # each original run, by the id of the run that redoes it
        self._scrub = redactor(first_party=True, cwd=self.project.cwd)
        self._subjects = commit_message.recent_subjects(self.project)

    @property
    def tip(self) -> str:
        return self.project.require_commit(f"refs/heads/{self.branch}")

    async def land(self, records: Sequence[Record]) -> None:
        try:
            pending = [record for record in records if not self._was_landed(record)]
            while pending:
                await self._land_batch(pending)
                while self._conflicts:
                    await self._redo(*self._conflicts.pop(0))
                waiting = [record for record in pending if record.run not in self.outcomes]
                if len(waiting) == len(pending):
                    break
                pending = waiting
            for record in pending:
                missing = some(self._missing_before(record, ()))
                self._record_outcome(
                    record, LandedRun(record.run, "refused", (f"It comes after {missing}, which has not landed",))
                )
        except Paused as pause:
            for record in records:
                self.outcomes.setdefault(record.run, LandedRun(record.run, "paused", pause.args))

    def _was_landed(self, record: Record) -> bool:
        if was_landed := Landed(self.project, self.tip, record.started).has(record):
            self._record_outcome(record, LandedRun(record.run, "landed", ("It had landed before",)))
        return was_landed

    async def _land_batch(self, records: Sequence[Record]) -> None:
        """Land every run that merges cleanly. If the batch fails the checks, bisect it to find the run at fault."""
        tip = self.tip
        merged = await offload(lambda: self._merge(records, tip))
        if not merged:
            return
        batch = [record for record, _ in merged]
        proof = await self._prove(batch, tip, merged[-1][1])
        if proof.verdict == "paused":
            raise Paused(*proof.reasons)
        if proof.verdict not in ("refuted", "failed"):
            try:
                await offload(lambda: self._commit(merged, tip, proof))
            except BranchMoved:
                await self._land_batch(batch)
        elif len(batch) == 1:
            reason = f"With it, the checks fail on {self.branch}. `truefleet show {proof.run}` has the details"
            self._record_outcome(batch[0], LandedRun(batch[0].run, "refused", (reason, *proof.reasons)))
        else:
            await self._land_batch(batch[: len(batch) // 2])
            await self._land_batch(batch[len(batch) // 2 :])

    def _merge(self, records: Sequence[Record], tip: str) -> list[tuple[Record, str]]:
        """Return each run that merges, with the tree after it."""
        tree, merged = self.project.tree(tip), list[tuple[Record, str]]()
        for record in records:
            if self._missing_before(record, [each.run for each, _ in merged]):
                continue
            change = record.change
            base = Landed(self.project, tip, record.started).base_of(record) if record.replies else change.base
            self.store.import_trees(change.store, base, change.head)
            try:
                merged.append((record, tree := merged_tree(Diff(self.store, base, change.head), tree)))
            except ConflictError as conflict:
                self._conflicts.append((record, conflict.paths))
        return merged

    def _missing_before(self, record: Record, merged: Sequence[str]) -> list[str]:
        """Return the runs whose work `record` started from, and which are neither on the branch nor in `merged`."""
        earlier = (each for each in runs_before(record.request) if each.run not in merged)
        return [each.run for each in earlier if not Landed(self.project, self.tip, each.started).has(each)]

    async def _prove(self, batch: Sequence[Record], tip: str, tree: str) -> Result:
        result = batch[0].result
        if len(batch) == 1 and (result.base_tree, result.tree) == (self.project.tree(tip), tree):
            return result  # this exact tree has already been judged
        if tree == self.project.tree(tip):
            return Result(run=None, verdict="unbroken")
        self.store.send(candidate := self.store.commit(tree, tip, "Merge for landing"))
        runs = tuple(record.run for record in batch)
        task = f"Check {some(runs)} together on {self.branch}"
        request = ProveRequest(project=self.project, task=task, base=tip, source=candidate, confirms=runs)
        proof = await launch.start(request, self._options(batch, tip), self.callbacks)
        self.proofs.append(str(proof.run))
        return proof

    def _options(self, batch: Sequence[Record], tip: str) -> Options:
        options = settings.resolve(self.project, {}, tip)
        terms: dict[str, Any] = {
            name: tuple(
                dict.fromkeys(value for each in (options, *(r.options for r in batch)) for value in getattr(each, name))
            )
            for name in COMBINED_OPTIONS
        }
        terms["checks"] = tuple(dict.fromkeys([*terms["checks"], *(c for each in batch for c in _checks_of(each))]))
        for name in ("allow_network", "check_timeout"):
            terms[name] = max(
                filter(None, (getattr(each.options, name) for each in batch)), default=getattr(options, name)
            )
        sandboxes = {record.options.sandbox for record in batch}
        terms |= {"sandbox": sandboxes.pop()} if len(sandboxes) == 1 else {}
        return settings.override(replace(options, notify=(), require=None, **terms), self.overrides)

    def _commit(self, merged: Sequence[tuple[Record, str]], tip: str, proof: Result) -> None:
        """Make one commit for each run. The last one carries the receipt of the tree that was checked."""
        commit, outcomes = tip, []
        for record, tree in merged:
            original = self._originals.get(record.run)
            trailers = [trailer(each) for each in (record, original) if each]
            if proof.run and record is merged[-1][0]:
                trailers.append(receipt(proof.run).trailers())
            commit, is_unsigned = self.store.signed_commit(tree, commit, self._message(record, trailers))
            outcomes.append(LandedRun(record.run, "landed", (UNSIGNED,) if is_unsigned else (), commit))
        if merged[-1][1] == self.project.tree(tip):
            outcomes = [
                LandedRun(record.run, "landed", ("The branch has this change already",)) for record, _ in merged
            ]
        else:
            self.store.send(commit, since=tip)
            fast_forward(self.project, self.branch, tip, commit)
        for (record, _), outcome in zip(merged, outcomes, strict=True):
            self._record_outcome(record, outcome)

    def _message(self, record: Record, trailers: Sequence[str]) -> str:
        original = self._originals.get(record.run, record)
        first = original.replies[0].earlier if original.replies else original.result
        subject, body = commit_message.message(self._scrub(original.task), self._scrub(first.answer), self._subjects)
        return "\n\n".join(filter(None, [subject, body, "\n".join(trailers)]))

    async def _redo(self, record: Record, paths: tuple[str, ...]) -> None:
        original = self._originals.get(record.run, record)
        again = await redo(original, paths, self.tip, self.callbacks, self.overrides)
        self._originals[again.run] = original
        verdict, reasons = again.result.verdict, again.result.reasons
        if verdict in ACCEPTED and not again.result.below_required:
            await self._land_batch([again])
        else:
            reason = f"It conflicts in {some(paths)}, and run {again.run}, which did it again, is {verdict}"
            self._record_outcome(
                again, LandedRun(again.run, "paused" if verdict == "paused" else "refused", (reason, *reasons))
            )

    def _record_outcome(self, record: Record, outcome: LandedRun) -> None:
        if original := self._originals.get(record.run):
            outcome = replace(outcome, run=original.run, redone_as=record.run)
        self.outcomes[outcome.run] = outcome


def _checks_of(record: Record) -> list[str]:
    """Return the checks that a run passed, which may have been detected for its own change."""
    return [line.command for line in receipt_of(record).lines if line.stage == "head"]
