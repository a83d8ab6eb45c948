"""Define the messages between a run and its workers. Both sides run one version, so these can change freely."""

from typing import Any, Literal

from msgspec import Struct

from truefleet.agent.conversation import ConversationLink
from truefleet.agent.roles import Agent
from truefleet.cluster.conversations import PackedSession
from truefleet.cluster.dependency_versions import MachineProfile
from truefleet.cluster.git_transport import Bundle
from truefleet.cluster.knowledge import KnowledgeSnapshot
from truefleet.core.options import Options, Tier
from truefleet.dispatch.remote_engine import EngineTraits
from truefleet.dispatch.spending_caps import Amount
from truefleet.flows.context import Turn
from truefleet.journal.approval_files import Answer
from truefleet.journal.events import Acted, Billed, Decided, Flagged, Refused, StepKind, Tagged, Taken
from truefleet.proof.judgement import Judgement

GATE = ""  # in place of an engine's name, for a job that is only a proof


class JobStep(Tagged, frozen=True):
    """A step that a job has finished: a reply, a tool's result, or its whole turn."""

    key: str
    value: Any
    kind: StepKind | None


class Sending(Tagged, frozen=True):
    """The job is about to make a call with effects outside its worker."""

    digest: str


News = Acted | Billed | Decided | Flagged | Refused | JobStep | Sending | Taken


class Offer(Struct, frozen=True, array_like=True):
    """An engine that a worker offers. Workers with equal offers share a queue."""

    engine: str  # the engine's hashed name
    label: str  # the engine's plain name, if that is short
    profile: EngineTraits | None  # None for the gate
    sensitivity: Tier  # the most sensitive work that the machine is trusted with
    has_network: bool  # for checks and commands
    marks: bytes  # a Bloom filter of the `Needs` that the worker meets
    machine: MachineProfile


class JobBase(Struct, frozen=True):
    """What all jobs of a run start from."""

    name: str  # of the project's folder
    prefix: str
    tree: str
    bundle: Bundle  # holds that tree
    packages: dict[str, str]  # the versions that the user has installed


class JobProgress(Struct, frozen=True):
    """How far a turn had got when its job ended early."""

    tree: str | None  # None for an agent that only reads
    label: str  # of the copy that held the tree
    begun: dict[str, str]  # each started step's precondition
    results: dict[str, Any]
    boards: dict[str, bytes]  # what was added to the notes

    @property
    def trees(self) -> set[str]:
        tool_records = (each.get("deed", {}) for each in self.results.values() if isinstance(each, dict))
        return set(
            filter(
                None,
                [self.tree, *(tool_record.get(side) for tool_record in tool_records for side in ("before", "tree"))],
            )
        )


class Work(Struct, frozen=True):
    engine: str
    agent: Agent
    task: str
    steering: tuple[str, ...]
    boards: dict[str, bytes]  # the agents' notes so far
    knowledge: KnowledgeSnapshot | None  # for an agent with knowledge tools
    progress: JobProgress | None
    sent: tuple[str, ...] = ()  # the digests of the outward calls that lost jobs for this turn had begun
    link: ConversationLink | None = None  # set if the flow keeps the turn's conversation
    earlier: Turn | None = None  # the turn that `link` follows, with its whole conversation
    sessions: tuple[PackedSession, ...] = ()  # a coding CLI's conversation in that turn, and in `progress`
    images: dict[str, bytes] = {}  # those that the other fields name


class JobOrder(Struct, frozen=True):
    """A job: an agent's turn, a proof, or a turn followed by a proof."""

    run: str
    key: str
    site: JobBase
    options: Options
    base: str  # the tree that the work is compared with
    tree: str | None  # the tree to continue from, or to judge; None for an agent that only reads
    bundle: Bundle | None  # holds those two trees and the progress, if they differ from the base's
    work: Work | None
    checks: tuple[str, ...] | None  # None asks for no proof
    terms: str  # a digest of the proof's inputs
    secrets: dict[str, str]  # the known secrets that occur in this job, which the worker must redact as we would


class AllowanceRequest(Struct, frozen=True):
    """A request for the most that a job's next call can use. Asking releases the rest of the previous allowance."""

    engine: str
    pool: str
    amount: Amount


class Question(Struct, frozen=True):
    key: str
    actor: str
    text: str


class JobReport(Struct, frozen=True):
    job: str
    serial: int  # lets the run ignore a report that arrives out of order
    first: int  # how many events came before these
    events: tuple[News, ...]
    want: AllowanceRequest | None = None
    question: Question | None = None
    is_spent: bool = False  # the job will make no further model call


class ReportReply(Struct, frozen=True):
    """The run's reply to a report. If the reply has no allowance or answer, the job asks again."""

    steering: tuple[str, ...] = ()
    allowance: Amount | None = None
    cap: str = ""  # the cap that kept the allowance below the request
    answer: Answer | None = None
    stop: tuple[str, ...] = ()  # why the job must end


class JobResult(Struct, frozen=True):
    """A job's result. A `stopped` or `declined` job goes to another worker, and a `refused` one to another engine.

    `unfit` means that the worker lacks the project's remote or tools, and gets no more of this run's jobs.
    """

    ending: Literal["done", "stopped", "declined", "unfit", "refused", "paused"]
    reasons: tuple[str, ...] = ()
    turn: Turn | None = None
    judgement: Judgement | None = None
    terms: str = ""
    progress: JobProgress | None = None  # set if the turn did not finish
    bundle: Bundle | None = None  # holds this result's `trees`
    boards: dict[str, bytes] = {}  # what was added to the notes
    report: JobReport | None = None  # the job's final report
    withdrawn: str = ""  # the worker's poller identity, if it has withdrawn its offer
    # The run stores these two in files, and not in its journal.
    session: PackedSession | None = None  # a coding CLI's conversation
    images: dict[str, bytes] = {}  # those that the turn added to a model's conversation

    @property
    def trees(self) -> set[str]:
        turn, judgement = self.turn, self.judgement
        named = (
            [
                turn.tree,
                *(tree for tool_record in turn.tool_records or () for tree in (tool_record.before, tool_record.tree)),
            ]
            if turn
            else []
        )
        named += [each.tree for each in judgement.evidence] if judgement else []
        return set(filter(None, named)) | (self.progress.trees if self.progress else set())
