"""Work out what each member of a pipeline may do."""

from msgspec.structs import replace

from truefleet.core import registry
from truefleet.core.chat import Tuning
from truefleet.core.governance import WRITES, ring_of
from truefleet.core.options import DEFAULT_CLEARANCE, Options
from truefleet.core.pipeline import ModelKeys, Orchestration
from truefleet.core.pipeline.agents import Member
from truefleet.core.pipeline_agent import AgentConfig, HttpProfile
from truefleet.tools.plugins import granted, tags_of, tools_of

DEFAULT_PLUGINS = ("filesystem", "search", "shell", "git", "handoff")
COMPACTOR = "(compactor)"
CHARS_IN_A_TOKEN = 4


def clearance_of(member: Member, options: Options) -> float:
    """Return a member's clearance. If the user lowers the run's clearance, it caps every member's."""
    if member.trust_score is None:
        return options.agent_clearance
    is_lowered = options.agent_clearance < DEFAULT_CLEARANCE
    return min(member.trust_score, options.agent_clearance) if is_lowered else member.trust_score


def plugins_of(member: Member) -> dict[str, tuple[str, ...]]:
    """Return a member's plugins. As in fuseraft, a remote agent or one that names a model has none by default."""
    usual = () if member.remote_agent or (member.model and member.model.model_id) else DEFAULT_PLUGINS
    names = () if member.function_choice == "none" else usual if member.plugins is None else member.plugins
    return {name: (member.capabilities or {}).get(name, ()) for name in names}


def _is_in_ring_3(member: Member) -> bool:
    return member.trust_score is not None and ring_of(member.trust_score) == 3


def tool_kinds_of(member: Member) -> set[str]:
    """Return the names and kinds of a member's built-in tools. An MCP server counts as `mcp`."""
    kinds, is_reader = set(), _is_in_ring_3(member)
    for name, allowed in plugins_of(member).items():
        tools = granted(tools_of(name), allowed) if name in registry.BUILT_IN["tools"] else ()
        kinds |= {
            tag
            for tool in tools
            if not is_reader or tool.effect == "read" or tool.is_for_readers
            for tag in tags_of(tool)
        }
        kinds |= {"mcp"} if name not in registry.BUILT_IN["tools"] and not is_reader else set()
    return kinds


def may_edit(member: Member) -> bool:
    """Return whether a member's changes to the project are kept. This also applies to a coding CLI."""
    if member.function_choice == "none" or _is_in_ring_3(member):
        return False
    kinds = tool_kinds_of(member)
    if member.plugins is None and not member.capabilities:
        return True
    is_reader = "filesystem" in (member.capabilities or {})
    others = {"shell_run", "shell_run_script", "mcp", "decision_create"}
    return bool(kinds & set(WRITES) or (kinds & others and not is_reader))


def is_writer(member: Member) -> bool:
    """Return whether a member's job is to change the project. MCP tools do not count: they may do anything."""
    return may_edit(member) and bool(tool_kinds_of(member) & {*WRITES, "shell_run", "shell_run_script"})


def tuned(config: AgentConfig, model: ModelKeys | None) -> AgentConfig:
    model = model or ModelKeys()
    tuning = replace(config.tuning, temperature=model.temperature, effort=model.reasoning_effort)
    return replace(config, tuning=tuning, max_tokens=model.max_tokens)


def config_of(member: Member, spec: Orchestration, options: Options) -> AgentConfig:
    budget, helper = spec.context_budget, member.sub_agent_model
    plugins = plugins_of(member)
    config = AgentConfig(
        plugins=plugins | dict.fromkeys(options.tools if plugins else (), ()),
        clearance=clearance_of(member, options),
        tuning=Tuning(must_call=member.function_choice == "required"),
        max_calls=member.max_tool_calls_per_turn or 0,
        kept_results=member.max_in_turn_tool_pairs or budget.in_turn_tool_window,
        kept_tokens=member.max_in_turn_context_tokens or (member.model.max_context_tokens if member.model else 0),
        result_chars=budget.max_tool_result_tokens * CHARS_IN_A_TOKEN,
        read_chars=spec.security.read_file_size_limit,
        profiles={
            name: HttpProfile(e.base_url, e.default_headers, e.timeout_seconds) for name, e in spec.api_profiles.items()
        },
        helper_engine=helper.engine[0] if helper and helper.engine and options.pins else "",
        helper_plugins=dict.fromkeys(member.sub_agent_plugins, ()) if member.sub_agent_plugins else None,
    )
    return tuned(config, member.model)
