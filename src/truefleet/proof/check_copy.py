"""Provide the checkout where checks run. No agent has touched it, and it holds one exact tree at a time."""

import os
import shutil
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path

from msgspec.structs import replace

from truefleet.core.errors import Paused
from truefleet.core.home import state_dir
from truefleet.core.threads import offload
from truefleet.proof import dependencies, transient_failures
from truefleet.proof.build import Builder, backdate_programs
from truefleet.proof.bytecode import Bytecode
from truefleet.proof.check import run_alone, run_check
from truefleet.proof.check_results import CheckRun
from truefleet.proof.generated_files import GeneratedFiles
from truefleet.proof.kept_builds import BuildReuse, KeptBuilds
from truefleet.proof.languages import LANGUAGES
from truefleet.proof.languages.base import Install
from truefleet.proof.runners import launch
from truefleet.workspace.copy import discard, discard_copies
from truefleet.workspace.diff import Diff
from truefleet.workspace.object_store import TreeEntry
from truefleet.workspace.room import Room
from truefleet.workspace.run_workspace import BaseSnapshot, RunWorkspace
from truefleet.workspace.sandbox.named_programs import named_programs

LEAST_SETUP_SECONDS = 600  # minimum timeout of an install or a build
# The timeout for selected tests: ALONE_SECONDS, plus their whole check's time, plus ALONE_FACTOR times their own.
ALONE_SECONDS, ALONE_FACTOR = 20, 10
INDEX_BYTES_PER_SECOND = 800_000  # how fast a tree is checked out: about 10,000 files a second


