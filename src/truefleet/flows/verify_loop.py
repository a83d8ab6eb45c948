"""Plan N items, work on them side by side, check each, and requeue only those that fail."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from truefleet.agent import roles
from truefleet.agent.prompts import prompt
from truefleet.core.options import Text
from truefleet.core.result import Attempt
from truefleet.core.subtasks import FuseShape, Subtask
from truefleet.core.text import clip
from truefleet.flows.json_replies import MAX_PLANNED, ask_for
from truefleet.flows.subtask_scheduler import run_concurrently
from truefleet.flows.subtask_tracker import MAX_INPUTS, Subtasks

ROUNDS = 3
MAX_EMPTY_PLANS = 2  # plans in a row that may add no new item


class ItemList(Struct, frozen=True):
    items: tuple[Text, ...]
    checklist: tuple[Text, ...] = ()
    labels: tuple[Text, ...] = ()  # words that every result must hold


class ItemFinding(Struct, frozen=True):
    passes: bool
    reasons: tuple[str, ...] = ()


async def verify_loop(subtasks: Subtasks, shape: FuseShape) -> list[str]:
    """Run the loop. Return the reason, if any, why the plan has too few items."""
    run = subtasks.run
    listing, problems = await _list_items(subtasks, shape.items)
    pending = subtasks.add(Subtask(index, str(index + 1), item, "", ()) for index, item in enumerate(listing.items))
    checklist = "\n".join(f"- {line}" for line in (*listing.checklist, *(f'It says "{x}".' for x in listing.labels)))
    latest: dict[int, Attempt] = {}
    taken: dict[str, str] = {}  # each passing result, normalised, and its item

    async def produce(part: Subtask, number: int) -> None:
        task = prompt("item", item=subtasks.brief(part) or "", checklist=checklist)
        if last := latest.get(part.index):
            task = prompt("requeued", task=task, reasons="\n".join(last.reasons), reply=clip(last.answer, 8000))
        attempt = await subtasks.answer(part, task, f"{part.lane}/{number}")
        reasons = attempt.reasons or _missing_labels(attempt.answer, listing.labels)
        reasons = reasons or await _judged(subtasks, f"{part.lane}/{number}/judge", part, attempt, checklist)
        latest[part.index] = replace(attempt, verdict="failed" if reasons else "answered", reasons=reasons)

    for number in range(run.options.attempts or ROUNDS):
        await run_concurrently(pending, partial(produce, number=number), run.options.concurrency)
        for part in pending:  # in order, so that the same one is the duplicate when the run is resumed
            attempt = latest[part.index]
            if not attempt.reasons and (first := taken.setdefault(_normalised(attempt.answer), part.id)) != part.id:
                latest[part.index] = replace(attempt, verdict="failed", reasons=(f"It repeats item {first}'s result",))
            subtasks.settle(part, latest[part.index])
        pending = [part for part in pending if latest[part.index].reasons]
    return problems


async def _list_items(subtasks: Subtasks, wanted: int) -> tuple[ItemList, list[str]]:
    run, items, first = subtasks.run, dict[str, str](), None
    empty_plans = batch = 0
    why = "it only repeats itself"
    while len(items) < wanted and empty_plans < MAX_EMPTY_PLANS:
        count, known = min(wanted - len(items), MAX_PLANNED), clip("\n".join(items.values()), MAX_INPUTS)
        question = prompt("list_items", task=subtasks.task, count=str(count), known=known or "None yet.")
        agent, before = roles.reader(run.notes, "planner"), len(items)
        listing, attempt = await ask_for(run, f"planner/{(batch := batch + 1)}", run.handles, agent, question, _listing)
        if not listing:
            why = " ".join(attempt.reasons)
            break
        first = first or listing
        for item in listing.items:
            items.setdefault(_normalised(item), item)
        empty_plans = empty_plans + 1 if len(items) == before else 0
    problems = [f"The planner found {len(items)} of {wanted} distinct items: {why}"] * (len(items) < wanted)
    return replace(first or ItemList(()), items=tuple(items.values())[:wanted]), problems


def _listing(value: Any) -> ItemList:
    listing = msgspec.convert(value, ItemList)
    if not listing.checklist:
        raise ValueError("Its checklist is empty.")
    return listing


def _normalised(text: str) -> str:
    return " ".join(re.findall(r"[\w+#]+", text.casefold()))


def _missing_labels(result: str, labels: Sequence[str]) -> tuple[str, ...]:
    return tuple(f'It does not say "{label}"' for label in labels if label.casefold() not in result.casefold())


async def _judged(subtasks: Subtasks, key: str, part: Subtask, attempt: Attempt, checklist: str) -> tuple[str, ...]:
    """Have a fresh agent judge a result, on another engine if possible, and return its objections.

    A judge that gives no finding does not pass the result.
    """
    run = subtasks.run
    others = [handle for handle in run.handles if handle.name != attempt.engine]
    question = prompt(
        "judge", task=subtasks.task, item=part.task, checklist=checklist, result=clip(attempt.answer, MAX_INPUTS)
    )
    read = partial(msgspec.convert, type=ItemFinding)
    finding, judge = await ask_for(run, key, others or run.handles, roles.reader("", "judge"), question, read)
    if not finding:
        return judge.reasons
    return () if finding.passes else finding.reasons or ("The judge refused it",)
