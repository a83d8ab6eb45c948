"""Run the managed flow, in which a model picks the next agent. Magentic adds a plan, a ledger and a stall count."""

from functools import partial
from typing import Any

import msgspec
from msgspec import Struct

from truefleet.agent.prompts import prompt
from truefleet.core.pipeline.routing import Magentic
from truefleet.core.text import clip
from truefleet.flows.answer import answer
from truefleet.flows.json_replies import ask_for
from truefleet.flows.pipeline import agent_prompt
from truefleet.flows.pipeline.branch import Branch
from truefleet.flows.pipeline.evidence import NodeEntry
from truefleet.flows.pipeline.graph import MANAGER
from truefleet.flows.pipeline.handoff_checks import DeadEnd, PipelineStopped, examine, next_action
from truefleet.flows.pipeline.keywords import Choice
from truefleet.flows.pipeline.node import gate_of, note, visit
from truefleet.flows.pipeline.team import Team
from truefleet.journal.events import Gated

SHOWN_TURNS = 30
DONE = "DONE"


class ProgressLedger(Struct, frozen=True, omit_defaults=True):
    next: str | None = None
    done: bool = False
    progress: bool = True
    instruction: str | None = None
    answer: str | None = None


class Manager:
    def __init__(self, team: Team, branch: Branch) -> None:
        selection = team.spec.selection
        self.team = team
        self.branch = branch
        self.run = team.run
        self.rules = (selection.magentic or Magentic()) if selection.type == "magentic" else None
        self.may_finish = bool(self.rules) or not team.graph.endings
        listing = "\n".join(f"- {name}: {team.members[name].description}" for name in team.graph.names)
        model = (self.rules and self.rules.model) or selection.model
        self.agent = team.toolless_agent("manager", prompt("manager", team=listing, extra=selection.prompt), model)
        self.plan = ""
        self.plans = 0
        self.rounds = 0

    async def lead(self) -> str:
        """Direct the team until it is done. Return the manager's own answer, if it gives one."""
        branch, rules, stalls = self.branch, self.rules, 0
        while True:
            self.rounds += 1
            if rules and (not self.plan or stalls >= rules.max_stall_count):
                if self.plans >= (1 + rules.max_reset_count) * self.team.tries:
                    raise PipelineStopped("failed", f"The team made no progress under {self.plans} plans")
                stalls, self.plans = 0, self.plans + 1
                self.plan = await self._make_plan(f"manager/plan{self.plans}", rules)
            key = f"manager/{self.rounds}-{branch.tree[:8]}"
            ledger = await self.run.steps.once(key, ProgressLedger, partial(self._decide, key))
            if ledger.done and await self._is_over():
                return ledger.answer or ""
            stalls = 0 if ledger.progress else stalls + 1
            if not ledger.done and ledger.next and not (rules and stalls >= rules.max_stall_count):
                branch.notes += [f"The manager says: {ledger.instruction}"] * bool(ledger.instruction)
                if (await visit(self.team, branch, self.team.graph.nodes[ledger.next])).endings:
                    return ""

    async def _make_plan(self, key: str, rules: Magentic) -> str:
        run, feedback = self.run, ""
        for draft in range(1, 4):
            write = partial(self._write_plan, f"{key}/{draft}", feedback)
            plan = await run.steps.once(f"{key}/{draft}", str, write)
            if not (rules.enable_plan_review or run.options.hitl):
                return plan
            verdict = await run.turn_runner.approvals.ask(f"{key}/{draft}", "manager", f"follow this plan?\n{plan}")
            if verdict.is_allowed:
                return plan
            feedback = f"\n\nThe owner refused this plan:\n{plan}\n\n{verdict.note}"
        raise DeadEnd("failed", "The owner refused three plans")

    async def _write_plan(self, key: str, feedback: str) -> str:
        stalled = self.plan and not feedback and f"\n\nThis plan stalled. Make another:\n{self.plan}"
        question = prompt("manager_plan", task=self.team.task, history=self._history()) + (stalled or feedback)
        attempt = (await answer(self.run, key, self.run.engines_by_agent[MANAGER], self.agent, question))[-1]
        if attempt.verdict != "answered":
            raise DeadEnd("failed", *attempt.reasons)
        return attempt.answer

    async def _decide(self, key: str) -> ProgressLedger:
        task, history = self.team.task, self._history()
        finish = f', or {{"next": "{DONE}"}} once the task is done' * self.may_finish
        question = (
            prompt("manager_ledger", task=task, history=history, plan=self.plan)
            if self.rules
            else prompt("manager_pick", task=task, history=history, finish=finish)
        )
        ledger, attempt = await ask_for(
            self.run, key, self.run.engines_by_agent[MANAGER], self.agent, question, self._read, bare=True
        )
        if not ledger:
            raise DeadEnd("failed", *attempt.reasons)
        return ledger

    def _read(self, value: Any) -> ProgressLedger:
        ledger = (
            ProgressLedger(value) if isinstance(value, str) else msgspec.convert(value, ProgressLedger, strict=False)
        )
        names = {name.lower(): name for name in self.team.graph.names}
        if (picked := names.get((ledger.next or "").lower())) and not (ledger.done and self.may_finish):
            return msgspec.structs.replace(ledger, next=picked, done=False)
        if not (self.may_finish and (ledger.done or (ledger.next or "").upper() == DONE)):
            raise ValueError(f"`next` must be one of: {', '.join(names.values())}.")
        if not self.branch.log:
            raise ValueError("No agent has had a turn, so the task is not done. Pick one.")
        return msgspec.structs.replace(ledger, done=True)

    def _history(self) -> str:
        branch = self.branch
        turns = [clip(entry.words, 3000) for entry in branch.recent[-SHOWN_TURNS:]]
        state = msgspec.json.encode(agent_prompt.execution_state(self.team, branch)).decode()
        return "\n\n".join([branch.summary, *turns, f"[From the record]\n{state}", *branch.notes]).strip()

    async def _is_over(self) -> bool:
        """Check the manager's claim that the task is done against the ending's validators."""
        team, branch = self.team, self.branch
        gate = gate_of(team, None, Choice(endings=team.graph.endings))
        found = await examine(team, branch, NodeEntry(team.opening, 0), gate)
        if gate.names:
            await note(team, Gated(f"manager/{self.rounds}", MANAGER, DONE, gate.names, found.problems))
        if not found.problems:
            return True
        branch.bad_turns[MANAGER] += 1
        match next_action(team, "conflicting" if found.is_contradiction else "missing", branch.bad_turns[MANAGER]):
            case "ask":
                self.run.steps.pause(f"manager/{self.rounds}/stuck", found.problems)
            case "stop" | "skip" as rule:  # `Skip` keeps its threshold when the run is resumed
                why = f"The manager called it done {branch.bad_turns[MANAGER]} times"
                raise (PipelineStopped if rule == "stop" else DeadEnd)("refuted", *found.problems, why)
        branch.notes = ["\n".join(["The task is not done:", *found.problems, clip(found.details, 8000)])]
        return False
