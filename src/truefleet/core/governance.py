"""Rules for what an agent may do. They are enforced, unlike anything in a prompt."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Literal

from msgspec import Struct

from truefleet.core.globs import matcher

Action = Literal["allow", "ask", "deny"]
Ring = Literal[1, 2, 3]
HANDOFF = "handoff"  # handing work to an engine is governed like a tool call
WRITES = ("write_file", "patch_file", "delete_file")
READS = ("read_file", "grep_file", "list_files")
REACHING = ("shell_run", "http_*", "mcp")


class Rule(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    name: str  # a rule of the user's replaces the default rule of the same name
    action: Action
    tools: tuple[str, ...] = ("*",)  # globs
    match: str = ""  # a regular expression, sought in the call's path, command or URL
    rings: tuple[Ring, ...] = (1, 2, 3)
    after_injection: bool = False  # only once a tool's result was flagged in this turn
    models_only: bool = False  # allow workers to run although the rule cannot be enforced on them
    reason: str = ""

    def __post_init__(self) -> None:
        try:
            re.compile(self.match)
        except re.error as error:
            raise ValueError(f"`match` is not a regular expression ({error})") from None

    def applies_to(self, tool: str, ring: Ring, is_flagged: bool) -> bool:
        is_live = ring in self.rings and (is_flagged or not self.after_injection)
        return is_live and any(fnmatchcase(tool, glob) for glob in self.tools)


class Governance(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The contents of one governance file."""

    rules: tuple[Rule, ...] = ()  # the first that covers a call decides
    writable: tuple[str, ...] = ()  # globs from the project's root; none means all
    hosts: tuple[str, ...] = ()  # that the HTTP tools may reach, such as *.example.com; none means no such tools
    private_hosts: bool = False  # whether those hosts may have private addresses


DEFAULT_RULES = (
    Rule("ring-3", "deny", (*WRITES, *REACHING), rings=(3,), reason="this agent may only read"),
    Rule("ring-2", "deny", ("http_post",), rings=(2,), reason="only ring 1 may send data"),
    Rule("sudo", "deny", ("shell_run",), r"(^|[;&|(\n])\s*sudo\s", reason="commands run without privileges"),
    Rule("injection", "deny", REACHING, after_injection=True, reason="a result held orders for you"),
)
ALLOWED = Rule("default", "allow")
HUMAN = Rule("hitl", "ask", (*WRITES, *REACHING, HANDOFF))


def ring_of(clearance: float) -> Ring:
    return 1 if clearance >= 0.8 else 2 if clearance >= 0.6 else 3


class RuleSet:
    """The user's rules over the default ones. The project's, a worker's and `--hitl` can only tighten them."""

    def __init__(
        self,
        user: Governance,
        project: Governance,
        clearance: float,
        *,
        hitl: bool,
        is_offline: bool,
        worker: Governance,
    ) -> None:
        replaced = {rule.name for rule in user.rules}
        defaults = [rule for rule in DEFAULT_RULES if rule.name not in replaced]
        self._rule_lists: list[Sequence[Rule]] = [[*user.rules, *defaults], project.rules, worker.rules, [HUMAN] * hitl]
        self._own = (*user.rules, *project.rules, *worker.rules)
        self._applying = lru_cache(self._rules_for)
        self.ring = ring_of(clearance)
        self.hosts = () if is_offline else (*user.hosts, *project.hosts)
        self.private_hosts = user.private_hosts
        self.bounds_writes = bool(user.writable or project.writable or worker.writable)
        self._writable = [each.writable for each in (user, project, worker) if each.writable]  # a path must be in each

    def decide(self, tool: str, subject: str, *, alias: str = "", is_flagged: bool = False) -> Rule:
        """Return the strictest rule that covers the call. Rules for `alias` also apply to the tool."""
        found = [
            next((rule for rule in rules if re.search(rule.match, subject)), ALLOWED) if rules else ALLOWED
            for rules in self._applying(tool, alias, is_flagged)
        ]
        return max(found, key=lambda rule: ("allow", "ask", "deny").index(rule.action))

    def _rules_for(self, tool: str, alias: str, is_flagged: bool) -> list[list[Rule]]:
        """Return each list's rules that apply to the tool, and then each list's that apply to its alias."""
        return [
            [rule for rule in rule_list if rule.applies_to(name, self.ring, is_flagged)]
            for name in ((tool, alias) if alias else (tool,))
            for rule_list in self._rule_lists
        ]

    def unwritable(self, paths: Iterable[str]) -> list[str]:
        allowed = [matcher(globs) for globs in self._writable]
        return [path for path in paths if not all(is_allowed(path) for is_allowed in allowed)] if allowed else []

    def unenforceable_on_workers(self, *, that_ask: bool = False) -> list[str]:
        """Return the names of the user's rules that cannot be enforced on an engine that runs its own tools.

        With `that_ask`, the engine asks before commands and changes. It does not ask to read, and we see no results.
        """
        binding = [rule for rule in self._own if rule.action != "allow" and self.ring in rule.rings]
        if that_ask:
            binding = [
                rule
                for rule in binding
                if rule.after_injection or any(fnmatchcase(tool, glob) for tool in READS for glob in rule.tools)
            ]
        return [rule.name for rule in binding if not rule.models_only and rule.tools != (HANDOFF,)]
