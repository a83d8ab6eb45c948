"""A worker's mirror of the user's project: the remote's history and, optionally, a checkout's ignored files."""

import contextlib
import tempfile
import threading
from pathlib import Path

from truefleet.cluster import knowledge
from truefleet.cluster.dependency_versions import MachineProfile, installed
from truefleet.cluster.encryption import Cipher
from truefleet.cluster.git_transport import GitTransport
from truefleet.cluster.messages import JobBase
from truefleet.core.errors import UsageError
from truefleet.core.home import state_dir
from truefleet.core.options import Options
from truefleet.journal.reader import Reader
from truefleet.records.record import Record
from truefleet.records.request import JobRequest
from truefleet.workspace.copy import discard
from truefleet.workspace.git import Git
from truefleet.workspace.ignored import Ignored
from truefleet.workspace.project import Project
from truefleet.workspace.run_workspace import RunWorkspace


def discard_files(run_folder: Path) -> None:
    knowledge.remove_snapshot(run_folder)
    discard(*(run_folder / each for each in ("conversations", "copies", "git", "notes")))


class ProjectMirror:
    """A worker's repository. Agents can read it, so it holds only the remote's history and encrypted bundles."""

    def __init__(self, url: str, cipher: Cipher, checkout: Project | None, options: Options) -> None:
        self.url = url
        self.cipher = cipher
        self.checkout = checkout
        self.folder = state_dir() / "cluster" / cipher.name(url.encode())
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.ignored = Ignored()
        self.machine = MachineProfile.of(cipher, url, installed(checkout))
        if checkout:
            with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
                self.ignored = RunWorkspace(checkout, Path(scratch), options).snapshot().ignored
        self._fetch_lock = threading.RLock()

    def sweep(self, reader: Reader) -> None:
        """Remove the files of jobs whose worker was killed."""
        for folder in {each.parent for each in reader.home.glob("runs/*/git")}:
            with contextlib.suppress(UsageError):
                record = Record.read(reader, folder.name)
                if isinstance(record.request, JobRequest) and not record.is_live:
                    discard_files(folder)

    def remote(self, run: str, object_id: str) -> GitTransport:
        """Return the transport for a run. `object_id` is any git object's id, whose length shows the hash function."""
        kind = "sha256" if len(object_id) == 64 else "sha1"
        with self._fetch_lock:
            if not (repository := self.folder / kind).exists():
                Git(self.folder)("init", "-q", "--bare", "--template=", f"--object-format={kind}", kind)
        return GitTransport(self.url, self.cipher, Git(repository, {"GIT_DIR": str(repository)}), run)

    def project(self, run: str, site: JobBase) -> Project:
        with self._fetch_lock:
            remote = self.remote(run, site.tree)
            if remote.git.attempt("cat-file", "-e", site.bundle.commit).returncode:
                remote.fetch(site.bundle)
                if site.bundle.parent:  # the next fetch then brings only what is new
                    remote.git.attempt("update-ref", "refs/heads/latest", site.bundle.parent)
                remote.git.attempt("gc", "--auto", "--quiet")
                remote.git.attempt("prune", "--expire=1.week.ago")
        root = self.checkout.root if self.checkout else self.folder / "projects" / Path(site.name).name
        if not self.checkout:
            (root / site.prefix).mkdir(parents=True, exist_ok=True)  # where MCP servers start
        return Project(str(root), site.prefix, str(remote.git.cwd), str(remote.git.cwd))
