"""`truefleet worker`: serve this machine's engines and gate to the runs that hold the cluster's key."""

import asyncio
import contextlib
import logging
import os
import socket
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from temporalio import activity

from truefleet.cluster import discovery, job_options
from truefleet.cluster.encryption import KEY_VARIABLE, Cipher
from truefleet.cluster.git_transport import Bundle, GitTransport, Gone, located
from truefleet.cluster.job_requirements import Needs
from truefleet.cluster.job_runner import JobRunner, WorkerState, for_another_remote
from truefleet.cluster.messages import GATE, JobOrder, JobResult, Offer
from truefleet.cluster.project_mirror import ProjectMirror
from truefleet.cluster.scheduling import needs_on
from truefleet.cluster.temporal import HEARTBEAT_SECONDS, TemporalClient
from truefleet.config import settings
from truefleet.core.errors import UsageError
from truefleet.core.home import state_dir
from truefleet.core.options import Tier
from truefleet.core.text import line
from truefleet.core.threads import offload
from truefleet.dispatch import routing
from truefleet.dispatch.engine_handle import EngineHandle
from truefleet.dispatch.health import Health
from truefleet.dispatch.remote_engine import EngineTraits
from truefleet.journal.reader import Reader
from truefleet.workspace.project import Project
from truefleet.workspace.sandbox import choose

SLOTS = 4
LONGEST_LABEL = 300  # bytes; a poller's identity may have 1,000
COOLDOWN_SECONDS = 60  # the pause after declining a job
log = logging.getLogger(__name__)


async def serve(
    cluster: str,
    remote: str,
    chosen: Mapping[str, Any],
    *,
    sensitivity: Tier = "high",
    slots: int | None = None,
    name: str | None = None,
    project: Path | None = None,
    ready: Callable[[str, list[str]], None] = lambda *_: None,
) -> None:
    """Serve jobs until cancelled. Jobs in progress then go to other workers."""
    options = settings.resolve(None, chosen)
    cipher, is_confined = Cipher(os.environ.get(KEY_VARIABLE, "")), choose(options.sandbox).name != "none"
    if not (engines := options.engines or (*options.fleet, *await routing.logged_in(options))):
        raise UsageError("This machine has no engine to serve. Log in to a coding CLI, or name one with --engine.")
    handles = {engine: EngineHandle(engine, options) for engine in engines}
    if checkout := project and Project.find(project):
        checkout.require_bounded()
    temporal = await TemporalClient.connect(cluster, cipher)
    mirror = await offload(lambda: ProjectMirror(located(remote, Path.cwd()), cipher, checkout or None, options))
    # Checks with network access could collide on a port or in a database.
    checks = asyncio.Semaphore(
        (os.cpu_count() or 1) if is_confined and not (options.allow_network or options.service) else 1
    )
    with Reader(state_dir()) as reader:
        mirror.sweep(reader)
        host = WorkerState(line(name or socket.gethostname(), 100), options, handles, temporal, reader, mirror, checks)
        listeners = [QueueListener(host, None, sensitivity, slots or SLOTS)]
        listeners += [
            QueueListener(host, each, sensitivity, slots or min(each.slots or SLOTS, SLOTS))
            for each in handles.values()
        ]
        serving = [asyncio.create_task(listener.serve()) for listener in listeners]
        try:
            await _await_listing(temporal, [listener.identity for listener in listeners])
            ready(host.name, list(handles))
            await asyncio.gather(*map(asyncio.shield, serving))
        finally:
            for task in serving:
                task.cancel()
            await asyncio.gather(*serving, return_exceptions=True)


async def _await_listing(temporal: TemporalClient, identities: list[str]) -> None:
    for _ in range(100):
        await (seen := discovery.WorkerDirectory(temporal)).refresh()
        if seen.offers.keys() >= set(identities):
            break
        await asyncio.sleep(0.05)
    if seen.mismatch_error:
        log.warning(seen.mismatch_error)


