"""Apply a model's rules and approvals to a worker that asks before it acts, and pass steering to the worker."""

import hashlib
import itertools

from truefleet.agent.conversation import Conversation, with_steering
from truefleet.agent.tool_runner import LONGEST_SUBJECT
from truefleet.core.errors import EngineError
from truefleet.core.governance import HUMAN, WRITES, Rule, RuleSet
from truefleet.core.text import printable
from truefleet.dispatch.redaction import Redactor
from truefleet.engines.base import Action
from truefleet.journal.approvals import Approvals
from truefleet.journal.events import Decided

UNWRITABLE = Rule("writable", "deny")


class TurnSupervisor:
    def __init__(
        self,
        key: str,
        agent: str,
        engine: str,
        rule_set: RuleSet,
        approvals: Approvals,
        redactor: Redactor,
        conversation: Conversation,
    ) -> None:
        self.key, self.agent, self.engine = key, agent, engine
        self.rule_set, self.approvals, self.redactor, self.conversation = rule_set, approvals, redactor, conversation
        self.steps = approvals.steps
        self._asked: set[str] = set()

    async def permits(self, action: Action) -> bool:
        rule = self._rule(action)
        if rule.action != "ask":
            return self._record(action, rule.name, is_allowed=rule.action == "allow")
        question = printable(f"{action.tool} {action.subject}")
        answer = await self.approvals.ask(self._approval_key(question), self.engine, question)
        return self._record(action, rule.name if answer.is_allowed else "owner", is_allowed=answer.is_allowed)

    def notice(self, action: Action) -> None:
        rule = self._rule(action)
        if rule.action != "allow" and rule not in (HUMAN, UNWRITABLE):  # the gate judges the worker's writes
            self._record(action, rule.name, is_allowed=False)
            raise EngineError(
                "rejected", f"it did not ask before `{action.subject[:200]}`, against the rule {rule.name}"
            )

    def new_steering(self) -> str:
        messages = self.steps.steering_reader.messages()
        unread, self.conversation.steers = (
            messages[self.conversation.steers :],
            max(len(messages), self.conversation.steers),
        )
        if unread:
            self.steps.report(self.engine, "steered")
        return self.redactor.text(with_steering(unread))

    def _rule(self, action: Action) -> Rule:
        is_in_project = action.tool in WRITES and not action.subject.startswith("/")
        if is_in_project and self.rule_set.unwritable([action.subject]):
            return UNWRITABLE
        return self.rule_set.decide(action.tool, action.subject, alias="patch_file" * (action.tool == "write_file"))

    def _approval_key(self, question: str) -> str:
        """Return a key that stays the same when a resumed turn repeats the action that it was paused at."""
        digest = hashlib.sha256(question.encode(errors="replace")).hexdigest()[:12]
        keys = (f"{self.key}/{digest}/{number}" for number in itertools.count())
        key = next(each for each in keys if each not in self._asked and not self.steps.was_finished(f"{each}/approval"))
        self._asked.add(key)
        return key

    def _record(self, action: Action, rule: str, *, is_allowed: bool) -> bool:
        subject, decision = printable(action.subject[:LONGEST_SUBJECT]), "allow" if is_allowed else "deny"
        self.steps.journal.commit(Decided(self.agent, self.engine, action.tool, subject, decision, rule))
        return is_allowed
