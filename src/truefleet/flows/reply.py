"""Continue a finished run with a reply. The whole change is judged against the run's original base."""

from collections.abc import Sequence

from msgspec import Struct

from truefleet.agent import roles
from truefleet.agent.conversation import ConversationLink
from truefleet.agent.prompts import prompt
from truefleet.core.result import Attempt, Result
from truefleet.core.text import clip
from truefleet.dispatch.engine_handle import EngineHandle
from truefleet.flows.answer import answer
from truefleet.flows.context import RunContext

LONGEST_SUMMARY = 8000


class FollowUp(Struct, frozen=True):
    number: int
    task: str  # the first one, with every reply before this
    text: str
    earlier: Result
    tree: str | None  # the tree that the work continues from
    must_pass: frozenset[str] = frozenset()

    def asked(self, template: str) -> str:
        return prompt(template, task=self.task, summary=clip(self.earlier.answer, LONGEST_SUMMARY), text=self.text)

    def link(self, message: str) -> ConversationLink:
        """Return the `ConversationLink` that continues the conversation behind the earlier result."""
        return ConversationLink(self.earlier.attempts[-1].turn if self.earlier.attempts else "", message)


async def change_further(run: RunContext, follow_up: FollowUp) -> Attempt:
    from truefleet.flows.attempts import attempts_allowed, run_attempts
    from truefleet.flows.judge import open_judge

    run.attempts = list(follow_up.earlier.attempts)
    async with open_judge(run) as judge:
        judge.first_tree, judge.must_pass = follow_up.tree or judge.start.tree, follow_up.must_pass
        agent, handles = roles.developer(run.notes, judge.checks, run.options), _author_first(run, follow_up.earlier)
        limit = attempts_allowed(run.options, len(handles))
        link = follow_up.link(prompt("reply_only", text=follow_up.text))
        return await run_attempts(
            judge, f"agent/reply{follow_up.number}", handles, agent, follow_up.asked("reply"), limit, link
        )


async def answer_further(run: RunContext, follow_up: FollowUp) -> Attempt:
    run.attempts = list(follow_up.earlier.attempts)
    key, handles = f"agent/reply{follow_up.number}", _author_first(run, follow_up.earlier)
    asked, link = follow_up.asked("follow_up"), follow_up.link(follow_up.text)
    for attempt in await answer(run, key, handles, roles.reader(run.notes), asked, link):
        run.record(attempt)
    return attempt


def _author_first(run: RunContext, earlier: Result) -> Sequence[EngineHandle]:
    author = earlier.attempts[-1].engine if earlier.attempts else ""
    return sorted(run.handles, key=lambda handle: handle.name != author)
