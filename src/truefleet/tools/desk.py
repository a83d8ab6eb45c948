"""Give an agent's tools their access to files, the sandbox and secrets."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable, Collection
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from msgspec import Struct

from truefleet.core.errors import Forbidden, ToolError
from truefleet.core.governance import RuleSet
from truefleet.core.pipeline_agent import HOME, HOME_IN_COPY, AgentConfig, ToolRecord
from truefleet.core.threads import offload
from truefleet.privacy.injection import screen
from truefleet.privacy.scrubber import LIMIT, placeholders
from truefleet.tools import open_nofollow
from truefleet.workspace.diff import Diff
from truefleet.workspace.git import Git

if TYPE_CHECKING:
    from truefleet.tools.background import Background
    from truefleet.workspace.copy import Copy
    from truefleet.workspace.run_workspace import RunWorkspace

Asker = Callable[[str, str], Awaitable[str]]  # takes a step's key and a question


class Services(Struct, frozen=True):
    """What a tool can ask of the run."""

    ask_helper: Asker
    ask_owner: Asker
    try_checks: Callable[[str], Awaitable[str]]  # takes a tree
    show_edit: Callable[[str, bytes, bytes], None] | None  # takes a path, and its content before and after


class Secrets(Protocol):
    def text(self, text: str) -> str:
        """Replace the secrets in `text` with placeholders."""

    def restore(self, text: str, source: str = "") -> str: ...


class Desk:
    """The files and services that an agent's tools can reach.

    An agent works in a copy with a sandboxed room. Without one it reads the user's own folder, limited to the files
    that git does not ignore. A background command could swap in a link between our resolving a
    path and opening it. So while one runs, files are opened through `open_nofollow`.
    """

    def __init__(
        self,
        workspace: RunWorkspace,
        copy: Copy | None,
        agent: str,
        config: AgentConfig,
        rule_set: RuleSet,
        secrets: Secrets,
        services: Services,
        *,
        sees_images: bool = False,
    ) -> None:
        self.project = project = workspace.project  # the user's own
        self.options = workspace.options
        self.run_folder = workspace.folder
        self.root = copy.root if copy else project.root
        self.cwd = self.root / project.prefix if project.prefix else self.root
        self.room = workspace.room(copy) if copy else None
        self.agent = agent
        self.config = config
        self.rule_set = rule_set
        self.step = ""  # the key of the call that is being made
        self.tool_records: list[ToolRecord] = []  # this turn's calls, for an agent with an `AgentConfig`
        self._copy = copy
        self._list_files = (copy or workspace).visible_files
        self._secrets = secrets
        self.services = services
        self.sees_images = sees_images
        self.images: list[str] = []  # shown by the current call, by their names in `core.images`
        self.offered: Collection[str] = ()  # the names of the agent's tools
        self.has_network = False  # all text is then screened
        self.commands_run = 0
        self.resolved: dict[str, str] | None = None  # the paths of the current call, if no link can change during it

    @cached_property
    def background(self) -> Background:
        from truefleet.tools.background import Background

        assert self.room
        return Background(self.room, self.options.turn_seconds)

    @property
    def has_background(self) -> bool:
        return "background" in self.__dict__ and self.background.is_live

    async def stop_background(self) -> None:
        if self.has_background:
            await self.background.close()

    def snapshot(self) -> str:
        assert self._copy
        return self._copy.snapshot(self.config.kept_paths)

    async def change(self) -> Diff:
        """Return how the files differ from those that the run began with."""
        if not self._copy:
            raise ToolError("This agent reads the project as it is, so there is no change.")
        await self.stop_background()
        return Diff(self._copy.store, self._copy.start.tree, await offload(self.snapshot))

    async def delegate(self, question: str) -> str:
        """Ask a sub-agent, and return its answer."""
        return await self.services.ask_helper(self.step, question)

    @cached_property
    def _users_files(self) -> frozenset[str]:
        return frozenset(self._list_files())

    def locate(self, path: str) -> Path:
        """Resolve `path`, following links."""
        return Path(self._resolved(path))

    def name_of(self, path: str) -> str | None:
        """Resolve `path`, and return what `inside` makes of it."""
        return self.inside(self._resolved(path))

    def _resolved(self, path: str) -> str:
        if self.resolved is None:
            return self._resolve(path)
        return self.resolved.get(path) or self.resolved.setdefault(path, self._resolve(path))

    def _resolve(self, path: str) -> str:
        if "\0" in path:
            raise ToolError("A path cannot hold a NUL character.")
        if path.startswith(HOME):
            path = HOME_IN_COPY + path.removeprefix(HOME)
        if self.room and path.startswith("/"):
            path = str(self.room.on_host(path))
        return os.path.realpath(os.path.join(self.cwd, path))  # noqa: PTH118

    def inside(self, real: Path | str) -> str | None:
        """Return the path relative to the root, or None if it is outside the project or inside `.git`."""
        name = (whole := f"{real}/".replace(os.sep, "/")).removeprefix(f"{self.root}/".replace(os.sep, "/"))
        return None if name == whole or "/.git/" in f"/{name.lower()}" else name[:-1]

    def readable(self, path: str) -> Path:
        real = self.locate(path)
        name = self.inside(real)
        if name is None and not (self.room and any(real.is_relative_to(each) for each in self.room.read)):
            raise Forbidden(f"{path} is outside the project.")
        if not real.is_file() or not (self.room or name in self._users_files):
            raise ToolError(f"{path} is not a file of the project. Use list_files to see what is there.")
        return real

    def writable(self, path: str) -> Path:
        real = self.locate(path)
        self.require_writable(path, real)
        if real.exists() and not real.is_file():
            raise ToolError(f"{path} is not a plain file.")
        return real

    def require_writable(self, path: str, entry: Path) -> None:
        if not (name := self.inside(entry)):
            raise Forbidden(f"{path} is outside the project's own files, and cannot be changed.")
        if self.rule_set.unwritable([name]):
            raise Forbidden(f"{path} is not among the paths that the owner lets you change.")

    def restored(self, text: str, before: bytes) -> str:
        """Restore the secrets in `text`, which is to replace `before`. No secret can be moved to another file."""
        if not placeholders(text):
            return text
        source = before.decode(errors="replace")
        text = self._secrets.restore(text, source)
        if foreign := [each for each in placeholders(text) if each not in source]:
            raise Forbidden(f"{foreign[0]} stands for a secret that this file does not hold, so it cannot be put here.")
        return text

    def redacted(self, text: str) -> str:
        """Redact a whole file. Do this before cutting or searching it, as part of a secret would not be recognised."""
        if len(text) > LIMIT:
            raise ToolError(f"The text is longer than {LIMIT:,} characters, too long to be searched for secrets.")
        return self._secrets.text(text)

    def is_own(self, path: str) -> bool:
        """Return whether a file is tracked in the user's project, or was made in this run."""
        if (name := self.name_of(path)) is None:
            return False
        git = Git(self.project.root)
        if not os.path.lexists(self.project.root / name) or git.attempt("rev-parse").returncode:
            return True
        return not git.attempt("--literal-pathspecs", "ls-files", "--error-unmatch", "--", name).returncode

    def screened(self, path: str, text: str) -> str:
        """Return a file's text without the lines that the agent would not be shown."""
        hit = screen(text)
        return hit.text if hit and (self.has_network or not self.is_own(path)) else text

    def may_read(self, path: str) -> bool:
        """Return whether the rules allow reading `path`, for tools that show a file other than by `read_file`."""
        return self.rule_set.decide("read_file", self.name_of(path) or path).action == "allow"

    def files(self, folder: str = ".") -> list[str]:
        """List the files under `folder` that are not ignored, relative to the working folder."""
        start = self.name_of(folder)
        if start is None:
            raise Forbidden(f"{folder} is outside the project.")
        names = self._list_files() if self.room else self._users_files
        under = sorted({name for name in names if not start or name == start or name.startswith(f"{start}/")})
        paths = [path for name in under if os.path.isfile(path := f"{self.root}/{name}")]  # noqa: PTH113
        paths = [path for path in paths if open_nofollow.is_entry(Path(path))] if self.has_background else paths
        return [
            path.removeprefix(f"{self.cwd}/") if path.startswith(f"{self.cwd}/") else os.path.relpath(path, self.cwd)
            for path in paths
        ]
