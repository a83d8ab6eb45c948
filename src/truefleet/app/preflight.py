"""Check a request and pick its engines. Whatever would fail later is refused here, for real runs and dry runs alike."""

from pathlib import Path
from sqlite3 import Connection
from typing import TYPE_CHECKING, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from truefleet.core import images, nesting_limit
from truefleet.core.errors import UsageError
from truefleet.core.options import Options
from truefleet.core.text import printable
from truefleet.dispatch import routing
from truefleet.dispatch.engine_handle import EngineHandle
from truefleet.engines.base import Worker
from truefleet.records.request import ChangeRequest, FuseRequest, PipelineRequest, ProveRequest, RunRequest
from truefleet.workspace.project_identity import Origin

if TYPE_CHECKING:
    from truefleet.app.cluster import Coordinator

R = TypeVar("R", bound=RunRequest)
LONGEST_TASK = 1_000_000  # characters


class Ready(Struct, frozen=True):
    """A request that may start, with the engines that it may use."""

    request: RunRequest
    options: Options
    handles: list[EngineHandle] = []
    engines_by_agent: dict[str, list[EngineHandle]] = {}  # in a pipeline
    skipped: dict[str, str] = {}  # the reason for each unused engine, by name
    cluster: "Coordinator | None" = None
    examiner: EngineHandle | None = None


async def preflight(
    db: Connection, request: RunRequest, options: Options, *, is_new: bool = True, is_dry: bool = False
) -> Ready:
    """Raise `UsageError` unless the request can start. A dry run contacts no engine and no cluster."""
    if is_new:
        request = checked_request(request)
        scoped = options.constitution.scoped("parallel" if isinstance(request, FuseRequest) else "task")
        options = replace(options, constitution=scoped)
    if request.writes and options.rule_set.ring == 3 and not isinstance(request, PipelineRequest):
        raise UsageError(
            f"A clearance of {options.agent_clearance:g} is ring 3, which may only read. Use `ask`, or 0.6 or more."
        )
    cluster = await _join_cluster(request, options, is_new=is_new, is_dry=is_dry)
    if isinstance(request, ProveRequest):
        check_judging(request, options)
        return Ready(request, options)
    if cluster and is_new and not options.engines:
        options = replace(options, engines=cluster.engines(db, request.role, request.task))
    ready = await _select_engines(db, request, options, online=not is_dry)
    ready = replace(ready, examiner=await _select_examiner(db, request, options, online=not is_dry))
    if cluster:
        cluster.require([*ready.handles, *filter(None, [ready.examiner])])
    if request.writes or any(isinstance(handle.engine, Worker) for handle in ready.handles):
        _require_sandbox(options)
    if not options.cluster:
        for name, server in options.mcp_servers.items():
            server.require_usable(name, options.sensitivity)
    _check_paths(request, options)
    _check_web_and_images(request, options, ready.handles)
    if is_new and not isinstance(request, PipelineRequest):  # a resumed run keeps this order
        options = replace(options, engines=tuple(handle.name for handle in ready.handles))
    return replace(ready, options=options, cluster=cluster)


def obstacles(ready: Ready) -> tuple[str, ...]:
    """Return what a real run would need but the dry run skipped: an engine, a key or consent to pay."""
    found = [each for handle in (*ready.handles, *filter(None, [ready.examiner])) for each in handle.obstacles]
    has_engines = ready.handles and all(ready.engines_by_agent.values())
    return tuple(dict.fromkeys(found if has_engines else [routing.NO_ENGINE, *found]))


def check_judging(request: RunRequest, options: Options) -> None:
    """Raise `UsageError` unless the gate can run here, with no engine."""
    _require_sandbox(options)
    _check_paths(request, options)


def checked_request(request: R) -> R:
    """Return a new request as it will be recorded: with a cleaned task, and with its git origin."""
    nesting_limit.check_depth()
    request = with_clean_task(request)
    if request.writes or isinstance(request, ProveRequest):
        return replace(request, origin=Origin.of(request.project))
    return request


