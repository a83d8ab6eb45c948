"""Hold the state that a pipeline's agents share: their specification, their working documents and the gate."""

import re
from functools import partial

import msgspec
from msgspec.structs import replace

from truefleet.agent.roles import Agent
from truefleet.core.governance import ring_of
from truefleet.core.pipeline import ModelKeys, Orchestration, Pipeline
from truefleet.core.pipeline_agent import HOME, HOME_IN_COPY, AgentConfig, ToolRecord
from truefleet.core.result import ACCEPTED, Attempt
from truefleet.core.text import printable
from truefleet.core.threads import offload
from truefleet.flows.attempts import judge_turn, score
from truefleet.flows.context import TurnStart
from truefleet.flows.judge import Judge
from truefleet.flows.pipeline.branch import Branch, Changes, TurnRecord
from truefleet.flows.pipeline.graph import Graph
from truefleet.flows.pipeline.member_permissions import config_of, is_writer, may_edit, tuned
from truefleet.flows.pipeline.papers import Papers
from truefleet.journal.events import Closed
from truefleet.privacy.injection import screen
from truefleet.proof import exit_status
from truefleet.tools.shell import CommandOutput
from truefleet.workspace.copy import Copy
from truefleet.workspace.diff import Diff
from truefleet.workspace.project import Project


def slug_of(project: Project) -> str:
    return re.sub(r"[^\w.-]+", "-", project.cwd.name)


def filled(text: str, project: Project, run: str) -> str:
    return text.replace("{project_slug}", slug_of(project)).replace("{session_id}", run)


