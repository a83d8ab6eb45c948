"""Store one run's git objects.

The store reads history and filters from the user's repository, and writes nothing there but a branch.
"""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from truefleet.core.atomic_write import replace_file
from truefleet.core.errors import StorageError
from truefleet.core.home import state_dir
from truefleet.core.text import some
from truefleet.workspace.git import Git, config_variables, terminated
from truefleet.workspace.project import Project

# Untracked files that count as ignored in any project: temporary files, dependencies, secrets and logs.
ALWAYS_IGNORED = (
    *("__pycache__", "*.pyc", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".DS_Store"),
    *("node_modules", ".venv", ".env", ".env.local", ".env.*.local"),
    *("**/.fuseraft/**/*.json", "**/.fuseraft/**/*.jsonl", "**/.truefleet/**/*.jsonl"),  # a pipeline's logs
)
SAFE_FILTER = r"""("?(/[^"]*/)?git-(lfs|crypt)"?)( [\w%-]+)*"""  # installed programs that run nothing of the project's
NO_FILTER = {"clean": "", "smudge": "", "process": "", "required": "false"}
NO_LFS_DOWNLOAD = {"lfs.url": f"file://{os.devnull}", "lfs.skipdownloaderrors": "true"}
LFS_POINTER = b"version https://git-lfs."
REMOTE_DEFAULTS = ("refs/remotes/*/HEAD", "refs/remotes/*/main", "refs/remotes/*/master")
LARGEST_NEW_FILE = 100 << 20  # bytes; forges refuse a push with a larger one
LARGEST_NEW_FILES = 500 << 20
GITLINK = "160000"
IDENTITY = {"NAME": "truefleet", "EMAIL": "truefleet@localhost"}


class TreeEntry(Struct, frozen=True):
    mode: str
    oid: str

    @property
    def is_file(self) -> bool:
        return self.mode.startswith("100")


class UnreadableError(StorageError):
    """A file that belongs in a snapshot is not readable."""


