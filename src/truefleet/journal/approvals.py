"""Ask a person for approval, and record the answer as a step. It comes from the terminal or from a file."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

import msgspec

from truefleet.core.errors import Paused
from truefleet.journal.approval_files import ASKS, Answer, answer_file
from truefleet.journal.events import Answered, Asked
from truefleet.journal.steps import Steps

Approver = Callable[[str], Awaitable[Answer]]
POLL_SECONDS = 0.2
ANSWER_TIMEOUT_SECONDS = 600  # then the run pauses, and holds no slot while it waits


class Approvals:
    def __init__(self, steps: Steps, approver: Approver | None) -> None:
        self.steps = steps
        self.approver = approver
        self._one_at_a_time = asyncio.Lock()

    async def ask(self, key: str, actor: str, question: str) -> Answer:
        """Return the person's answer, or raise `Paused` if nobody answers."""
        journal = self.steps.journal

        async def find() -> Answer:
            file = answer_file(journal.folder, key)
            async with self._one_at_a_time:
                if not file.exists():
                    journal.commit(Asked(key, actor, question))
                answer = await self._wait_for_answer(file, f"{actor}: {question}")
            if answer is None and question.startswith(ASKS):
                remedy = f"`truefleet reply {journal.run} TEXT` answers"
                raise Paused(f"{actor} asks: {question.removeprefix(ASKS)} ({remedy})")
            if answer is None:
                raise Paused(f"{actor} waits for approval: {question}")
            journal.add(Answered(key, answer.is_allowed, answer.note))
            return answer

        return await self.steps.once(f"{key}/approval", Answer, find)

    async def _wait_for_answer(self, file: Path, question: str) -> Answer | None:
        if self.approver and not file.exists():
            asking = asyncio.ensure_future(self.approver(question))
            try:
                for _ in range(int(ANSWER_TIMEOUT_SECONDS / POLL_SECONDS)):
                    await asyncio.wait([asking], timeout=POLL_SECONDS)
                    if asking.done():
                        return asking.result()
                    if file.exists():
                        break
            finally:
                asking.cancel()
        return msgspec.json.decode(file.read_bytes(), type=Answer) if file.exists() else None


async def wait_for_other_process(question: str) -> Answer:
    """Never answer, so that the run waits for an answer from another process."""
    return await asyncio.Future[Answer]()
