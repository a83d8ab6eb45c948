"""Pack a run's jobs for sending, and put their trees on the remote."""

import asyncio
from collections.abc import Mapping
from functools import partial

import msgspec
from msgspec.structs import replace

from truefleet.cluster import conversations, job_options, secret_masking
from truefleet.cluster.dependency_versions import installed
from truefleet.cluster.git_transport import Bundle, GitTransport
from truefleet.cluster.job_requirements import Needs
from truefleet.cluster.messages import JobBase, JobOrder, Work
from truefleet.cluster.preflight import UNCOMMITTED
from truefleet.core.errors import Paused
from truefleet.core.threads import offload
from truefleet.flows.context import ProofInputs, RunContext
from truefleet.journal import steering


class Packer:
    def __init__(self, run: RunContext, remote: GitTransport, known: Mapping[str, str]) -> None:
        self.run = run
        self.remote = remote
        self.known = known
        self._send_lock = asyncio.Lock()
        self._site: JobBase | None = None
        self._bundles: dict[frozenset[str], Bundle] = {}
        self._secrets_by_tree: dict[str, dict[str, str]] = {}  # the secrets in each tree

    def digest(self, proof: ProofInputs) -> str:
        return self.remote.cipher.name(msgspec.msgpack.encode(proof))

    async def pack(
        self, key: str, work: Work | None, needs: Needs, base: str, tree: str | None, proof: ProofInputs | None
    ) -> JobOrder:
        run, start = self.run, await self.run.snapshot()
        if not (start.is_committed or run.options.send_uncommitted):
            raise Paused(UNCOMMITTED)
        trees = frozenset({base, tree or base, *(work.progress.trees if work and work.progress else ())})
        async with self._send_lock:
            site, bundle, known = await offload(lambda: self._send(start.tree, trees))
        if work:
            work = await offload(partial(self._with_files, key, replace(work, steering=steering_messages(run))))
        options = job_options.portable_options(proof.options if proof else run.options, needs)
        checks, digest = (proof.checks, self.digest(proof)) if proof else (None, "")
        known |= secret_masking.secrets_in_message((options, checks, work), self.known)
        return JobOrder(run.steps.journal.run, key, site, options, base, tree, bundle, work, checks, digest, known)

    def _with_files(self, key: str, work: Work) -> Work:
        """Add the images that `work` names, and the coding CLI's conversations that it continues."""
        keys = [key] if work.progress else []
        if work.link and work.earlier and work.earlier.worker_key:
            keys.append(work.link.follows)
        sessions = conversations.saved_sessions(self.run.workspace.folder, keys)
        return replace(work, sessions=sessions, images=conversations.images_in(work))

    def _send(self, start: str, trees: frozenset[str]) -> tuple[JobBase, Bundle | None, dict[str, str]]:
        self._site = self._site or self._send_base(start)
        if (further := trees - {start}) and further not in self._bundles:
            self._bundles[further] = self.remote.send_trees(further, start)
        known: dict[str, str] = {}
        for tree in trees | {start}:
            if tree not in self._secrets_by_tree:
                self._secrets_by_tree[tree] = secret_masking.secrets_in_tree(self.run.workspace.store, tree, self.known)
            known |= self._secrets_by_tree[tree]
        return self._site, self._bundles.get(further), known

    def _send_base(self, tree: str) -> JobBase:
        """Send the base tree, building on the remote's own history. No other local history is sent."""
        project, remote = self.run.workspace.project, self.remote
        parent = remote.shared_ancestor(head) if (head := project.commit()) else None
        beyond = remote.git.text("rev-parse", f"{parent}^{{tree}}") if parent else None
        return JobBase(
            project.root.name, project.prefix, tree, remote.send_trees([tree], beyond, parent), installed(project)
        )


def steering_messages(run: RunContext) -> tuple[str, ...]:
    """Return the user's steering messages so far, redacted."""
    return tuple(map(run.dispatcher.redactors.first_party.text, steering.read(run.workspace.folder)))