class Store:
    def __init__(self, project: Project, folder: Path) -> None:
        self.project = project
        self.folder = folder
        self.objects = folder / "objects"
        self._is_linked = False

    def git(self, work_tree: Path | None = None, index: Path | None = None) -> Git:
        if not self._is_linked:
            self._link()
        env = {
            "GIT_DIR": self.project.common_dir or str(self.folder),
            "GIT_OBJECT_DIRECTORY": str(self.objects),
            "GIT_WORK_TREE": str(work_tree or self.folder),
            "GIT_INDEX_FILE": str(index or self.folder / "no-index"),
        }
        is_copy = work_tree not in (None, self.project.root)
        return Git(work_tree or self.folder, env | self._no_filters if is_copy else env)

    @cached_property
    def _no_filters(self) -> dict[str, str]:
        """Return settings that turn off unsafe git filters.

        A filter runs unconfined, and could run an agent's script.
        """
        found = self.git().attempt("config", "-z", "--get-regexp", r"^filter\..*\.(clean|smudge|process)$").stdout
        pairs = (row.partition("\n") for row in os.fsdecode(found).split("\0")[:-1])
        names = {key.rpartition(".")[0] for key, _, command in pairs if not re.fullmatch(SAFE_FILTER, command)}
        settings = [(f"{name}.{key}", value) for name in names for key, value in NO_FILTER.items()]
        if b"filter.lfs." in found and self._holds_lfs_pointers():
            settings += NO_LFS_DOWNLOAD.items()
        return config_variables(settings)

    def _holds_lfs_pointers(self) -> bool:
        """Return whether the user left LFS files undownloaded, in which case a copy does not download them either."""
        root = self.project.root
        for path in Git(root).fields("ls-files", "-z", ":(attr:filter=lfs)") if self.project.git_dir else ():
            if (root / path).is_file():
                with (root / path).open("rb") as file:
                    if file.read(len(LFS_POINTER)) == LFS_POINTER:
                        return True
        return False

    def _link(self) -> None:
        """Create the store if it is new, and have it borrow objects from the project, wherever that is now."""
        alternates = self.objects / "info/alternates"
        for folder in (alternates.parent, self.objects / "pack"):
            folder.mkdir(parents=True, exist_ok=True)
        if self.project.common_dir:
            line = os.fsencode(f"{self.project.common_dir}/objects\n")
            if not alternates.exists() or alternates.read_bytes() != line:
                replace_file(alternates, line)
        elif not (self.folder / "ready").exists():
            Git(self.folder)("init", "-q", "--bare", "--template=")
        (self.folder / "ready").touch()
        self._is_linked = True

    def keep(self, *revisions: str) -> None:
        """Copy these objects from the user's repository, so that no amend, rebase or `git gc` there can delete them."""
        if self.project.common_dir:
            quick = ("-q", "--revs", "--non-empty", "--window=0", "--compression=1", "--missing=allow-any")
            self.git()("pack-objects", *quick, str(self.objects / "pack/pack"), stdin=_lines(revisions))

    def keep_base(self, commit: str) -> None:
        """Copy the objects that a run on `commit` needs.

        Skip those on a remote's default branch, which nobody rewrites.
        """
        if not self.project.common_dir:
            return
        git = self.git()
        defaults = git.text("for-each-ref", "--format=%(objectname)", *REMOTE_DEFAULTS).split()
        if defaults and (shared := git.attempt("merge-base", commit, *defaults).stdout.decode().strip()):
            self.keep(commit, f"^{shared}")
        else:
            self.keep(f"--shallow {commit}", commit)

    @contextlib.contextmanager
    def scratch_index(self) -> Iterator[Path]:
        self.folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            yield Path(folder, "index")

    @contextlib.contextmanager
    def checkout(self, source: Path | None = None) -> Iterator[Git]:
        """Yield a `Git` for the user's own files, with a temporary copy of the user's index, or of `source`."""
        with self.scratch_index() as index:
            if self.project.git_dir and (user_index := source or Path(self.project.git_dir, "index")).exists():
                shutil.copy2(user_index, index)  # git needs the index's mtime to spot an edit made in the same second
            yield self.git(self.project.root, index)

    def excludes(self) -> list[str]:
        """Return the flags that tell `git ls-files` what is ignored."""
        patterns = list(ALWAYS_IGNORED)
        if state_dir().is_relative_to(self.project.root):
            patterns.append(f"/{state_dir().relative_to(self.project.root)}/")
        return ["--exclude-standard", *(f"--exclude={pattern}" for pattern in patterns)]

    def visible(self, git: Git) -> list[str]:
        """Return the files under `git` that are not ignored."""
        return git.fields("ls-files", "-z", "--cached", "--others", *self.excludes())

    def untracked(self, git: Git) -> list[str]:
        """Return the untracked files, and nested repositories with a trailing slash."""
        return git.fields("ls-files", "-z", "--others", *self.excludes())

    def snapshot(self, git: Git, untracked: Iterable[str], skip: Sequence[str] = ()) -> str:
        """Return the tree of the files under `git`. This avoids `git add`, which obeys a nested repository's config."""
        status = git.fields("diff-files", "-z", "--name-status", "--ignore-submodules=dirty")
        states = dict(zip(status[1::2], status[::2], strict=True))
        states |= {path: "A" for path in untracked if not path.endswith("/")}
        skipped = tuple(f"{path}/" for path in skip)
        states = {path: state for path, state in states.items() if not f"{path}/".startswith(skipped)}
        states |= {path: "D" for path, state in states.items() if state != "D" and _is_special(git.cwd / path)}
        if deleted := [path for path, state in states.items() if state == "D"]:
            git("update-index", "--force-remove", "-z", "--stdin", stdin=terminated(deleted))
        if present := [path for path, state in states.items() if state != "D"]:
            if closed := [path for path in present if _is_unreadable(git.cwd / path)]:
                remedy = "Make that readable, or have git ignore it"
                raise UnreadableError(f"In {git.cwd}, you may not read {some(closed)}. {remedy}.")
            if git.cwd != self.project.root:
                _require_size_limits(git, [path for path in present if states[path] == "A"])
            git("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=terminated(present))
        return git.text("write-tree")

    def commit(self, tree: str, parent: str | None, message: str, *merged: str) -> str:
        parents = [word for each in filter(None, [parent, *merged]) for word in ("-p", each)]
        return self._as_author().text("commit-tree", "--no-gpg-sign", *parents, tree, stdin=_message(message))

    def signed_commit(self, tree: str, parent: str, message: str) -> tuple[str, bool]:
        """Commit, signing if the user's git is set to sign.

        Return the commit, and whether signing was wanted but failed.
        """
        from truefleet.workspace import signing

        git = self._as_author()
        is_wanted = signing.is_wanted(git)
        if is_wanted and (commit := signing.signed_commit(git, ["-p", parent, tree], _message(message))):
            return commit, False
        return self.commit(tree, parent, message), is_wanted

    def _as_author(self) -> Git:
        git = self.git()
        if git.attempt("-c", "user.useConfigOnly=true", "var", "GIT_AUTHOR_IDENT").returncode:
            git.env |= {f"GIT_{who}_{key}": IDENTITY[key] for who in ("AUTHOR", "COMMITTER") for key in IDENTITY}
        return git

    def publish(self, commit: str, branch: str, tip: str = "") -> None:
        """Give the user's repository this commit as `branch`, which must be new or still be at `tip`."""
        self.send(commit).text("update-ref", f"refs/heads/{branch}", commit, tip)

    def import_trees(self, other: "Store", *trees: str) -> None:
        """Copy these trees from another run's store, except for the objects that the project's HEAD has."""
        self.git()
        wanted = _lines([*trees, *(f"^{self.project.tree(head)}" for head in filter(None, [self.project.commit()]))])
        other.git()("pack-objects", "-q", "--revs", "--non-empty", str(self.objects / "pack/pack"), stdin=wanted)

    def send(self, commit: str, since: str = "") -> Git:
        """Copy the missing objects of `commit` into the user's repository, and return a `Git` for that repository."""
        user_git = Git(self.folder, {"GIT_DIR": self.project.common_dir})
        parent = self.project.commit(since or self.git().text("rev-parse", f"{commit}^"))
        wanted = _lines([commit, f"^{parent}"] if parent else [commit, *(f"^{tip}" for tip in self._tips())])
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            name = self.git().text("pack-objects", "-q", "--revs", f"{folder}/pack", stdin=wanted)
            user_git("unpack-objects", "-q", stdin=Path(folder, f"pack-{name}.pack"))
        return user_git

    def _tips(self) -> list[str]:
        return self.git().text("for-each-ref", "--format=%(objectname)", "refs/heads").split()

    def read(self, oids: Sequence[str]) -> list[bytes]:
        batch = self.git()("cat-file", "--batch", stdin=_lines(oids)) if oids else b""
        contents, at = [], 0
        for _ in oids:
            start = batch.index(b"\n", at) + 1
            size = int(batch[at:start].split()[2])
            contents.append(batch[start : start + size])
            at = start + size + 1
        return contents

    def write(self, content: bytes) -> str:
        return self.git().text("hash-object", "-w", "--no-filters", "--stdin", stdin=content)

    def edit(self, tree: str, entries: Mapping[str, TreeEntry | None]) -> str:
        """Return `tree` with these paths replaced, or removed where the entry is None."""
        if not entries:
            return tree
        # Removals go first, so that a file may take a folder's place.
        removed = [f"0 {'0' * len(tree)}\t{path}" for path, entry in entries.items() if entry is None]
        added = [f"{entry.mode} {entry.oid}\t{path}" for path, entry in entries.items() if entry]
        with self.scratch_index() as index:
            git = self.git(index=index)
            git("read-tree", tree)
            git("update-index", "-z", "--index-info", stdin=terminated(removed + added))
            return git.text("write-tree", "--missing-ok")  # a partial clone need not fetch anything for this


def _message(text: str) -> bytes:
    return text.replace("\0", "").encode()


def _lines(lines: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def _require_size_limits(git: Git, new: list[str]) -> None:
    """Refuse to store a huge file that an agent left: it is nearly always build output, and would enter a branch."""
    sizes = {path: (git.cwd / path).lstat().st_size for path in new}
    if sum(sizes.values()) <= LARGEST_NEW_FILE:
        return
    filters = os.fsdecode(git("check-attr", "-z", "--stdin", "filter", stdin=terminated(sizes))).split("\0")
    sizes = {path: sizes[path] for path, name in zip(filters[::3], filters[2::3], strict=False) if name != "lfs"}
    largest = max(sizes, key=sizes.__getitem__, default="")
    if largest and (sizes[largest] > LARGEST_NEW_FILE or sum(sizes.values()) > LARGEST_NEW_FILES):
        raise StorageError(
            f"The agent left {sum(sizes.values()) >> 20} MB of new files, the largest being {largest}. A change may "
            f"add {LARGEST_NEW_FILES >> 20} MB, and {LARGEST_NEW_FILE >> 20} MB in one file. Delete that file from "
            f"{git.cwd}, or list it in your .git/info/exclude, and then resume."
        )


def _is_unreadable(path: Path) -> bool:
    """Return whether we cannot read the file, as when a container made it as root."""
    return not os.access(path, os.R_OK) and not path.is_symlink() and path.is_file()


def _is_special(path: Path) -> bool:
    """Return whether the path is a pipe or a socket, which git cannot store."""
    return not path.is_symlink() and (path.is_fifo() or path.is_socket())
