"""The text of a pull request and of our comments on it."""

import re
from collections.abc import Callable

from msgspec.structs import astuple, replace

from truefleet.core.code_fences import prose
from truefleet.core.result import Result, Waiver
from truefleet.core.text import markdown as escaped
from truefleet.records import commit_message, receipt_text
from truefleet.records.receipt import Receipt

Scrub = Callable[[str], str]  # applied before escaping, which could hide a secret from the scrubber
MARKER = "<!-- truefleet"


def description(summary: str, result: Result, receipt: Receipt, issue: int, commit: str, scrub: Scrub) -> str:
    """Return the agent's summary, the evidence, and what the tests do not pin."""
    lines = tuple(replace(each, command=scrub(each.command)) for each in receipt.lines)
    waivers = Waiver(*(tuple(map(scrub, each)) for each in astuple(receipt.waivers)))
    evidence = receipt_text.markdown(_scrubbed(result, scrub), replace(receipt, lines=lines, waivers=waivers))
    check = f"To repeat the proof: `truefleet verify {commit[:12]} --rerun`"
    blocks = [_plain_text(scrub(summary)), f"Closes #{issue}" if issue else "", evidence, check]
    return "\n\n".join([*filter(None, blocks), marker(str(result.run), commit)])


def reply_comment(result: Result, number: int, is_pushed: bool, scrub: Scrub) -> str:
    """Return the comment that reports the outcome of one round of feedback."""
    result = _scrubbed(result, scrub)
    if is_pushed:
        head = f"I have pushed a commit for that. The whole change is **{result.verdict}** against the first base."
    elif result.branch:
        head = "I have changed nothing for that."
    else:
        head = f"I have pushed nothing: the attempt at that was **{result.verdict}**."
    reasons = "\n".join(f"- {escaped(reason)}" for reason in result.reasons[:5])
    summary = _plain_text(commit_message.without_directives(prose(result.answer))[:2000]) if result.branch else ""
    return "\n\n".join(filter(None, [head, summary, reasons, marker(str(result.run), f"reply {number}")]))


def last_round_comment(run: str, rounds: int) -> str:
    text = f"I have made {rounds} rounds of repairs, which is my limit. A person must take it from here."
    return f"{text}\n\n{marker(run, 'limit')}"


def marker(run: str, what: str) -> str:
    """Return a hidden marker by which we recognise our own text, and so never post it twice."""
    return f"{MARKER} {run} {what} -->"


def is_marked(text: str) -> bool:
    """Return whether truefleet wrote this text. A text that only quotes ours does not end with the marker."""
    return text.rstrip().rpartition("\n")[2].startswith(MARKER)


def _scrubbed(result: Result, scrub: Scrub) -> Result:
    reasons = tuple(map(scrub, result.reasons))
    return replace(result, reasons=reasons, details=scrub(result.details), answer=scrub(result.answer))


def _plain_text(text: str) -> str:
    """Escape an agent's text, so that it mentions nobody, loads no image and triggers no GitLab quick action."""
    paragraphs = (escaped(each) for each in re.split(r"\n\s*\n|\n(?=[-*] )", text.strip()))
    return re.sub(r"(?m)^/", "\u200b/", "\n\n".join(paragraphs))
