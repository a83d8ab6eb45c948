"""Build a job's options. The run sets what it wants and allows, and the worker's own limits apply on top."""

from collections.abc import Iterable

from msgspec.structs import replace

from truefleet.agent.roles import Agent
from truefleet.cluster.job_requirements import Needs
from truefleet.core.errors import UsageError
from truefleet.core.governance import Governance
from truefleet.core.mcp_config import McpServer
from truefleet.core.options import EngineOptions, Options
from truefleet.core.pipeline_agent import AgentConfig
from truefleet.engines.resolve import pool_of

NO_CAP = 1e9  # dollars


def portable_options(options: Options, needs: Needs) -> Options:
    """Return the options to send with a job, without local endpoints, commands and paths, or unused features."""
    pools = {
        pool_of(pool): EngineOptions(
            privacy="external" if own.privacy == "external" else None,
            monthly_usd=own.monthly_usd,
            monthly_tokens=own.monthly_tokens,
        )
        for pool, own in options.engine_options.items()
    }
    servers = {name: McpServer(command=name) for name in needs.servers}
    private: dict[str, object] = {
        "cluster": None,
        "remote": None,
        "holdout": None,
        "otlp_endpoint": None,
        "engines": (),
        "fleet": (),
    }
    rule_lists = {"governance": options.governance, "project_governance": options.project_governance}
    private |= {name: replace(rule_list, hosts=()) for name, rule_list in rule_lists.items() if not needs.hosts}
    private |= {} if needs.hosts else {"web": ()}
    return replace(options, engine_options=pools, mcp_servers=servers, **private)


def on_this_worker(asked: Options, own: Options) -> Options:
    """Combine a job's options with the worker's limits. Raise `UsageError` if the job needs more than they allow."""
    _require(Needs(tuple(asked.mcp_servers), asked.rule_set.hosts), met_by(own))
    servers = {name: own.mcp_servers[name] for name in asked.mcp_servers}
    for name, server in servers.items():
        server.require_usable(name, asked.sensitivity)
    pools = {pool_of(pool): each for pool, each in own.engine_options.items()}
    has_own_cap = any(each.monthly_usd is not None for each in pools.values()) or own.budget is not None
    for pool, theirs in asked.engine_options.items():
        ours = pools.get(pool, EngineOptions())
        # The run enforces its own monthly caps through allowances. The engine only needs to know that there is one.
        is_capped = ours.monthly_usd is None and theirs.monthly_usd is not None
        privacy = "external" if theirs.privacy == "external" else ours.privacy
        pools[pool] = replace(ours, privacy=privacy, monthly_usd=NO_CAP if is_capped else ours.monthly_usd)
    is_private = asked.governance.private_hosts and own.governance.private_hosts
    return replace(
        asked,
        engine_options=pools,
        prices=own.prices if has_own_cap else asked.prices | own.prices,
        mcp_servers=servers,
        sandbox=own.sandbox,
        share=own.share,
        env=tuple(name for name in asked.env if name in own.env),
        service=tuple(port for port in asked.service if port in own.service),
        hosts=own.hosts,
        max_memory_gb=own.max_memory_gb,
        max_processes=own.max_processes,
        max_disk_gb=own.max_disk_gb,
        allow_network=asked.allow_network and own.allow_network,
        disabled=(*asked.disabled, *own.disabled),
        wait_for_quota=False,
        budget=_lowest(asked.budget, own.budget),
        max_tokens=_lowest(asked.max_tokens, own.max_tokens),
        max_steps=_lowest(asked.turn_steps, own.max_steps),
        timeout=_lowest(asked.turn_seconds, own.timeout),
        check_timeout=_lowest(asked.check_seconds, own.check_timeout or own.timeout),
        clearance=_lowest(asked.agent_clearance, own.clearance),
        hitl=asked.hitl or own.hitl,
        governance=replace(asked.governance, private_hosts=is_private),
        worker_governance=Governance(own.governance.rules, own.governance.writable),
    )


def agent_on_this_worker(agent: Agent, own: Options, served: Iterable[str]) -> Agent:
    if not (config := agent.config):
        return agent
    _require(Needs(engines=(config.helper_engine,) * bool(config.helper_engine)), met_by(own, served))
    require_no_variables(config)
    return (
        agent
        if config.clearance is None
        else replace(agent, config=replace(config, clearance=_lowest(config.clearance, own.clearance)))
    )


def met_by(own: Options, served: Iterable[str] = ()) -> Needs:
    return Needs(tuple(own.mcp_servers), own.governance.hosts, tuple(served))


def _require(needs: Needs, met: Needs) -> None:
    if unmet := set(needs.described()) - set(met.described()):
        raise UsageError(f"Workers for this job must have {min(unmet)}.")


def require_no_variables(config: AgentConfig) -> None:
    for name, profile in config.profiles.items():
        if any("${" in text for text in (profile.base_url, *profile.headers.values())):
            raise UsageError(
                f"The API profile {name} names a variable, which would be filled with a worker's own secrets. "
                "Take it out, or run without --cluster."
            )


def _lowest(asked: float | None, own: float | None) -> float | None:
    return min((each for each in (asked, own) if each is not None), default=None)
