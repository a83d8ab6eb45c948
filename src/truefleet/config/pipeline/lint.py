"""Check a pipeline before it runs, for gates that can never pass and keys that have no effect."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from truefleet.config.pipeline import SUFFIXES, permissions, references
from truefleet.config.pipeline.load import Loaded, load, parts, validators_of
from truefleet.core import registry
from truefleet.core.errors import UsageError
from truefleet.core.options import Options
from truefleet.core.pipeline import ModelKeys, Orchestration
from truefleet.core.pipeline.agents import Member
from truefleet.core.pipeline.evidence import PROOF
from truefleet.core.pipeline.io_settings import LogKeys
from truefleet.core.pipeline.routing import Guarded
from truefleet.engines.resolve import pool_of
from truefleet.flows.pipeline.graph import END, Graph
from truefleet.flows.pipeline.member_permissions import may_edit, plugins_of, tool_kinds_of

if TYPE_CHECKING:
    from truefleet.flows.pipeline.evidence import Evidence

SCHEMA_VERSIONS = ("", "2026-05")
WRITE_TOOLS, SHELL_TOOLS = {"write_file", "patch_file", "shell_run", "mcp"}, {"shell_run", "shell_run_script"}
DOCUMENT_TOOLS = {
    f"write_file_{name}" for name in ("brief", "brief_review", "preflight", "conventions", "discovery_brief")
}
# For a check to pass, the agent that hands off (or for some, any agent before it) needs one of these tools.
OWN_NEEDS = {"RequireWriteFile": WRITE_TOOLS | DOCUMENT_TOOLS, "RequireShellPass": SHELL_TOOLS}
TEAM_NEEDS = {
    "RequireBrief": WRITE_TOOLS | {"write_file_brief"},
    **dict.fromkeys((PROOF, "RequireAllFilesWritten", "FilesWritten", "ChecklistComplete"), WRITE_TOOLS),
    **dict.fromkeys(
        ("TestReportValid", "TestReport", "CommandSucceeded", "RequireAcceptanceCriteriaPassed"), SHELL_TOOLS
    ),
}
NEED_COMMANDS = {"RequireRelatedTestsPass", "RequireShellPass", *(k for k, v in TEAM_NEEDS.items() if v is SHELL_TOOLS)}


class Review(Struct, frozen=True):
    name: str
    agents: dict[str, tuple[str, ...]]  # each agent's engines; empty means that routing chooses
    errors: tuple[str, ...]  # problems that prevent the pipeline from running
    warnings: tuple[str, ...]  # the pipeline can run, but probably not as intended
    notices: tuple[str, ...]  # keys that have less effect here than their names suggest
    diagram: str


def review(loaded: Loaded, options: Options) -> Review:
    """Review a pipeline. Raise `UsageError` if its file is too inconsistent to be reviewed."""
    references.check(loaded.spec, options.mcp_servers)
    spec, _, _ = permissions.resolve_models(loaded, options)
    graph = Graph(spec)
    engines = {each.name: each.model.engine if each.model and options.pins else () for each in spec.agents}
    errors = [
        *_gates_nobody_can_pass(graph, engines),
        *(each for m in spec.agents for each in unenforceable(m, engines[m.name])),
    ]
    notices = [*loaded.notices, *_notices(spec, engines)]
    errors, warnings, notices = ([*dict.fromkeys(each)] for each in (errors, _reachability_warnings(graph), notices))
    return Review(spec.name, engines, tuple(errors), tuple(warnings), tuple(notices), graph.mermaid())


def acts_alone(engine: str) -> bool:
    kind = pool_of(engine.partition(":")[0])
    return kind in registry.BUILT_IN["engines"] and bool(registry.load("engines", kind).acts_alone)


def unenforceable(member: Member, engines: tuple[str, ...]) -> Iterator[str]:
    """Yield errors for limits that cannot be enforced. If an engine has its own tools, only edits can be limited."""
    limits = [f"Capabilities of {name}" for name in member.capabilities or () if name != "filesystem"]
    limits += ["MaxToolCallsPerTurn"] * bool(member.max_tool_calls_per_turn)
    if limits and (worker := next(filter(acts_alone, engines), None)):
        remedy = "Remove it, or use a model API"
        yield f"{member.at}: {worker} runs its own tools, so {member.name}'s {limits[0]} cannot be enforced. {remedy}."


def _gates_nobody_can_pass(graph: Graph, engines: dict[str, tuple[str, ...]]) -> Iterator[str]:
    spec = graph.spec
    tools_by_agent = {}
    for member in spec.agents:
        has_all_tools = member.plugins is None and (
            not engines[member.name] or any(map(acts_alone, engines[member.name]))
        )
        is_worker = any(map(acts_alone, engines[member.name])) and member.function_choice != "none"
        tools_by_agent[member.name] = (
            WRITE_TOOLS | SHELL_TOOLS if (has_all_tools and may_edit(member)) or is_worker else tool_kinds_of(member)
        )
    contracts = {each.name: [required.type for required in each.requires] for each in spec.contracts}
    guards = {id(edge.guard): edge.guard for edge in graph.edges}.values()  # one route can lead from several agents
    gates = [
        (e.at, [edge.source for edge in graph.edges if edge.guard is e], e.validators, e.contracts) for e in guards
    ]
    gates += [(spec.selection.at, [each.id], each.validators, ()) for each in graph.nodes.values()]
    for ending in spec.termination.flat():
        ending_nodes = [each.id for each in graph.nodes.values() if each.agent in (ending.agent_names or [each.agent])]
        gates.append((ending.at, ending_nodes, ending.validators, ()))
    for at, sources, validators, contract_names in gates:
        own = {graph.nodes[each].agent for each in sources if each in graph.nodes}
        before = {each.agent for each in graph.nodes.values() if set(sources) & set(graph.reachable(each.id))}
        for check in (*validators, *(kind for name in contract_names for kind in contracts[name])):
            agents, needs = (own, OWN_NEEDS[check]) if check in OWN_NEEDS else (before, TEAM_NEEDS.get(check))
            if needs and not any(tools_by_agent[agent] & needs for agent in agents):
                plugin = "Shell" if needs is SHELL_TOOLS else "FileSystem"
                remedy = f"Give {' or '.join(sorted(agents)) or 'an agent'} the plugin {plugin}"
                yield f"{at}: {check} can never pass, as no agent before it has a tool for that. {remedy}."
            if check in NEED_COMMANDS and not spec.security.allow_shell_execution:
                yield f"{at}: {check} can never pass, as AllowShellExecution is false."
            if check == "RequireRelatedTestsPass" and not spec.test_selector:
                yield f"{at}: {check} can never pass without a TestSelector. Add one."
    for name, node in graph.nodes.items():
        if not (node.is_terminal or graph.edges_from(name) or graph.endings_for(node.agent)):
            yield f"{spec.selection.at}: {name} has no outgoing edge, and cannot end the run. Give it a route."
    for log in parts(spec, LogKeys):
        if log.path and not log.path.endswith((".json", ".jsonl")):
            yield f"{log.at}: the Path of a log must end in .json or .jsonl."


def _reachability_warnings(graph: Graph) -> Iterator[str]:
    spec, reached = graph.spec, graph.reachable(graph.entry)
    used_agents = {node.agent for name, node in graph.nodes.items() if name in reached}
    used_agents |= {
        spec.verifier.agent_name if spec.verifier else "",
        *(each.recovery_agent for each in parts(spec, Guarded)),
    }
    for member in spec.agents:
        if member.name not in used_agents:
            yield f"{member.at}: the agent {member.name} is unreachable: no route leads to it."
    for name, node in graph.nodes.items():
        if name not in reached and node.agent in used_agents:
            yield f"{spec.selection.at}: {name} is unreachable: no edge leads to it."
    if not any(source in reached and target == END for source, target, _ in graph.drawn_edges()):
        remedy = "Add a Termination of the Type regex, or a terminal node"
        yield f"{spec.selection.at or spec.at}: the run has no end but MaxIterations, which is a failure. {remedy}."


def _notices(spec: Orchestration, engines: dict[str, tuple[str, ...]]) -> Iterator[str]:
    if spec.schema_version not in SCHEMA_VERSIONS:
        yield f"{spec.at}: SchemaVersion {spec.schema_version} is unknown, and is read as {SCHEMA_VERSIONS[-1]}."
    if spec.checkpoint:
        yield f"{spec.checkpoint.at}: Checkpoint is not used. Every step is in the journal, and any run can be resumed."
    if spec.saga.enabled != any(each.undo or each.undo_instructions for each in spec.agents):
        yield f"{spec.saga.at or spec.at}: nothing is undone unless Saga is Enabled and an agent has an Undo."
    if spec.test_selector and "RequireRelatedTestsPass" not in validators_of(spec):
        yield f"{spec.test_selector.at}: the TestSelector is used only by the validator RequireRelatedTestsPass."
    if (verifier := spec.verifier) and not (verifier.every_n_turns or verifier.trigger_on_suspicious_transition):
        yield f"{verifier.at}: the Verifier never audits without EveryNTurns or TriggerOnSuspiciousTransition."
    if spec.compaction and spec.compaction.model and spec.compaction.mode != "lossy":
        yield f"{spec.compaction.at}: the Model of Compaction is used only in the Mode lossy."
    for contract in spec.contracts:
        if not any(contract.name in guard.contracts for guard in parts(spec, Guarded)):
            yield f"{contract.at}: the contract {contract.name} has no effect, as no route names it."
    for ending in spec.termination.flat():
        if ending.required_command_pattern and "RequireShellPass" not in validators_of(spec):
            yield f"{ending.at}: RequiredCommandPattern is read only by RequireShellPass, which no gate has."
    for guard in parts(spec, Guarded):
        if guard.required_command_pattern and "RequireShellPass" not in guard.validators:
            yield f"{guard.at}: RequiredCommandPattern is read only by RequireShellPass, which this route lacks."
        if guard.review_artifact_path and not guard.max_revisits:
            yield f"{guard.at}: ReviewArtifactPath is shown only when MaxRevisits is passed."
    for member in spec.agents:
        model, own = member.model or ModelKeys(), engines[member.name]
        if member.context is not None and member.context_window:
            yield f"{member.at}: ContextWindow does nothing for {member.name}, whose Context replaces its history."
        if (member.sub_agent_model or member.sub_agent_plugins) and not tool_kinds_of(member) & {"sub_agent_explore"}:
            yield f"{member.at}: SubAgentModel and SubAgentPlugins do nothing without the plugin SubAgent."
        if remote := re.search(r"\bgit_(push|pull)\b", member.instructions):
            yield f"{member.at}: there is no {remote[0]}, as an agent's copy has no remote. Push the run's branch."
        if "http" in plugins_of(member) and not (spec.security.http_allowed_hosts or spec.api_profiles):
            yield f"{member.at}: Http reaches only HttpAllowedHosts, ApiProfiles and your governance file's hosts."
        if (worker := next(filter(acts_alone, own), None)) and (
            member.plugins or model.max_tokens or model.temperature is not None
        ):
            yield f"{member.at}: {worker} has its own tools and limits. Plugins only say whether its edits are kept."
        if model.temperature is not None and any(each.startswith("anthropic") for each in own):
            yield f"{model.at}: Anthropic's API takes no Temperature, so none is sent."
        if model.reasoning_effort and any(each.startswith("ollama") or acts_alone(each) for each in own):
            yield f"{model.at}: ReasoningEffort is not sent to {own[0]}."


async def designed(evidence: Evidence) -> str:
    """Validate the pipeline file that a team has written."""
    texts = {path: evidence.text(path) or "" for path in evidence.changed() if path.endswith(SUFFIXES)}
    pipelines = {path: text for path, text in texts.items() if "orchestration" in text.lower()}
    problems = [problem for path, text in pipelines.items() for problem in flaws(Path(path), text)]
    return " ".join(problems) if pipelines else "No pipeline file was written. Write one."


def flaws(path: Path, text: str, options: Options | None = None) -> list[str]:
    """Return the problems of a pipeline that a model wrote. It may not refer to any other file."""
    try:
        found = review(load(path, text.encode()), options or Options())
    except UsageError as error:
        return [str(error)]
    return [*found.errors, *found.warnings]
