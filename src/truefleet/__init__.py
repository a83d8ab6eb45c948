"""Run the AI agents you already have as one fleet, and count nothing as done until it is proven."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from truefleet.core.version import VERSION

if TYPE_CHECKING:
    from truefleet.app.api import ask as ask
    from truefleet.app.api import chat as chat
    from truefleet.app.api import prove as prove
    from truefleet.app.api import resume as resume
    from truefleet.app.context_store import add_context as add_context
    from truefleet.app.context_store import context as context
    from truefleet.app.context_store import remove_context as remove_context
    from truefleet.app.demo import demo as demo
    from truefleet.app.dry_run import route as route
    from truefleet.app.fuse import fuse as fuse
    from truefleet.app.fuse import personas as personas
    from truefleet.app.kill import kill as kill
    from truefleet.app.knowledge_api import arch_check as arch_check
    from truefleet.app.knowledge_api import briefing as briefing
    from truefleet.app.knowledge_api import knowledge_gc as knowledge_gc
    from truefleet.app.knowledge_api import knowledge_of as knowledge_of
    from truefleet.app.knowledge_api import link_run as link_run
    from truefleet.app.pipeline_init import design as design
    from truefleet.app.pipeline_init import init as init
    from truefleet.app.pipeline_init import templates as templates
    from truefleet.app.pipelines import validate as validate
    from truefleet.app.reply import reply as reply
    from truefleet.app.reprove import reprove as reprove
    from truefleet.app.secrets_to_scrub import redactor as redactor
    from truefleet.app.verify_commit import verify_commit as verify_commit
    from truefleet.backlog.enqueue_tasks import enqueue as enqueue
    from truefleet.backlog.land import land as land
    from truefleet.backlog.pull_request import pr as pr
    from truefleet.backlog.queue_worker import work_queue as work_queue
    from truefleet.backlog.start_run import run as run
    from truefleet.config.pipeline.schema import schema as schema
    from truefleet.core.errors import ConflictError as ConflictError
    from truefleet.core.errors import TruefleetError as TruefleetError
    from truefleet.core.errors import UsageError as UsageError
    from truefleet.core.result import Result as Result
    from truefleet.install.doctor import doctor as doctor
    from truefleet.install.effective_settings import settings_in_force as settings_in_force
    from truefleet.install.plugins import plugins as plugins
    from truefleet.install.providers import providers as providers
    from truefleet.install.providers import spend as spend
    from truefleet.journal.approval_files import Answer as Answer
    from truefleet.ops.backup import backup as backup
    from truefleet.ops.backup import backups as backups
    from truefleet.ops.backup import restore as restore
    from truefleet.ops.control import kill_agent as kill_agent
    from truefleet.ops.control import steer as steer
    from truefleet.ops.control import watch_agent as watch_agent
    from truefleet.ops.detached_task import start_task as start_task
    from truefleet.ops.fleet_audit import audit_fleet as audit_fleet
    from truefleet.ops.fleet_setup import init_fleet as init_fleet
    from truefleet.ops.gateway_skills import skills as skills
    from truefleet.ops.monitor import agents as agents
    from truefleet.ops.monitor import ci as ci
    from truefleet.ops.monitor import health as health
    from truefleet.ops.monitor import runtimes as runtimes
    from truefleet.ops.monitor import sitrep as sitrep
    from truefleet.ops.parallel import parallel as parallel
    from truefleet.ops.policy import add_rule as add_rule
    from truefleet.ops.policy import policy as policy
    from truefleet.ops.policy import remove_rule as remove_rule
    from truefleet.ops.policy import set_policy as set_policy
    from truefleet.ops.runtimes import adapters as adapters
    from truefleet.ops.runtimes import add_runtime as add_runtime
    from truefleet.ops.runtimes import remove_runtime as remove_runtime
    from truefleet.ops.scores import log as log
    from truefleet.ops.scores import score as score
    from truefleet.ops.scores import trust as trust
    from truefleet.ops.tasks import task as task
    from truefleet.records.apply import apply as apply
    from truefleet.records.apply import undo as undo
    from truefleet.records.audit import audit as audit
    from truefleet.records.history import diff as diff
    from truefleet.records.history import runs as runs
    from truefleet.records.history import show as show
    from truefleet.records.history import watch as watch
    from truefleet.records.inbox import inbox as inbox
    from truefleet.records.inbox import queue as queue
    from truefleet.records.pipeline_logs import export as export
    from truefleet.records.prune import delete as delete
    from truefleet.records.prune import prune as prune
    from truefleet.records.questions import approve as approve
    from truefleet.records.receipt import receipt as receipt
    from truefleet.records.run_view import run_view as run_view
    from truefleet.records.transcripts import write_snapshot as write_snapshot
    from truefleet.records.transcripts import write_transcript as write_transcript
    from truefleet.records.verify import verify as verify
    from truefleet.records.verify import verify_all as verify_all

__version__ = VERSION

# The imports above are the list of the public API. Each is made on first use, so a command pays only for what it needs.
if not TYPE_CHECKING:
    _LINES = map(str.split, __spec__.loader.get_data(__file__).decode().splitlines())
    _MODULES = {words[5]: words[1] for words in _LINES if words[::2] == ["from", "import", "as"]}
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_MODULES[name]), name)
