"""One table of extensions, built-in or from entry points, each imported on first use."""

from importlib import import_module
from typing import Any

from truefleet.core.errors import UsageError

ACP_AGENTS = {
    "copilot": "truefleet.engines.acp.engine:Copilot",
    "cursor": "truefleet.engines.acp.engine:Cursor",
    "goose": "truefleet.engines.acp.engine:Goose",
    "cline": "truefleet.engines.acp.engine:Cline",
    "qwen-code": "truefleet.engines.acp.engine:QwenCode",
}
BUILT_IN = {
    "probes": {
        "openclaw": "truefleet.ops.adapters:OpenClaw",
        "http": "truefleet.ops.adapters:Http",
        "docker": "truefleet.ops.adapters:Docker",
        "process": "truefleet.ops.adapters:Process",
    },
    "engines": {
        "codex": "truefleet.engines.codex:Codex",
        "claude": "truefleet.engines.claude:Claude",
        "grok": "truefleet.engines.grok:Grok",
        "gemini": "truefleet.engines.gemini:Gemini",
        "opencode": "truefleet.engines.opencode:OpenCode",
        "cmd": "truefleet.engines.command:ShellCommand",
        "acp": "truefleet.engines.acp.engine:AcpAgent",
        **ACP_AGENTS,
        "openai": "truefleet.engines.openai:OpenAI",
        "anthropic": "truefleet.engines.anthropic:Anthropic",
        "xai": "truefleet.engines.openai_compatible:XAI",
        "azure": "truefleet.engines.openai_compatible:Azure",
        "google": "truefleet.engines.openai_compatible:Google",
        "bedrock": "truefleet.engines.bedrock:Bedrock",
        "vertex": "truefleet.engines.vertex:Vertex",
        "ollama": "truefleet.engines.ollama:Ollama",
        "openrouter": "truefleet.engines.openrouter:OpenRouter",
        "viapi": "truefleet.engines.openai_compatible:Viapi",
        "litellm": "truefleet.engines.openai_compatible:LiteLLM",
        "local": "truefleet.engines.local.engine:Local",
        "a2a": "truefleet.engines.a2a:RemoteAgent",
        "gateway": "truefleet.engines.gateway:Gateway",
    },
    # Each is a pipeline validator: it takes the evidence, and returns what is missing.
    "checks": {
        "RequireBrief": "truefleet.flows.pipeline.validators:brief",
        "RequireWriteFile": "truefleet.flows.pipeline.validators:write_file",
        "RequireAllFilesWritten": "truefleet.flows.pipeline.validators:files_written",
        "RequireShellPass": "truefleet.flows.pipeline.validators:shell_pass",
        "RequireRelatedTestsPass": "truefleet.flows.pipeline.validators:related_tests",
        "RequireArchitecture": "truefleet.flows.pipeline.validators:architecture",
        "RequireAcceptanceCriteriaPassed": "truefleet.flows.pipeline.validators:criteria_passed",
        "RequireValidPipeline": "truefleet.config.pipeline.lint:designed",
        "TestReportValid": "truefleet.flows.pipeline.report_validators:test_report",
        "RequireReviewJudgement": "truefleet.flows.pipeline.report_validators:review",
    },
    # Each is a set of tools: a sequence of `Tool` classes.
    "tools": {
        "filesystem": "truefleet.tools.filesystem_plugin:FILESYSTEM",
        "search": "truefleet.tools.search_plugin:SEARCH",
        "shell": "truefleet.tools.shell_plugin:SHELL",
        "codeexecution": "truefleet.tools.code_execution_plugin:CODE",
        "git": "truefleet.tools.git:GIT",
        "http": "truefleet.tools.web:HTTP",
        "json": "truefleet.tools.json_plugin:JSON",
        "document": "truefleet.tools.documents:DOCUMENT",
        "probe": "truefleet.tools.probe:PROBE",
        "handoff": "truefleet.tools.team:HAND_OFF",
        "changes": "truefleet.tools.team:CHANGES",
        "subagent": "truefleet.tools.team:SUB_AGENT",
        "brief": "truefleet.tools.team:BRIEF",
        "briefreview": "truefleet.tools.team:BRIEF_REVIEW",
        "preflight": "truefleet.tools.team:PREFLIGHT",
        "conventions": "truefleet.tools.team:CONVENTIONS",
        "discoverybrief": "truefleet.tools.team:DISCOVERY_BRIEF",
        "scratchpad": "truefleet.tools.notes:SCRATCHPAD",
        "chatroom": "truefleet.tools.notes:CHATROOM",
        "sessioncontext": "truefleet.tools.notes:SESSION_CONTEXT",
        "investigation": "truefleet.tools.notes:INVESTIGATION",
        "decision": "truefleet.tools.knowledge:DECISION",
        "objective": "truefleet.tools.knowledge:OBJECTIVE",
        "graph": "truefleet.tools.knowledge:GRAPH",
        "skills": "truefleet.tools.knowledge:SKILLS",
    },
}


def installed(kind: str) -> dict[str, str]:
    from importlib.metadata import entry_points

    return BUILT_IN[kind] | {point.name: point.value for point in entry_points(group=f"truefleet.{kind}")}


def cluster(side: str) -> Any:
    """Import the `coordinator` or the `worker` lazily: their package is in a higher layer and needs an extra."""
    try:
        module = import_module(f"truefleet.cluster.{side}")
    except ModuleNotFoundError as error:
        if not (error.name or "").startswith("temporalio"):
            raise
        raise UsageError("A cluster needs an extra. Add it with `truefleet setup --install-deps cluster`.") from None
    return module.serve if side == "worker" else module.Coordinator


def load(kind: str, name: str) -> Any:
    """Import the extension `name`. Other packages add theirs to the entry point group `truefleet.KIND`."""
    known = BUILT_IN[kind] if name in BUILT_IN[kind] else installed(kind)
    if name not in known:
        raise UsageError(f"{name!r} is not one of the known {kind}. Use one of: {', '.join(known)}.")
    module, _, attribute = known[name].partition(":")
    return getattr(import_module(module), attribute)
