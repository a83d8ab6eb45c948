"""Choose which of the project's knowledge a task is given, within a hard size budget."""

import contextlib
import itertools
import os
import re
from collections.abc import Callable, Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from truefleet.core.errors import StorageError
from truefleet.core.grammars import language
from truefleet.core.options import Tier
from truefleet.core.text import printable, some
from truefleet.knowledge import graph
from truefleet.knowledge.claims import ON_RECORD, USABLE, Claims, Status
from truefleet.knowledge.decisions import Decisions, gist
from truefleet.knowledge.location import Location, strictest
from truefleet.knowledge.memory import Claim
from truefleet.knowledge.objectives import Objectives
from truefleet.knowledge.ranking import rank
from truefleet.knowledge.skills import Skills
from truefleet.knowledge.text_search import COMMON, MAX_TERMS, Match, search, terms, words_of
from truefleet.workspace.git import Git

Kind = Literal["objective", "decision", "claim", "file", "neighbours", "skill"]
# `low` gives only the claims that the journal backs, and `high` adds the graph around the likeliest files.
Weight = Literal["none", "low", "default", "high"]
# Each kind's heading, and its share: how many of its items are taken in each round while the budget lasts.
SECTIONS: dict[Kind, tuple[str, int]] = {
    "objective": ("Objectives:", 1),
    "decision": ("Decisions in force:", 2),
    "claim": ("What earlier runs showed:", 2),
    "file": ("Files that may matter, likeliest first:", 5),
    "neighbours": ("Around them:", 1),
    "skill": ("Skills that may fit:", 1),
}
MAX_PER_KIND = 6  # items of one kind, except files
MAX_DECISIONS = 40
IN_FORCE = "it is in force, and there is room for it"  # a decision binds a task even if they share no word
LATEST_CLAIMS = 300
LONGEST_ITEM = 600


class Item(Struct, frozen=True):
    kind: Kind
    name: str
    text: str
    why: str
    tier: Tier = "low"


class Briefing(Struct, frozen=True):
    text: str = ""  # exactly what agents are given
    items: tuple[Item, ...] = ()
    left_out: tuple[Item, ...] = ()  # over the budget, or unsafe


def brief(
    place: Location,
    task: str,
    budget: int,
    lead_in: Callable[[Tier], str],
    is_safe: Callable[[str], bool],
    weight: Weight,
) -> Briefing:
    """Build a task's briefing. `lead_in` returns its opening text, given the strictest tier of its items."""

    def text(items: list[Item]) -> str:
        groups = (
            (heading, [f"- {e.text}" for e in items if e.kind == kind]) for kind, (heading, _) in SECTIONS.items()
        )
        tier = strictest(item.tier for item in items)
        return "\n\n".join([lead_in(tier), *("\n".join([heading, *rows]) for heading, rows in groups if rows)])

    if weight == "low":
        found = [_claims(place, task, ON_RECORD)]
    else:
        found = [find(place, task) for find in (_objectives, _decisions, _claims, _files, _skills)]
    if weight == "high":
        found.append(_neighbours(place, task))
    ranked = [(at / SECTIONS[item.kind][1], item) for items in found for at, item in enumerate(items)]
    taken: list[Item] = []
    left_out = []
    for _, item in sorted(ranked, key=lambda pair: (pair[1].why == IN_FORCE, pair[0])):
        if not is_safe(item.text):
            left_out.append(replace(item, why="it looks like orders for the agent"))
        elif len(text([*taken, item])) > budget:
            left_out.append(replace(item, why="the budget has no room for it"))
        else:
            taken.append(item)
    taken.sort(key=lambda item: list(SECTIONS).index(item.kind))
    return Briefing(text(taken) if taken else "", tuple(taken), tuple(left_out))


def _shared_words_reason(match: Match) -> str:
    return f"it shares words with the task: {', '.join(match.words[:6])}"


def _truncate(text: str, limit: int = LONGEST_ITEM) -> str:
    """Shorten text at a space, since the scrubber would not recognise a secret that is cut in two."""
    return text if len(text) <= limit else f"{text[:limit].rpartition(' ')[0]} ..."


def _objectives(place: Location, task: str) -> Iterator[Item]:
    objectives = Objectives(place)
    if not (pages := [page for page in objectives.all() if page.status == objectives.in_force]):
        return
    reasons = {page: "the task names it" for page, _ in objectives.served_by(task) if page in pages}
    for match in search(task, [(page.title, page.text) for page in pages]):
        if match.is_close:
            reasons.setdefault(pages[match.at], _shared_words_reason(match))
    for each in objectives.progress(list(reasons)[:MAX_PER_KIND]):
        tier = strictest([each.page.tier, *(effort.tier for effort in each.efforts)])
        yield Item("objective", each.page.id, _truncate(str(each), 2 * LONGEST_ITEM), reasons[each.page], tier)


