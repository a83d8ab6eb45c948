"""Choose which workers may take a run's jobs."""

import asyncio
import shlex
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Sequence

from truefleet.cluster.dependency_versions import MachineProfile
from truefleet.cluster.discovery import REFRESH_SECONDS, WorkerDirectory, queue_of
from truefleet.cluster.job_requirements import Needs
from truefleet.cluster.messages import GATE, Offer
from truefleet.core.errors import Paused, UsageError
from truefleet.core.options import TIERS, Options
from truefleet.core.text import line, some
from truefleet.dispatch import routing
from truefleet.dispatch.engine_handle import EngineHandle

WORKER_WAIT_SECONDS = 60


def needs_on(handle: EngineHandle, needs: Needs) -> Needs:
    """Return what an agent needs on this engine. An engine that runs its own tools gets none of ours."""
    return Needs() if handle.engine.acts_alone else needs


class Scheduler:
    def __init__(self, directory: WorkerDirectory, options: Options, own: MachineProfile) -> None:
        self.directory = directory
        self.own = own
        self._unfit: dict[MachineProfile, str] = {}  # why workers with that profile cannot do this run's jobs
        self._machines: dict[str, MachineProfile] = {}  # by queue
        self.options = options
        self.declined: dict[str, str] = {}  # by engine: why a worker last declined a job
        self._missing_since: dict[str, float] = {}  # by engine: since when no worker has served it

    def engines(self, db: sqlite3.Connection, agent: str, task: str, agents: Sequence[Needs]) -> tuple[str, ...]:
        """Return the engines for a run that names none, best first. Metered ones need `--yes-metered`."""
        handles = [EngineHandle(name, self.options) for name in self._labels()]
        usable = [handle for handle in handles if all(self._usable(handle, needs)[0] for needs in (Needs(), *agents))]
        free = [handle for handle in usable if handle.billing != "metered" or self.options.yes_metered]
        return tuple(handle.name for handle in routing.ranked(db, free, agent, task))

    def require(self, handle: EngineHandle, needs: Needs) -> None:
        """Raise if the engine is served only by workers that this run may not use."""
        usable, refusal = self._usable(handle, needs)
        if refusal and not usable:
            raise UsageError(refusal)

    async def choose(
        self, handles: Sequence[EngineHandle] | None, needs: Needs, load: Counter[str], report: Callable[[str], None]
    ) -> tuple[str, str]:
        """Return the first of `handles` that a worker serves (or the gate, for None), and its least busy queue."""
        wanted: Sequence[EngineHandle | None] = [None] if handles is None else handles
        while True:
            await self.directory.refresh()
            reasons = []
            for handle in wanted:
                name = handle.name if handle else GATE
                if handle and handle.out:
                    reasons.append(handle.out)
                    continue
                usable, refusal = self._usable(handle, needs)
                if usable:
                    self._missing_since.pop(name, None)
                    return name, min(usable, key=lambda queue: self._rank(queue, (load[queue] + 1) / usable[queue]))
                reasons.append(self.declined.get(name) or refusal or self._no_worker_message(name))
                if name not in self._missing_since:
                    self._missing_since[name] = time.monotonic()
                    report(f"waiting: {reasons[-1]}")
                if name not in self.declined and time.monotonic() < self._missing_since[name] + WORKER_WAIT_SECONDS:
                    break
            else:
                if not self.options.wait_for_quota or all(handle and handle.out for handle in wanted):
                    raise Paused(*dict.fromkeys(reasons))
            await asyncio.sleep(REFRESH_SECONDS)

    def rule_out(self, queue: str, why: str) -> None:
        """Send no more jobs to the workers of `queue`, nor to others that have the same remote and tools."""
        if machine := self._machines.get(queue):
            self._unfit[machine] = why

    def _rank(self, queue: str, busy: float) -> tuple[bool, float]:
        """Rank a queue: prefer the user's package versions, then low load. A different remote address adds to load."""
        machine = self._machines[queue]
        return machine.packages != self.own.packages, busy + (machine.remote != self.own.remote)

    def _usable(self, handle: EngineHandle | None, needs: Needs) -> tuple[Counter[str], str]:
        """Count the workers on each queue that the run may use, and say why another queue was rejected."""
        temporal, usable, why = self.directory.temporal, Counter[str](), ""
        engine = temporal.cipher.name((handle.name if handle else GATE).encode())
        offers = Counter(offer for offer in self.directory.offers.values() if offer.engine == engine)
        for offer, workers in offers.items():
            if refusal := self._refusal(offer, handle, needs):
                why = refusal
            else:
                usable[queue := queue_of(temporal, offer)] = workers
                self._machines[queue] = offer.machine
                if handle and offer.profile:
                    handle.adopt(offer.profile)
        return usable, why

    def _refusal(self, offer: Offer, handle: EngineHandle | None, needs: Needs) -> str:
        options, who = self.options, f"The workers for {line(handle.name) if handle else 'proofs'}"
        if offer.machine in self._unfit:
            return self._unfit[offer.machine]
        if TIERS.index(offer.sensitivity) > TIERS.index(options.sensitivity):
            return (
                f"{who} are trusted with {offer.sensitivity} sensitivity, and this run's is {options.sensitivity}. "
                f"Start one with --sensitivity {options.sensitivity}, or lower the run's."
            )
        if options.allow_network and not offer.has_network:
            return f"{who} give commands no network. Start one with --allow-network, or leave that out of the run."
        if not (handle and offer.profile):
            return ""
        trial = EngineHandle(handle.name, handle.options)
        trial.adopt(offer.profile)
        if unmet := needs_on(trial, needs).unmet(self.directory.temporal.cipher, offer.marks):
            return f"{who} do not have {unmet[0]}. Add it there, or run without --cluster."
        return trial.refusal()

    def _labels(self) -> list[str]:
        return sorted({offer.label for offer in self.directory.offers.values() if offer.label})

    def _no_worker_message(self, name: str) -> str:
        if name == GATE:
            return "No worker is there to make the proof. Start one with `truefleet worker`."
        others = self.directory.mismatch_error or (
            f"Workers serve {some(labels)}." if (labels := self._labels()) else ""
        )
        engine = line(name, 80)
        remedy = f"Start one with `truefleet worker --engine {shlex.quote(engine)}`"
        return f"No worker serves {engine}. {remedy}. {others}".strip()
