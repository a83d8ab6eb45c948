"""Gather the data for each page, and render it."""

import asyncio
import threading
import time
from functools import lru_cache
from pathlib import Path

from truefleet.app import knowledge_api
from truefleet.core.errors import TruefleetError
from truefleet.core.home import state_dir
from truefleet.core.options import Options
from truefleet.install import pools, providers
from truefleet.journal.reader import Reader
from truefleet.knowledge.facade import Knowledge
from truefleet.ops import monitor
from truefleet.ops.trust_history import DAY_SECONDS, trust_over_time
from truefleet.records import audit, history, inbox, search, verify
from truefleet.records.review import Review
from truefleet.records.run_view import GROUPS, RunView, run_view
from truefleet.records.timeline import Timeline
from truefleet.web import plots, run_tabs
from truefleet.web.background_value import BackgroundValue
from truefleet.web.diff_rows import shown_file
from truefleet.web.query import ListPage, Query
from truefleet.web.rendering import render
from truefleet.workspace.project import Project

RUNS, AUDITED, IN_INBOX = 50, 20, 20  # on one page
DAYS = 30


async def _health() -> monitor.FleetHealth | None:
    return None if history.standing_fleet().is_empty else await monitor.health()


async def _not_intact() -> list[verify.Verification]:
    return [each for each in await asyncio.to_thread(verify.verify_all) if not each.is_intact]


class Pages:
    def __init__(self, cwd: Path) -> None:
        self.project = Project.find(cwd).root
        self._timeline = lru_cache(8)(Timeline)
        self._reading = threading.Lock()
        self._pools = BackgroundValue(lambda: providers.providers(cwd=self.project))
        self._surveyed: Options | None = None  # the settings that `_pools` was computed with
        self._health, self._not_intact = BackgroundValue(_health), BackgroundValue(_not_intact)

    def inbox(self, query: Query) -> str:
        with Reader(state_dir()) as reader:
            is_known = query.project in reader.projects() and Path(query.project).is_dir()
        chosen = query.project if is_known or query.project == "all" else str(self.project)
        counts = inbox.open_runs(besides=chosen) | ({} if chosen == "all" else {chosen: 0})
        projects = {str(self.project): 0} | dict(sorted(counts.items()))
        root = str(self.project) if chosen == "all" else chosen
        found = inbox.inbox(cwd=root, everywhere=chosen == "all", limit=IN_INBOX * max(query.page, 1))
        groups = {group: [view for view in found.items if view.group == group] for group in GROUPS}
        return render("inbox", query=query, projects=projects, chosen=chosen, root=root, inbox=found, groups=groups)

    def runs(self, query: Query) -> str:
        found = search.search(
            query.q, show=query.show, project=query.project or None, skip=query.skipped(RUNS), limit=RUNS
        )
        return render("runs", query=query, found=found, filters=search.FILTERS, project=str(self.project))

    def run(self, query: Query) -> str:
        view = run_view(query.run)
        with self._reading:
            timeline = self._timeline(view.run)
            timeline.catch_up()
            values = run_tabs.values(query, view, timeline)
            return render(f"run_{query.tab}", query=query, run=view, timeline=timeline, **values)

    def file(self, query: Query) -> str:
        """Render one file of a change. A review page fetches each file as it comes into view."""
        review = Review(history.show(query.run), query.show or "all")
        unfolded = [int(start) for start in query.unfold.split(",") if 0 < len(start) < 10]
        return render("file", shown=shown_file(review, review.file(query.file), unfolded))

    async def fleet(self, query: Query) -> str:
        options = await asyncio.to_thread(providers.options_in, self.project)
        if not self._pools.is_pending:
            is_changed, self._surveyed = options != self._surveyed, options
            await self._pools.refresh(at_once=is_changed)
        await self._health.refresh()
        return await asyncio.to_thread(self._fleet, options)

    def _fleet(self, options: Options) -> str:
        days = [time.strftime("%Y-%m-%d", time.gmtime(time.time() - ago * DAY_SECONDS)) for ago in range(DAYS)][::-1]
        recent = providers.spend(by=("day", "engine"), since=days[0])
        daily = {each.name: each.spent_usd for each in recent.by["day"]}
        with Reader(state_dir()) as reader:
            now = [pools.with_usage(reader.db, pool, options) for pool in self._pools.answer or ()]
        return render(
            "fleet",
            survey=self._pools,
            pools=[pool for pool in now if pool.state != "unused" or pool.month.calls],
            health=self._health,
            days=days,
            month=providers.spend(by=()),
            recent=recent,
            bars=plots.bars([daily.get(day, 0) for day in days]),
            courses=[(course, plots.curve(course.scores)) for course in trust_over_time(days=DAYS)],
        )

    def knowledge(self, query: Query) -> str:
        words = query.q.casefold().split()
        found = {
            kind: [each for each, text in items if all(word in text.casefold() for word in words)]
            for kind, items in _with_shown_text(knowledge_api.knowledge_of(self.project)).items()
        }
        kind = query.show if query.show in found else next(filter(found.get, found), "decisions")
        return render("knowledge", query=query, found=found, kind=kind, leaf=ListPage.of(found[kind], RUNS, query.page))

    async def audit(self, query: Query) -> str:
        if query.show == "damaged":  # every signature on this machine is checked, which can take seconds
            await self._not_intact.refresh()
        return await asyncio.to_thread(self._audit, query)

    def _audit(self, query: Query) -> str:
        faulty = {each.run: each for each in self._not_intact.answer or ()} if query.show == "damaged" else {}
        among = (
            faulty.keys() if query.show == "damaged" else search.with_refusals() if query.show == "refusals" else None
        )
        found = search.search(query.q, among=among, skip=query.skipped(AUDITED), limit=AUDITED)
        rows = [(each, _audited(each) if isinstance(each, RunView) else None) for each in found.runs]
        with Reader(state_dir()) as reader:
            gone = [each for each in faulty.values() if not reader.is_listed(each.run)]
        return render("audit", query=query, found=found, rows=rows, gone=gone, scan=self._not_intact)


def _with_shown_text(known: Knowledge) -> dict[str, list[tuple[object, str]]]:
    """Return what a project has learnt, by kind. Each item comes with the text that its row shows."""
    return {
        "decisions": [(page, f"{page} {page.text}") for page in known.decisions.all()],
        "objectives": [
            (each, " ".join([str(each.page), *(f"{step.text} {step.verdict or ''}" for step in each.steps)]))
            for each in known.objectives.progress()
        ],
        "claims": [(each, " ".join([each.claim.text, each.status, *each.claim.files])) for each in known.claims.all()],
        "skills": [(each, f"{each.name} {each.description} {each.status} {each.body}") for each in known.skills.all()],
    }


def _audited(view: RunView) -> audit.Audit | None:
    try:
        with Reader(state_dir()) as reader:
            return audit.audit_of(reader, view.verification)
    except TruefleetError:
        return None