def _decisions(place: Location, task: str) -> Iterator[Item]:
    pages = [page for page in Decisions(place).all() if page.status == Decisions.in_force]
    matches = search(task, [(f"{page.id} {page.title}", page.text) for page in pages])
    reasons = {
        pages[match.at]: _shared_words_reason(match)
        for match in [match for match in matches if match.is_close][:MAX_PER_KIND]
    }
    for page in itertools.islice(dict.fromkeys([*reasons, *reversed(pages)]), MAX_DECISIONS):
        text = f"{page.title} ({page.path}): {_truncate(gist(page))}"
        yield Item("decision", page.id, text, reasons.get(page, IN_FORCE), page.tier)


def _claims(place: Location, task: str, wanted: tuple[Status, ...] = USABLE) -> Iterator[Item]:
    claims = Claims(place)
    known = claims.memory.all(Claim, LATEST_CLAIMS)
    reasons = {at: "it says how the project is checked" for at, claim in enumerate(known) if claim.kind == "command"}
    reasons = dict(list(reasons.items())[: MAX_PER_KIND // 2])
    reasons |= {
        m.at: _shared_words_reason(m) for m in search(task, [(" ".join(c.files), c.text) for c in known]) if m.is_close
    }
    seen: set[str] = set()
    for at, each in zip(reasons, claims.weigh(known[at] for at in reasons), strict=True):
        claim = each.claim
        if each.status in wanted and claim.text not in seen and all(map(place.may_read, claim.files)):
            seen.add(claim.text)
            origin = f"run {claim.source.run}" if claim.source else "the owner"
            yield Item(
                "claim", claim.id, f"{_truncate(claim.text)} ({each.status} by {origin})", reasons[at], claim.tier
            )
            if len(seen) == MAX_PER_KIND:
                return


def _from_graph(find: Callable[[graph.CodeGraph, str], Iterator[Item]]) -> Callable[[Location, str], Iterator[Item]]:
    def opened(place: Location, task: str) -> Iterator[Item]:
        if (place.state / graph.FILE).exists():
            # A damaged cache must not stop a run. The next update reports the damage.
            with contextlib.suppress(StorageError), graph.CodeGraph(place) as known:
                yield from find(known, task)

    return opened


@_from_graph
def _files(known: graph.CodeGraph, task: str) -> Iterator[Item]:
    words = [word for word in terms(task) if len(word) > 3]
    ranked = rank(known, task)
    if others := _other_files(known, task, [each.path for each in ranked]):
        yield from (Item("file", path, path, "its path fits the task") for path in others)
        return
    for each in ranked:
        names = {symbol.name: symbol.name.lower() for symbol in known.outline(each.path).symbols}
        fits = {name: sum(map(lowered.__contains__, words)) for name, lowered in names.items()}
        best = ", ".join(sorted(filter(fits.get, fits), key=lambda name: (-fits[name], len(name)))[:3])
        yield Item("file", each.path, f"{each.path}: {best}".rstrip(": "), each.why)


def _other_files(known: graph.CodeGraph, task: str, ranked: list[str]) -> list[str]:
    """Return non-source files, if the task's first line matches their paths better than any source file.

    The graph holds only source files, so for a task about a workflow or a setting it would offer unrelated ones.
    """
    headline = task.strip().partition("\n")[0].lower()
    words = {word.removesuffix("s") for word in re.findall(r"[a-z\d]+", headline) if word not in COMMON}

    def fit(text: str) -> int:
        return len(words & {word.removesuffix("s") for word in words_of(text.encode(errors="replace")).lower().split()})

    patterns = [f":(icase)*{word}*" for word in words if len(word) > 1][:MAX_TERMS]
    listed = os.fsdecode(Git(known.place.root).attempt("ls-files", "-z", "--", *patterns).stdout) if patterns else ""
    fits = {path: fit(path) for path in listed.split("\0") if not language(path)}
    sources = (" ".join([path, *(symbol.name for symbol in known.outline(path).symbols)]) for path in ranked)
    best = max(fits.values(), default=0)
    if 2 * best < len(words) or best <= max(map(fit, sources), default=0):
        return []
    return [path for path in fits if fits[path] == best and printable(path) == path and known.place.may_read(path)][
        :MAX_PER_KIND
    ]


@_from_graph
def _neighbours(known: graph.CodeGraph, task: str) -> Iterator[Item]:
    for node in known.nodes([each.path for each in rank(known, task, MAX_PER_KIND // 2)]):
        groups = {"imports": node.imports, "is imported by": node.imported_by, "changes with": node.changes_with}
        if text := "; ".join(f"{verb} {some(paths, 5)}" for verb, paths in groups.items() if paths):
            yield Item("neighbours", node.path, f"{node.path} {text}", "it is among the likeliest files")


def _skills(place: Location, task: str) -> Iterator[Item]:
    for skill, match in [pair for pair in Skills(place).search(task) if pair[1].is_close][: MAX_PER_KIND // 2]:
        # A skill in the project is read on demand. A curated skill has no file that a coding CLI could open.
        more = f" To use it, read {skill.path}." if skill.path else f"\n{skill.body}"
        if len(more) > 3 * LONGEST_ITEM:
            more = f"\n{skill.body.partition(chr(10) * 2)[0]}"
        yield Item(
            "skill",
            skill.name,
            f"{skill.name}: {_truncate(skill.description)}{more}",
            _shared_words_reason(match),
            skill.tier,
        )
