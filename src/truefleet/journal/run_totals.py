"""Keep totals across runs. They are updated in the same transaction that stores the events."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal, NamedTuple

from truefleet.journal.events import Allowed, Billed, Called, Dispatched, Event, Reported, Scored

Grouping = Literal["day", "engine", "pool", "project"]
ADD_SPEND = """INSERT INTO spend VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
    usd = usd + excluded.usd, tokens = tokens + excluded.tokens, calls = calls + excluded.calls,
    open = open + excluded.open, unpriced = unpriced + excluded.unpriced"""


class Spent(NamedTuple):
    """Total spending for one group. Reservations count as spent until they are settled."""

    name: str
    usd: float
    tokens: int
    calls: int
    unpriced: int  # calls whose cost is unknown, and so not in `usd`


class Score(NamedTuple):
    time: float
    engine: str
    agent: str
    task_type: str
    outcome: str
    seconds: float | None
    steers: int


class Task(NamedTuple):
    """A task sent to a gateway. Its outcome is what the agent reported, and proves nothing."""

    run: str
    time: float
    agent: str
    task_type: str
    prompt: str
    outcome: str
    seconds: float | None
    steers: int
    tokens: int | None


class Export(NamedTuple):
    """The totals without the events, whose text may hold secrets."""

    tasks: list[Task]
    scores: list[Score]
    spend: list[tuple[str, str, str, str, float, int, int, int, int]]


def update(db: sqlite3.Connection, run: str, time: float, events: Iterable[Event]) -> None:
    spend: defaultdict[tuple[str, ...], list[tuple[float, ...]]] = defaultdict(list)

    def add(call: Called, *amounts: float) -> None:
        spend[call.pool, call.day, run, call.engine].append(amounts)

    for event in events:
        if type(event) is Called:
            add(event, event.usd or 0, event.tokens, 1, 1, event.usd is None)
        elif type(event) is Billed:
            call = event.call
            unpriced = (event.usd is None) - (call.usd is None)
            add(call, (event.usd or 0) - (call.usd or 0), event.tokens - call.tokens, -event.is_unused, -1, unpriced)
        elif type(event) is Allowed:
            most, sign = event.most, -1 if event.is_over else 1
            add(most, sign * (most.usd or 0), sign * most.tokens, 0, sign, 0)
        elif type(event) is Scored:
            score = Score(time, event.engine, event.agent, event.task_type, event.outcome, event.seconds, event.steers)
            db.execute("INSERT INTO scores VALUES (?, ?, ?, ?, ?, ?, ?)", score)
        elif type(event) is Dispatched:
            task = Task(run, time, event.agent, event.task_type, event.prompt, "pending", None, 0, None)
            db.execute("INSERT INTO tasks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", task)
        elif type(event) is Reported:
            tokens = event.usage and event.usage.prompt + event.usage.output
            statement = "UPDATE tasks SET outcome = ?, seconds = ?, steers = ?, tokens = ? WHERE run = ?"
            db.execute(statement, [event.outcome, event.seconds, event.steers, tokens, run])
    for key, rows in spend.items():
        db.execute(ADD_SPEND, (*key, *map(sum, zip(*rows, strict=True))))


def spent(db: sqlite3.Connection, by: Grouping, since: str = "", pool: str = "") -> list[Spent]:
    """Return the spending by group. `since` is a date, or a prefix of one such as 2027-01."""
    project = "(SELECT project FROM runs WHERE id = run UNION ALL SELECT project FROM pruned WHERE id = run)"
    query = f"""SELECT coalesce({project if by == "project" else by}, '(restored)'),
        round(sum(usd), 8), sum(tokens), sum(calls), sum(unpriced)
        FROM spend WHERE day >= ? {"AND pool = ?" * bool(pool)} GROUP BY 1 ORDER BY 1"""
    return list(map(Spent._make, db.execute(query, [since, *[pool] * bool(pool)])))


def month_of(db: sqlite3.Connection, pool: str, month: str) -> tuple[float, int, list[str]]:
    """Return a pool's dollars and tokens for the month, and the runs that hold open reservations."""
    query = """SELECT total(usd), total(tokens), group_concat(CASE WHEN open THEN run END)
        FROM spend WHERE pool = ? AND day >= ?"""
    usd, tokens, runs = db.execute(query, [pool, month]).fetchone()
    return usd, int(tokens), runs.split(",") if runs else []


def queue_spend(db: sqlite3.Connection, day: str) -> tuple[float, list[str]]:
    """Return what queued runs have spent and reserved on that day, and those of them with open reservations."""
    query = """SELECT total(usd), group_concat(DISTINCT CASE WHEN open THEN run END) FROM spend WHERE day = ?
        AND (SELECT json_extract(CAST(body AS TEXT), '$.setting.queued') FROM events
            WHERE events.run = spend.run AND seq = 0 AND json_valid(CAST(body AS TEXT))) IS NOT NULL"""
    usd, runs = db.execute(query, [day]).fetchone()
    return usd, runs.split(",") if runs else []


def scores(db: sqlite3.Connection, engine: str, most: int) -> list[Score]:
    """Return the engine's latest scores."""
    query = "SELECT * FROM scores WHERE engine = ? ORDER BY time DESC LIMIT ?"
    return list(map(Score._make, db.execute(query, [engine, most])))


def all_scores(db: sqlite3.Connection) -> list[Score]:
    return list(map(Score._make, db.execute("SELECT * FROM scores")))


def tasks(db: sqlite3.Connection, *, only_pending: bool = False) -> list[Task]:
    """Return the gateway tasks, oldest first."""
    query = f"SELECT * FROM tasks {'WHERE seconds IS NULL' * only_pending} ORDER BY time"
    return list(map(Task._make, db.execute(query)))


def calling(db: sqlite3.Connection, engine: str) -> list[str]:
    """Return the runs that have an unsettled call to the engine."""
    return [run for (run,) in db.execute("SELECT run FROM spend WHERE engine = ? AND open", [engine])]


def export(db: sqlite3.Connection) -> Export:
    return Export(tasks(db), all_scores(db), db.execute("SELECT * FROM spend").fetchall())


def restore(db: sqlite3.Connection, saved: Export) -> None:
    """Import the saved rows that the database lacks."""
    db.execute("BEGIN IMMEDIATE")
    with db:
        known = set(all_scores(db))
        db.executemany("INSERT INTO scores VALUES (?, ?, ?, ?, ?, ?, ?)", [s for s in saved.scores if s not in known])
        db.executemany("INSERT OR IGNORE INTO tasks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", saved.tasks)
        db.executemany("INSERT OR IGNORE INTO spend VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", saved.spend)