def with_clean_task(request: R) -> R:
    task = printable(request.task).replace("\r\n", "\n").replace("\r", "\n").strip()
    if not task and not (isinstance(request, FuseRequest) and request.shape.parts):
        example = f'truefleet {request.command} "fix the failing test"'
        raise UsageError(f"The task is empty. Say what you want, as in `{example}`.")
    if len(task) + len(request.notes) > LONGEST_TASK:
        raise UsageError(f"The task is longer than {LONGEST_TASK:,} characters. Put the bulk in a file of the project.")
    return replace(request, task=task)


async def _select_engines(db: Connection, request: RunRequest, options: Options, *, online: bool) -> Ready:
    if isinstance(request, PipelineRequest):
        from truefleet.app import pipelines

        by_agent = await pipelines.handles(db, request, options, online=online)
        handles = dict.fromkeys(handle for each in by_agent.values() for handle in each)
        return Ready(request, options, list(handles), by_agent)
    plan = await routing.plan(db, options, request.role, request.task, online=online)
    return Ready(request, options, plan.handles, skipped=plan.skipped)


async def _select_examiner(
    db: Connection, request: RunRequest, options: Options, *, online: bool
) -> EngineHandle | None:
    """Return the examiner's engine. The same privacy and cost rules apply as to any engine that the owner names."""
    if options.best_of > 1 and isinstance(request, PipelineRequest):
        raise UsageError("--best-of compares the attempts of single agents, and a pipeline is a team. Add --engine.")
    if not (options.examiner and request.writes and isinstance(request, ChangeRequest | FuseRequest)):
        return None
    plan = await routing.plan(
        db, replace(options, engines=(options.examiner,)), "examiner", request.task, online=online
    )
    return plan.handles[0]


async def _join_cluster(request: RunRequest, options: Options, *, is_new: bool, is_dry: bool) -> "Coordinator | None":
    if not (options.cluster or options.remote):
        return None
    if not (options.cluster and options.remote):
        raise UsageError("--cluster HOST:PORT and --remote URL go together. Give both, or neither.")
    if not request.can_use_cluster:
        raise UsageError(f"`{request.command}` cannot use a cluster. Leave out --cluster and --remote.")
    from truefleet.app.cluster import join

    return None if is_dry else await join(request, options, is_new=is_new)


def _check_web_and_images(request: RunRequest, options: Options, handles: list[EngineHandle]) -> None:
    """Refuse --web or images that are malformed, or that the run's sensitivity does not allow."""
    if options.web and options.sensitivity == "local":
        raise UsageError("--web lets text leave this machine, which sensitivity local forbids. Leave one of them out.")
    if bad := [host for host in options.web if "/" in host or ":" in host]:
        raise UsageError(f"--web takes a host, such as docs.python.org or '*.python.org', not {bad[0]}.")
    external = [each.name for each in handles if each.is_external]
    if external and options.sensitivity != "low" and images.marked_in(request.task):
        remedy = "Use another engine, or --sensitivity low if the image is public"
        raise UsageError(f"{external[0]} is external, and an image cannot be scrubbed. {remedy}.")


def _require_sandbox(options: Options) -> None:
    from truefleet.workspace.sandbox import choose

    choose(options.sandbox)


def _check_paths(request: RunRequest, options: Options) -> None:
    if options.otlp_endpoint:
        _require_tracing(options.otlp_endpoint)
    if options.holdout:
        _check_holdout(Path(options.holdout), request.project.root)


def _require_tracing(endpoint: str) -> None:
    from truefleet.engines.http import host_of

    if not host_of(endpoint):
        raise UsageError("The address for traces must be a URL, such as http://localhost:4318.")
    try:
        import truefleet.records.tracing  # noqa: F401
    except ImportError:
        remedy = "Add it with `truefleet setup --install-deps otel`, or name no endpoint"
        raise UsageError(f"Traces need the extra `otel`. {remedy}.") from None


def _check_holdout(holdout: Path, root: Path) -> None:
    if not holdout.is_dir() or not any(holdout.iterdir()):
        raise UsageError(f"--holdout: {holdout} is not a folder, or is empty.")
    if holdout.is_relative_to(root) or root.is_relative_to(holdout):
        raise UsageError(f"The holdout {holdout} overlaps the project, where an agent could read it. Move it out.")