class Team:
    def __init__(self, judge: Judge, pipeline: Pipeline, task: str) -> None:
        self.judge = judge
        self.run = run = judge.run
        self.task = task
        self.pipeline = pipeline
        text = filled(msgspec.json.encode(pipeline.spec).decode(), run.workspace.project, run.steps.journal.run)
        self.spec = spec = msgspec.json.decode(text.replace(HOME, HOME_IN_COPY), type=Orchestration)
        self.graph = Graph(spec)
        self.members = {member.name: member for member in spec.agents}
        self.editors = {member.name: may_edit(member) for member in spec.agents}
        self.writers = {name for name in self.graph.names if is_writer(self.members[name])}
        self.papers = Papers(spec, run.workspace, judge.start, slug_of(run.workspace.project))
        gates = [each.validators for each in self.graph.nodes.values()] + [w.guard.validators for w in self.graph.edges]
        self.validators = set[str]().union(*gates, *(each.validators for each in spec.termination.flat()))
        self.opening = judge.start.tree
        self.references: tuple[str, ...] = ()
        self.remarks: list[str] = []  # for the owner, among the result's reasons
        ends = [event.result.verdict for event in run.steps.journal.history if isinstance(event, Closed)]
        # Resuming a failed run renews its limits, unless its turns were undone.
        self.tries = 1 if spec.saga.enabled else 1 + sum(verdict in ("refuted", "failed") for verdict in ends)
        self.configs = {member.name: config_of(member, spec, run.options) for member in spec.agents}
        self._products: dict[str, str] = {}
        self._judged: dict[str, Attempt] = {}

    async def open(self) -> Branch:
        self.opening, self.references = await self.run.steps.once(
            "papers", tuple[str, tuple[str, ...]], lambda: offload(self.papers.opening)
        )
        self.run.product = self.papers.product
        return Branch("team", self.opening)

    @property
    def is_proven(self) -> bool:
        return bool(self.run.attempts) and self.run.attempts[-1].verdict in ACCEPTED

    def may_act(self, name: str) -> bool:
        return ring_of(self.configs[name].clearance or 0) < 3

    def toolless_agent(self, name: str, instructions: str, model: ModelKeys | None) -> Agent:
        """Return an agent that has no tools and is not part of the team."""
        return Agent(name, instructions, False, tuned(AgentConfig({}), model))

    def turn_start(self, branch: Branch, tree: str) -> TurnStart:
        """Return where the next turn starts. Changes made by our own check commands are reverted."""
        last = branch.last
        is_as_left = bool(last and last.turn.tree == tree and not last.checked)
        return TurnStart(self.judge.start, tree, last.key if last else "", is_as_left)

    def classify_changes(self, old: str, new: str, is_editor: bool) -> Changes:
        papers, store = self.papers, self.run.workspace.store
        logs = (papers.state_path, self.spec.validation.change_log_path)
        found = {path: each for each in Diff(store, old, new).changes if (path := papers.short(each.path)) not in logs}
        work = [path for path in found if not papers.holds(path)]
        undone = {} if is_editor else {path: found.pop(path) for path in work}
        return Changes(
            store.edit(new, {each.path: each.before for each in undone.values()}),
            tuple(printable(path) for path, each in found.items() if each.after),
            tuple(printable(path) for path, each in found.items() if not each.after),
            tuple(map(printable, undone)),
            is_editor and bool(work),
        )

    def count_tokens(self, branch: Branch, entry: TurnRecord) -> None:
        used, steps = entry.turn.usage.prompt if entry.turn.usage else 0, self.run.steps
        before, warn_at = branch.tokens[entry.agent], self.spec.context_budget.warn_at
        branch.tokens[entry.agent] += used
        if steps.was_finished(f"{entry.key}/turn"):
            return
        if 0 < self.spec.warn_turn_tokens < used:
            steps.report(entry.agent, f"its turn took {used:,} input tokens, above WarnTurnTokens", lasting=True)
        if before < warn_at <= before + used:
            steps.report(entry.agent, f"has taken {before + used:,} input tokens, past WarnAt", lasting=True)

    async def copy(self, branch: Branch) -> Copy:
        """Return the branch's copy, as the last turn left it."""
        label = f"{branch.last.key if branch.last else branch.lane}/after-{branch.tree[:12]}"
        self.run.kept.add(branch.lane)
        return await self.run.copy(label, branch.lane, self.turn_start(branch, branch.tree))

    async def command(self, branch: Branch, command: str) -> ToolRecord:
        """Run a command for a check, under the same rules as an agent's."""
        run, seconds = self.run, self.run.options.check_seconds
        if "\0" in command or run.turn_runner.rule_set.decide("shell_run", command).action == "deny":
            return ToolRecord("shell_run", command, "The owner's rules forbid this command.", False, is_command=True)
        run.steps.report("gate", f"running {command}")
        copy = await self.copy(branch)
        ended = await run.workspace.room(copy).run(["bash", "-c", command], timeout=seconds, join_output=True)
        text = run.dispatcher.redactors.for_owner.text(printable(CommandOutput.of(ended, seconds).text))
        text = hit.text if (hit := screen(text)) else text
        tree, left = (
            branch.tree,
            await offload(partial(copy.snapshot, self.papers.kept_paths)),
        )  # the snapshot lets its changes be reverted
        if exit_status.is_chain(command):  # its first part could fix a file for the second
            tree = await offload(partial(self.papers.without_new_files, tree, left))
        has_passed = ended.code == 0 and not ended.timed_out
        return ToolRecord("shell_run", command, text, has_passed, is_command=True, tree=tree)

    async def product(self, branch: Branch) -> str:
        if (tree := branch.tree) not in self._products:
            find = partial(offload, partial(self.papers.product, tree))
            self._products[tree] = await self.run.steps.once(f"product/{tree}", str, find)
        return self._products[tree]

    async def judge_branch(self, branch: Branch, *, reads_stop_reason: bool) -> Attempt:
        """Run the full gate on the work, without its documents. The score goes to the agent that changed it last."""
        tree, last = await self.product(branch), branch.log[-1]
        author = next((entry for entry in reversed(branch.log) if entry.changes.is_work), last)
        turn = replace(author.turn, tree=tree, unfinished="", answer=last.turn.answer if reads_stop_reason else "")
        known = self._judged.get(tree)
        if known and (known.verdict in ACCEPTED or not reads_stop_reason) and known.verdict != "paused":
            return known
        attempt = self._judged[tree] = await judge_turn(self.judge, f"proof/{tree[:12]}", turn, "")
        if not known or known.verdict == "paused":
            score(self.judge, f"proof/{tree[:12]}", turn, attempt, author.agent, self.task)
            self.run.record(attempt)
        return attempt
