"""Describe what an agent's tools need from a worker, besides the engine."""

from collections.abc import Iterable
from functools import reduce
from operator import or_
from typing import Self

from msgspec import Struct

from truefleet.cluster.encryption import Cipher
from truefleet.core.options import Options
from truefleet.core.pipeline_agent import AgentConfig

MARK_BYTES = 128
KNOWLEDGE = {"decision", "objective", "graph", "skills"}


class Needs(Struct, frozen=True):
    servers: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    engines: tuple[str, ...] = ()  # of sub-agents
    reads_knowledge: bool = False

    @classmethod
    def of(cls, config: AgentConfig | None, options: Options) -> Self:
        config = config or AgentConfig()
        defaults = (*options.tools, *options.mcp_servers, "http")
        plugins = {
            name.lower()
            for name in (*(defaults if config.plugins is None else config.plugins), *(config.helper_plugins or ()))
        }
        return cls(
            tuple(name for name in options.mcp_servers if name.lower() in plugins),
            options.rule_set.hosts if "http" in plugins else (),
            (config.helper_engine,) if config.helper_engine else (),
            bool(plugins & KNOWLEDGE),
        )

    def described(self) -> list[str]:
        return [
            *(f"the MCP server {name} under `mcp_servers` in their own settings" for name in self.servers),
            *(f"the host {name} under `hosts` in their own governance file" for name in self.hosts),
            *(f"the sub-agent's engine {name} among their own" for name in self.engines),
        ]

    def marks(self, cipher: Cipher) -> bytes:
        """Encode the needs as a Bloom filter, since an offer has little room. The worker checks each job again."""
        return _bits(cipher, self.described()).to_bytes(MARK_BYTES)

    def unmet(self, cipher: Cipher, marks: bytes) -> list[str]:
        return [need for need in self.described() if _bits(cipher, [need]) & ~int.from_bytes(marks)]


def _bits(cipher: Cipher, words: Iterable[str]) -> int:
    digests = [cipher.name(word.encode()) for word in words]
    return reduce(
        or_, (1 << int(each[at : at + 4], 16) % (8 * MARK_BYTES) for each in digests for at in (0, 4, 8, 12)), 0
    )
