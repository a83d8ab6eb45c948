"""Survey what the user's checkout has besides its tree: ignored files, nested repositories and sibling folders."""

import os
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path

from msgspec import Struct

from truefleet.core.globs import matcher
from truefleet.core.home import state_dir
from truefleet.core.text import printable
from truefleet.workspace.git import Git
from truefleet.workspace.object_store import GITLINK, Store
from truefleet.workspace.skip_worktree import LocalEdit, local_edits, marked_files

DEPENDENCIES = {
    "node_modules",
    "vendor",
    "bower_components",
    ".yarn",
    "Pods",
    "__pypackages__",
    ".pixi",
    ".tox",
    ".nox",
}
# Build output. A copy builds its own, since the user's was built from other code.
OUTPUT = (
    *("target", "build", "_build", "dist", "out", "obj", "coverage", "htmlcov", "tmp", "temp", "log", "logs"),
    *("__pycache__", "*.pyc", ".*cache*", ".hypothesis", ".gradle", ".next", ".turbo"),
    *(".coverage*", ".nyc_output", "*.log", "*.tsbuildinfo", "*.o", "*.class", "test-results", ".DS_Store"),
)


class Ignored(Struct, frozen=True, omit_defaults=True):
    """The files of the user's checkout that no tree holds. Paths are relative to the project's root, unless noted."""

    dependencies: tuple[str, ...] = ()
    shared: tuple[str, ...] = ()  # ignored files that the user lets agents see
    private: tuple[str, ...] = ()  # visible only to checks
    nested: tuple[str, ...] = ()  # submodules and other repositories, whose own ignored files are for checks alone
    siblings: tuple[str, ...] = ()  # absolute: dependencies outside the project, which commands may read
    siblings_private: tuple[str, ...] = ()  # absolute: their own ignored files, for checks alone
    local_edits: tuple[LocalEdit, ...] = ()
    is_sparse: bool = False  # some tracked files are not checked out
    built: tuple[str, ...] = ()  # build output, which is never copied but shows which builds the project has

    @classmethod
    def survey(cls, store: Store, git: Git, tree: str, untracked: Sequence[str], share: Sequence[str]) -> "Ignored":
        """Classify the files of the user's checkout.

        `git` works on them, with an index that holds their snapshot `tree`.
        """
        from truefleet.workspace.path_dependencies import find_siblings
        from truefleet.workspace.sandbox.outside_venvs import outside_environments

        root = store.project.root
        paths = [path for path in _ignored(git, store.excludes()) if not state_dir().is_relative_to(root / path)]
        dependencies = [path for path in paths if is_dependency(root / path)]
        rest = [path for path in paths if path not in dependencies]
        is_shared = matcher(share)
        shared = [path for path in rest if is_shared(path) or is_shared(f"{path}/")]
        private = [path for path in rest if path not in shared and not _is_output(path)]
        nested = [path.rstrip("/") for path in untracked if path.endswith("/") and printable(path) == path]
        environments = [*(root / path for path in dependencies), *outside_environments(store.project)]
        siblings = [path for path in find_siblings(root, git, environments) if printable(str(path)) == str(path)]
        present, absent = marked_files(git)
        return cls(
            tuple(dependencies),
            tuple(shared),
            tuple(private),
            (*nested, *_submodules(git, root)),
            tuple(map(str, siblings)),
            tuple(str(path) for sibling in siblings for path in _private_in(sibling)),
            local_edits(store, git, tree, [path for path in present if printable(path) == path]),
            bool(absent),
            tuple(path for path in rest if _is_output(path) and "__pycache__" not in path),
        )


def is_dependency(path: Path) -> bool:
    markers = (os.path.exists(path / name) for name in ("pyvenv.cfg", "conda-meta"))  # noqa: PTH110  (may be unreadable)
    return path.name in DEPENDENCIES or any(markers)


def _ignored(git: Git, excludes: Sequence[str]) -> list[str]:
    """List the ignored files, with a folder standing for all that is in it."""
    done = git.attempt("ls-files", "-z", "--others", "--ignored", "--directory", *excludes)
    listed = os.fsdecode(done.stdout).split("\0")[:-1]
    parents = {f"{parent.as_posix()}/" for path in listed for parent in Path(path).parents}
    return [path.rstrip("/") for path in listed if path not in parents and printable(path) == path]


def _private_in(sibling: Path) -> list[Path]:
    """List what agents may not see of a sibling folder: its `.git`, and ignored files that are not its own code."""
    ignored = [sibling / path for path in _ignored(Git(sibling), ["--exclude-standard"]) if path != "."]
    private = [path for path in ignored if not (is_dependency(path) or _is_output(path.name) or _is_metadata(path))]
    return [] if sibling.name == "site-packages" else [*private, *sibling.glob(".git"), *sibling.glob(".env*")]


def _is_metadata(path: Path) -> bool:
    return path.suffix in (".egg-info", ".so", ".node") or path.name == "_version.py"


def _is_output(path: str) -> bool:
    return any(fnmatch(Path(path).name, pattern) for pattern in OUTPUT)


def _submodules(git: Git, root: Path) -> list[str]:
    if not (root / ".gitmodules").exists():
        return []
    rows = git.fields("ls-files", "-z", "--stage")
    return [row.partition("\t")[2] for row in rows if row.startswith(GITLINK)]
