"""Produce, judge in isolation, and retry what failed: the flow of a plain `run`."""

from collections.abc import Sequence

from msgspec.structs import replace

from truefleet.agent import claims, roles
from truefleet.agent.conversation import ConversationLink
from truefleet.agent.prompts import prompt
from truefleet.core.options import DEFAULT_ATTEMPTS, Options
from truefleet.core.result import ACCEPTED, Attempt
from truefleet.core.task_types import task_type
from truefleet.core.text import clip, some
from truefleet.dispatch.engine_handle import EngineHandle
from truefleet.flows.context import Turn, TurnStart
from truefleet.flows.judge import Judge
from truefleet.flows.second_opinion import Examiner
from truefleet.journal import steering
from truefleet.journal.events import Mark, Scored

TRIES_PER_ENGINE = 2
REFUSED = ("refuted", "failed")


def attempts_allowed(options: Options, engines: int) -> int:
    return options.attempts or max(DEFAULT_ATTEMPTS, TRIES_PER_ENGINE * max(engines, options.best_of), options.race)


def schedule(attempts: int, engines: int) -> list[int]:
    """Return the index of each attempt's engine. Engines share the attempts in order; early ones get any remainder."""
    return [min(attempt, attempt * engines // attempts) for attempt in range(attempts)]


async def run_attempts(
    judge: Judge,
    lane: str,
    handles: Sequence[EngineHandle],
    agent: roles.Agent,
    task: str,
    limit: int,
    opening: ConversationLink | None = None,
) -> Attempt:
    """Make up to `limit` attempts, and return the one that counts. `opening` names a conversation to continue."""
    return await _Lane(judge, lane, handles, agent, task, limit, opening or ConversationLink()).run()


class _Lane:
    """One series of attempts at a task, made one after another in one copy."""

    def __init__(
        self,
        judge: Judge,
        name: str,
        handles: Sequence[EngineHandle],
        agent: roles.Agent,
        task: str,
        limit: int,
        opening: ConversationLink,
    ) -> None:
        self.judge = judge
        self.name = name
        self.handles = handles
        self.agent = agent
        self.task = task
        self.opening = opening
        self.steers: int | None = None  # how many steering messages the latest turn read
        self.examiner = Examiner(judge, name, task)
        self.attempts: list[Attempt] = []
        self.planned = schedule(limit, len(handles))  # the engine of each attempt that is left
        self.position = 0  # the index of the current engine

    async def run(self) -> Attempt:
        best = await self._until_not_refused()
        if best.tree in self.examiner.disputed and (answered := await self._follow_up(best, "disputed")):
            is_unsettled = answered.tree in self.examiner.disputed and answered.verdict == "suspect"
            best = answered if answered.verdict in ACCEPTED or is_unsettled else best
        is_weak = best.verdict == "unbroken" and best.strength and best.strength.shortfalls
        if is_weak and (improved := await self._follow_up(best, "strengthen")) and improved.verdict == "proven":
            return improved
        return best

    async def _until_not_refused(self) -> Attempt:
        """Retry refused work. If an engine leaves the same tree with the same verdict twice, switch to the next."""
        is_fresh = self.judge.options.fresh
        while self.planned and self.position < len(self.handles):
            self.position = max(self.position, self.planned[0])
            key, last = self._key(), self.attempts[-1] if self.attempts else None
            last = None if is_fresh and last and last.verdict in REFUSED else last
            # Another engine starts clean, so that it inherits no trick and no dead end.
            is_kept = bool(last and (last.engine == self._engine() or last.verdict not in REFUSED))
            attempt = await self._attempt(
                roles.feedback(last, is_kept=is_kept) if last else "", last if is_kept else None
            )
            is_repeat = not is_fresh and any(_outcome(each) == _outcome(attempt) for each in self.attempts)
            if attempt.verdict == "paused" and last and (last.verdict, last.tree) == ("paused", attempt.tree):
                attempt = replace(attempt, verdict="failed")  # the agent was told to continue, and could not
                self.position += 1
            elif is_repeat and attempt.verdict in REFUSED and attempt.engine == self._engine():
                self.position += 1
            self._record(attempt)
            if attempt.verdict == "paused":
                self.judge.run.steps.pause(f"{key}/pause", attempt.reasons)
                continue
            if attempt.verdict not in REFUSED and await self._is_steered(key):
                continue  # the owner asked for this extra turn, so it is not a retry
            del self.planned[0]
            if attempt.verdict not in REFUSED:
                break
        return self.attempts[-1]

    async def _is_steered(self, key: str) -> bool:
        """Return whether the owner has sent steering that the latest turn did not read."""
        steps = self.judge.run.steps

        async def has_unread() -> bool:
            return len(steering.read(steps.journal.folder)) > (self.steers or 0)

        return self.judge.is_whole and self.steers is not None and await steps.once(f"{key}/unheard", bool, has_unread)

    async def _follow_up(self, earlier: Attempt, template: str) -> Attempt | None:
        """Give the author one more turn on its passing work, if an attempt is left for that."""
        if not self.planned or self.position >= len(self.handles) or self.judge.options.fresh:
            return None
        del self.planned[0]
        reasons = "\n".join(f"- {each}" for each in (earlier.strength.shortfalls if earlier.strength else ()))
        asked = prompt(template, reasons=reasons, details=clip(earlier.details, roles.LONGEST_DETAILS))
        return self._record(await self._attempt(asked, earlier))

    async def _attempt(self, feedback: str, kept: Attempt | None) -> Attempt:
        """Run a turn on the current engine, from the `kept` attempt or from the start, and judge the result."""
        judge, run, key = self.judge, self.judge.run, self._key()
        if not (judge.terms or run.steps.was_finished(f"{key}/turn")):
            await judge.gate.require_start()
        origin = TurnStart(judge.start, (kept and kept.tree) or judge.first_tree)
        asked = f"{self.task}\n\n{feedback}".strip()
        link = ConversationLink(kept.turn, feedback) if kept else ConversationLink() if feedback else self.opening
        turn = await run.turn(key, self.handles[self.position :], self.agent, asked, origin, judge.terms, link)
        self.steers = turn.steers
        names = [handle.name for handle in self.handles]
        if turn.engine in names[self.position :]:
            self.position = names.index(turn.engine, self.position)
        attempt = await judge_turn(judge, key, turn, f"{asked}\n{self.agent.instructions}")
        if judge.is_whole and run.examiner:
            run.unjudged = replace(attempt, verdict="paused")  # the work is kept if the examiner's turn pauses the run
        attempt = await self.examiner.examine(attempt)
        run.unjudged = None
        score(judge, key, turn, attempt, self.agent.name, self.task)
        return attempt

    def _key(self) -> str:
        return f"{self.name}/{self.judge.start.tree[:12]}/{len(self.attempts) + 1}"

    def _engine(self) -> str:
        return self.handles[self.position].name

    def _record(self, attempt: Attempt) -> Attempt:
        self.attempts.append(self.judge.run.record(attempt) if self.judge.is_whole else attempt)
        return attempt


def _outcome(attempt: Attempt) -> tuple[str | None, ...]:
    return attempt.engine, attempt.tree, attempt.verdict


async def judge_turn(judge: Judge, key: str, turn: Turn, asked: str) -> Attempt:
    assert turn.tree
    attempt = Attempt(turn.engine, "paused", answer=turn.answer, tree=turn.tree, unfinished=turn.unfinished, turn=key)
    stop_reason = claims.stop_reason(turn.answer, asked)
    stated_reason = (f"{turn.engine} says: {stop_reason.line}",) if stop_reason else ()
    if stop_reason and stop_reason.kind == "stop":
        return replace(attempt, reasons=stated_reason)
    attempt = await judge.assess(key, attempt)
    if untouched := claims.untouched_files(turn.answer, judge.change(turn.tree)):
        note = f"{turn.engine} says that it changed {some(untouched)}, but did not"
        attempt = replace(attempt, reasons=(*attempt.reasons, note))
    if stop_reason and attempt.verdict == "refuted":
        return replace(attempt, verdict="paused", reasons=(*stated_reason, *attempt.reasons))
    return attempt


def score(judge: Judge, key: str, turn: Turn, attempt: Attempt, agent: str, task: str) -> None:
    """Record the verdict for the engine's trust. Unchecked work and an honest stop do not affect trust."""
    steps = judge.run.steps
    if attempt.verdict in (*ACCEPTED, "refuted", "failed") and not steps.was_finished(f"{key}/score"):
        failure: Mark = "timeout" if turn.timed_out else "failure"
        outcome = "success" if attempt.verdict in ACCEPTED else failure
        steers = len(steering.read(steps.journal.folder))
        steps.journal.add(Scored(turn.engine, agent, task_type(task), outcome, turn.seconds, steers))
        steps.mark(f"{key}/score")