class CheckCopy:
    def __init__(
        self,
        workspace: RunWorkspace,
        start: BaseSnapshot,
        name: str,
        checks: Sequence[str],
        kept_builds: KeptBuilds | None = None,
    ) -> None:
        self.checks = checks
        self.workspace = workspace
        self.start = start
        self._builder = Builder(workspace, start, checks)
        self.copy = workspace.copy(name, self._builder.without_outputs(start), for_checks=True)
        self.timeout = workspace.options.check_seconds
        self.bytecode = Bytecode(workspace.project.root)
        self.parts: dict[str, CheckRun] = {}  # for each check that does not run in full, the tests to run instead
        self.held = ""  # the tree that was last checked out
        self.old_scripts: Mapping[str, TreeEntry | None] = {}  # `setup` runs these in place of the change's
        self._env: dict[str, str] = {}
        self._programs: set[str] = set()  # build output among the tree's files
        self._setup: Install | None = None  # the `setup` step, if it generates files
        self._generated = GeneratedFiles(self.copy.folder / "generated")
        self._reuse = BuildReuse(kept_builds or KeptBuilds(workspace), self.copy)
        self._is_incremental = False  # whether the checkout holds part of the previous tree's build
        self._original: CheckCopy | None = None  # of which this copy is a twin
        # Cargo's own fingerprints notice every changed file, and a full build can take minutes.
        self._kept_folders = ["target"] if (workspace.project.cwd / "Cargo.toml").exists() else []

    @cached_property
    def _plain_room(self) -> Room:
        room = self.workspace.room(self.copy)
        programs = [path for check in self.checks for path in named_programs(check, never=[state_dir()])]
        return replace(room, read=(*room.read, *programs))

    @property
    def room(self) -> Room:
        return replace(self._plain_room, env={**self._plain_room.env, **self._env})

    def twin_within(self, seconds: float) -> "CheckCopy | None":
        """Return a copy that can rerun this one's tests, if it needs no install or build, and at most `seconds`."""
        has_clones = self.start.ignored.dependencies and not self.workspace.has_overlays
        if self.builds or self.workspace.options.setup or self._kept_folders or self._env or has_clones:
            return None
        if self.copy.index.stat().st_size > seconds * INDEX_BYTES_PER_SECOND:
            return None
        twin = self._another()
        twin._original = self
        return twin

    def _another(self) -> "CheckCopy":
        name = self.copy.folder.name.removeprefix(self.workspace.check_copies)
        return CheckCopy(self.workspace, self.start, f"{name}-beside", self.checks)

    async def clear(self) -> None:
        await offload(lambda: discard_copies(self.copy.folder, store=self.workspace.store))

    async def check_out(self, tree: str, *, install: bool = False) -> str:
        """Check out `tree` and build it. With `install`, first install its dependencies, and return any error text."""
        await self._check_out(tree)
        error = await self._install_planned(tree) if install else ""
        if self._setup and not install:
            await self._add_generated(tree, self._setup)
        may_reuse = self.builds and not install
        kept = await offload(lambda: self._reuse.find(tree, self._kept_folders)) if may_reuse else None
        await offload(partial(kept.restore, self.copy) if kept else self.copy.add_ignored_files)
        self._programs = await offload(lambda: backdate_programs(self.copy, tree))
        self._builder.forget()
        if self.builds and not kept:
            await self._build_and_keep(tree)
        await offload(lambda: self.bytecode.seed(self.room))
        if self._original:
            launch.copy_environments(self._original.room, self.room)
        return error

    async def _build_and_keep(self, tree: str) -> None:
        """Build `tree`, and keep the output for later checkouts."""
        watch = await offload(lambda: self._reuse.watch(tree))
        if (wanted := await self.build()) and not self._builder.tools:
            self._builder.tools = self.copy.scratch / "build-tools"
            step = dependencies.build_tools(self.workspace, self.start, self.room, wanted, self._builder.tools)
            try:
                self._builder.tools_error = await self._install(tree, [step])
            except Paused as pause:  # the checks may not need the build
                self._builder.tools_error = str(pause)
            await offload(self.copy.add_ignored_files)
            await self.build()
        if self._builder.outputs_can_be_kept:
            # Output may name the copy's path. With overlays, commands see every copy at the same path.
            fits_others = self.workspace.has_overlays and not self._is_incremental
            await offload(lambda: self._reuse.keep(tree, watch, self._kept_folders, fits_others=fits_others))

    @property
    def builds(self) -> list[str]:
        """Return the commands that build each tree before its checks."""
        return [build.command for build in self._builder.builds]

    def unbuilt(self) -> list[str]:
        """Return the build output that the user's checkout has, and this copy has not made."""
        return [path for path in self.start.ignored.built if not os.path.lexists(self.copy.root / path)]

    def rebuilds_within(self, seconds: float) -> bool:
        """Return whether another checkout of the current tree would be built without a failure, within `seconds`."""
        is_quick = not self._builder.has_failed and self._builder.seconds <= seconds
        return is_quick or self._reuse.has(self.held)

    async def build(self) -> list[str]:
        """Build the current tree. Return the Python packages that a failed build requires."""
        return await self._builder.build(self.room, max(self.timeout, LEAST_SETUP_SECONDS)) if self.builds else []

    async def run(self, checks: Sequence[str] = ()) -> tuple[CheckRun, ...]:
        runs = tuple([await self._run(check) for check in checks or self.checks])
        self.workspace.require_space()
        return runs

    async def run_alone(self, part: CheckRun) -> CheckRun:
        """Run only the tests that `part` lists."""
        seconds = ALONE_SECONDS + part.seconds + ALONE_FACTOR * sum(test.seconds for test in part.tests)
        return await run_alone(part, self.room, min(self.timeout, seconds))

    async def _run(self, check: str) -> CheckRun:
        if refusal := self._builder.refusal(check):
            return refusal
        part = self.parts.get(check)
        return self._builder.noted(await (self.run_alone(part) if part else self._run_with_retry(check)))

    async def _run_with_retry(self, check: str) -> CheckRun:
        """Run the check, and retry once if the failure looks transient."""
        asleep = transient_failures.time_asleep()
        run = await run_check(check, self.room, self.timeout)
        return await run_check(check, self.room, self.timeout) if transient_failures.is_transient(run, asleep) else run

    async def rewritten(self) -> list[str]:
        """Return the tree's files that commands have changed or removed, apart from build output."""
        modified = await offload(lambda: self.copy.git.fields("ls-files", "-z", "--modified"))
        return [path for path in modified if path not in self._programs]

    def copy_over_tree(self, folder: Path) -> list[str]:
        """Copy a folder's files over the tree, and return their paths."""
        paths = []
        for source in (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts):
            relative = self.workspace.project.prefix / source.relative_to(folder)
            target = self.copy.root / relative
            for parent in reversed(relative.parents):
                if (place := self.copy.root / parent).is_symlink() or place.is_file():
                    place.unlink()  # a link would lead us out of the copy
            if target.is_symlink() or target.is_dir():
                discard(target)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, target)
            # Python reuses old bytecode if the source's size and mtime in seconds are the same
            if target.suffix == ".py":
                discard(target.parent / "__pycache__")
            paths.append(relative.as_posix())
        return paths

    async def _check_out(self, tree: str) -> None:
        reused = await offload(lambda: self._reusable_builds(tree))
        await offload(lambda: self.copy.check_out(tree, [*self._kept_folders, *reused]))
        self._is_incremental = bool(reused)
        self.held = tree
        await offload(self.copy.add_dependencies)

    def _reusable_builds(self, tree: str) -> list[str]:
        if not (self.held and self.copy.exists):
            return []
        root, diff = self.copy.root, Diff(self.workspace.store, self.held, tree)
        folders = (folder for language in LANGUAGES for folder in language.reusable_builds(root, lambda: diff.changes))
        return [f"/{folder.relative_to(root)}" for folder in folders]

    async def _install_planned(self, tree: str) -> str:
        self._setup = None
        if not (steps := await offload(lambda: dependencies.planned(self.workspace, self.start, tree, self.room))):
            return ""
        error = await self._install(tree, steps)
        if self.workspace.options.setup and not error:
            has_output = await offload(lambda: self._generated.save(tree, self.copy, steps[0].folders))
            self._setup = steps[0] if has_output else None
        return error

    async def _add_generated(self, tree: str, setup: Install) -> None:
        """Add the files that `setup` generates from `tree`."""
        inputs = await offload(lambda: self.workspace.store.edit(tree, self.old_scripts))
        if not self._generated.has(inputs):
            # `setup` has the network, so it must not find what the checks have written here.
            fresh = self._another()
            try:
                await fresh.clear()
                await fresh._install(inputs, [setup])
                await offload(lambda: self._generated.save(inputs, fresh.copy, setup.folders))
            finally:
                await fresh.clear()
        await offload(lambda: self._generated.restore(inputs, self.copy))

    async def _install(self, tree: str, steps: Sequence[Install]) -> str:
        """Run the installs on `tree` with its old registry settings, and leave the copy with `tree` itself."""
        # Use the sandbox settings of an agent's copy, so that the checks' private files stay hidden while the network
        # is on.
        room = replace(self.workspace.room(self.workspace.copy(self.copy.folder.name, self.start)), cwd=self.copy.root)
        await self._check_out(await offload(lambda: dependencies.with_old_settings(self.workspace, self.start, tree)))
        install_errors = []
        for step in steps:
            if error := await dependencies.install(step, room, max(self.timeout, LEAST_SETUP_SECONDS)):
                install_errors.append(error)
            else:
                self._env |= step.env
                self._kept_folders += step.folders
        # A `setup` may also have generated files, which a new checkout would remove.
        if self.workspace.options.setup and not install_errors:
            await offload(lambda: self.copy.git("read-tree", "--reset", "-u", tree))
        else:
            await self._check_out(tree)
        return "\n".join(install_errors)
