"""Resolve an engine's name to the engine."""

import re
from collections.abc import Mapping

from truefleet.core import registry
from truefleet.core.mcp_config import require_recalled
from truefleet.core.options import EngineOptions
from truefleet.engines.base import Engine

ALIASES = {"jimmy": "litellm"}
_MAY_BE_ENDPOINTS = (*registry.ACP_AGENTS, "google", "bedrock", "vertex")  # with a `url`, such a name is the user's own
# Open models such as gpt-oss or qwen3:8b are left out: many providers serve them, and a guess could cost privacy.
MODEL_IDS = {
    "openai": r"(ft:)?(gpt-(?!oss)|chatgpt-|o\d+(-|$))",
    "anthropic": r"claude-((opus|sonnet|haiku)-|\d|\w+-\d)",
    "xai": r"grok-(\d|code-)",
    "gemini": r"gemini-(\d|flash|pro)",
    "openrouter": r"\w[\w-]*/[\w.-]+(?<!\.gguf)(:|$)",
}


def make(name: str, options: Mapping[str, EngineOptions]) -> tuple[str, Engine]:
    """Return the pool's name and the engine for `KIND[:ARGUMENT]`, a user's endpoint or a bare model id."""
    kind, _, argument = name.partition(":")
    pool = pool_of(kind)
    if pool == "a2a":  # the user's settings for an agent, and its token, apply only to that URL
        agents = {own.url.rstrip("/"): pool_of(key) for key, own in options.items() if own.url and own.format == "a2a"}
        pool = agents.get(argument.rstrip("/"), pool)
    if pool == "acp" and argument in registry.ACP_AGENTS:
        pool, argument = argument, ""
    own = options_of(pool, options)
    require_recalled(f"the engine {kind}", [("--engine", name), ("url", own.url or ""), ("command", own.command or "")])
    if pool in registry.BUILT_IN["engines"] and not (own.url and pool in _MAY_BE_ENDPOINTS):
        maker = registry.load("engines", pool)
    elif own.url:
        maker = _endpoint(own)
    elif provider := _provider_of(name):
        return make(f"{provider}:{name}", options)
    else:
        maker = registry.load("engines", kind)
    return pool, maker(argument or next(iter(own.models), ""), own)


def pool_of(kind: str) -> str:
    return ALIASES.get(kind.lower(), kind.lower())


def options_of(pool: str, options: Mapping[str, EngineOptions]) -> EngineOptions:
    return {pool_of(name): own for name, own in options.items()}.get(pool, EngineOptions())


def pool_for(name: str, options: Mapping[str, EngineOptions]) -> str:
    """Return the name of an engine's pool, even if the engine cannot be created."""
    pool = pool_of(name.partition(":")[0])
    if pool == "acp" and (agent := name.partition(":")[2]) in registry.ACP_AGENTS:
        return agent
    is_named = pool in registry.BUILT_IN["engines"] or options_of(pool, options).url
    return pool if is_named else _provider_of(name) or pool


def _provider_of(model: str) -> str | None:
    return next((each for each, ids in MODEL_IDS.items() if re.match(ids, model)), None)


def _endpoint(options: EngineOptions) -> type[Engine]:
    if options.format == "a2a":
        from truefleet.engines.a2a import RemoteAgent

        return RemoteAgent
    if options.format == "anthropic":
        from truefleet.engines.anthropic import MessagesEndpoint

        return MessagesEndpoint
    from truefleet.engines.openai import ChatEndpoint

    return ChatEndpoint