class QueueListener:
    """Takes the jobs for one engine or, with no `handle`, the jobs that are only a proof."""

    def __init__(self, host: WorkerState, handle: EngineHandle | None, sensitivity: Tier, slots: int) -> None:
        self.host = host
        self.handle = handle
        self.slots = slots
        name, temporal = handle.name if handle else GATE, host.temporal
        profile = _profile(handle) if handle else None
        label = name if len(name.encode()) <= LONGEST_LABEL else ""
        marks = (needs_on(handle, job_options.met_by(host.options, host.engines)) if handle else Needs()).marks(
            temporal.cipher
        )
        engine = temporal.cipher.name(name.encode())
        self.offer = Offer(engine, label, profile, sensitivity, host.options.allow_network, marks, host.mirror.machine)
        self.identity = discovery.identity_for(temporal, self.offer)
        self._closed = asyncio.Event()
        self._job_runners: set[JobRunner] = set()

    async def serve(self) -> None:
        while True:
            await self._accept_jobs()
            await self._wait_until_usable()
            self.identity = discovery.identity_for(self.host.temporal, self.offer)
            self._closed.clear()

    async def _accept_jobs(self) -> None:
        """Take jobs until one is declined, and then wait for the others to end."""
        temporal, queue = self.host.temporal, discovery.queue_of(self.host.temporal, self.offer)
        servers = [
            temporal.server(each, self._handle_job, self.slots, finishes_on_shutdown=True)
            for each in (queue, queue + discovery.ORPHANS)
        ]
        serving = [asyncio.create_task(server.run()) for server in servers]
        advertising, closing = (
            asyncio.create_task(discovery.advertise(temporal, self.identity)),
            asyncio.create_task(self._closed.wait()),
        )

        async def shut_down() -> None:
            advertising.cancel()
            await asyncio.shield(asyncio.gather(*(server.shutdown() for server in servers)))

        try:
            await asyncio.wait([*serving, closing], return_when=asyncio.FIRST_COMPLETED)
            if failed := next((task for task in serving if task.done()), None):
                raise UsageError(f"The Temporal server at {temporal.address} refuses this worker: {failed.exception()}")
            await shut_down()
        except asyncio.CancelledError:
            self._closed.set()
            for job_runner in self._job_runners:
                job_runner.stopping.set()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(shut_down(), 10)
            raise

    async def _wait_until_usable(self) -> None:
        await asyncio.sleep(COOLDOWN_SECONDS)
        while self.handle and Health(self.host.reader.db).hold(self.handle.account):
            await asyncio.sleep(5)

    async def _handle_job(self, name: str, payload: bytes) -> bytes:
        heartbeats = asyncio.create_task(_send_heartbeats())
        host = self.host

        def transport_for(of_run: str, bundle: Bundle) -> GitTransport:
            return host.mirror.remote(of_run, bundle.commit)

        try:
            try:
                job = await host.temporal.unwrap(payload, name, JobOrder, transport_for)
            except Gone:  # a large job is itself sent through the git remote
                return await host.temporal.wrap(
                    for_another_remote(host), f"{name} done", "", lambda: transport_for("", Bundle(""))
                )
            job_runner = JobRunner(host, name, job)
            done = await self._run_job(job_runner)
            if done.ending == "declined":
                self._closed.set()
            if self._closed.is_set():
                done = replace(done, withdrawn=self.identity)
            level = logging.INFO if done.ending in ("done", "stopped") else logging.WARNING
            log.log(level, "%s of run %s: %s", job.key, job.run, " ".join([done.ending, *done.reasons]))
            return await host.temporal.wrap(done, f"{name} done", job.run, job_runner.reporter.remote)
        finally:
            heartbeats.cancel()

    async def _run_job(self, job_runner: JobRunner) -> JobResult:
        working = asyncio.create_task(job_runner.do())
        self._job_runners.add(job_runner)
        if self._closed.is_set():  # the job arrived while the listener was closing
            job_runner.stopping.set()
        try:
            return await asyncio.shield(working)
        except asyncio.CancelledError:
            why = activity.cancellation_details()
            job_runner.is_awaited = not (why and (why.not_found or why.timed_out))
            job_runner.stopping.set()
            return await working
        finally:
            self._job_runners.discard(job_runner)


def _profile(handle: EngineHandle) -> EngineTraits:
    engine = handle.engine
    return EngineTraits(
        handle.pool, handle.billing, handle.tier, engine.acts_alone, engine.can_forgo_shell, engine.keeps_budget
    )


async def _send_heartbeats() -> None:
    while True:
        await asyncio.sleep(HEARTBEAT_SECONDS / 2)
        activity.heartbeat()
