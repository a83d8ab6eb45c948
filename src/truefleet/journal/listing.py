"""List runs without decoding their events."""

import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

# Each is a subquery for the current row of `runs`. A damaged event is not valid JSON, and counts as missing.
OPENED = "SELECT CAST(body AS TEXT) FROM events WHERE run = id AND seq = 0 AND json_valid(CAST(body AS TEXT))"
VERDICT = """SELECT json_extract(CAST(body AS TEXT), '$.result.verdict') FROM events WHERE run = id
    AND kind IN ('closed', 'resumed') AND json_valid(CAST(body AS TEXT)) ORDER BY seq DESC LIMIT 1"""
SUBTASKS = """SELECT group_concat(atom, ' ') FROM events, json_tree(CAST(body AS TEXT)) WHERE run = runs.id
    AND kind IN ('planned', 'closed') AND json_valid(CAST(body AS TEXT))
    AND (path = '$.parts' OR (path LIKE '$.result.results[%]' AND key = 'task'))"""


class RunLine(NamedTuple):
    run: str
    project: str
    verdict: str  # empty while it has not ended


def lines(db: sqlite3.Connection, project: str | None) -> Iterator[RunLine]:
    """Return a summary of each run, newest first."""
    where = "?1 IS NULL" if project is None else "project = ?1"  # two forms, so that the project index is used
    query = f"SELECT id, project, coalesce(({VERDICT}), '') FROM runs WHERE {where} ORDER BY number DESC"
    return map(RunLine._make, db.execute(query, [project]))


def searchable(db: sqlite3.Connection, project: str | None) -> dict[str, str]:
    """Return each run's command, task, sub-tasks and engines as one text."""
    called = dict(db.execute("SELECT run, group_concat(engine, ' ') FROM spend GROUP BY run"))
    query = f"""SELECT id, json_extract(opened, '$.command') AS command, json_extract(opened, '$.task'),
        json_extract(opened, '$.options.engines') FROM (SELECT id, ({OPENED}) AS opened FROM runs
        WHERE ?1 IS NULL OR project = ?1 LIMIT -1) WHERE opened IS NOT NULL"""  # the LIMIT has `opened` read only once
    texts = {}
    for run, command, task, named in db.execute(query, [project]):
        parts = (
            db.execute(f"SELECT ({SUBTASKS}) FROM runs WHERE id = ?", [run]).fetchone()[0] if command == "fuse" else ""
        )
        texts[run] = f"{command} {task} {parts or ''} {called.get(run) or named or ''}"
    return texts


def with_refusals(db: sqlite3.Connection) -> set[str]:
    """Return the runs that have an event for which `event_text.is_refusal` is true."""
    query = """SELECT DISTINCT run FROM events WHERE kind IN ('blocked', 'refused', 'flagged')
        OR (kind IN ('decided', 'gated', 'answered') AND json_valid(CAST(body AS TEXT)) AND (
            json_extract(CAST(body AS TEXT), '$.action') != 'allow'
            OR json_extract(CAST(body AS TEXT), '$.problems') IS NOT NULL
            OR json_extract(CAST(body AS TEXT), '$.is_allowed') = 0))"""
    return {run for (run,) in db.execute(query)}


def called_engines(db: sqlite3.Connection, run: str) -> tuple[str, ...]:
    """Return the engines that the run has called, in the order of their first calls."""
    query = """SELECT json_extract(CAST(body AS TEXT), '$.engine') AS engine FROM events WHERE run = ?
        AND kind IN ('called', 'taken') AND json_valid(CAST(body AS TEXT)) GROUP BY engine ORDER BY min(seq)"""
    return tuple(str(engine) for (engine,) in db.execute(query, [run]))


def starts_and_stops(db: sqlite3.Connection, run: str) -> list[tuple[str, float, float]]:
    """Return the kind and time of each event that starts or stops the run's work, and the time of the one before it."""
    query = """SELECT kind, CAST(time AS REAL), (SELECT CAST(time AS REAL) FROM events AS earlier WHERE run = ?1
            AND earlier.seq <= max(events.seq - 1, 0) AND kind NOT IN ('applied', 'undone', 'replied')
            ORDER BY seq DESC LIMIT 1)
        FROM events WHERE run = ?1 AND kind IN ('opened', 'resumed', 'closed', 'asked', 'answered') ORDER BY seq"""
    return db.execute(query, [run]).fetchall()


def ended(db: sqlite3.Connection, run: str) -> float:
    """Return the time of the run's last activity, not counting `apply` and `undo`."""
    query = "SELECT time FROM events WHERE run = ? AND kind NOT IN ('applied', 'undone') ORDER BY seq DESC LIMIT 1"
    return float(next(db.execute(query, [run]), [0])[0])


def event_counter(db: sqlite3.Connection, run: str | None) -> int:
    """Return a counter that grows with every event of `run`, or of any run if that is None."""
    query = "SELECT max(seq) FROM events WHERE run = ?" if run else "SELECT max(rowid) FROM events"
    return int(db.execute(query, [run] if run else []).fetchone()[0] or 0)


class Waiting(NamedTuple):
    run: str
    task: str  # its first 200 characters
    queued: str  # as JSON
    verdict: str | None  # None while it is under way


def waiting(db: sqlite3.Connection, project: str | None) -> list[Waiting]:
    """Return the queued tasks that have not ended, oldest first: not started, paused, or running."""
    query = f"""
        SELECT id, substr(json_extract(opened, '$.task'), 1, 200), json_extract(opened, '$.setting.queued') AS queued,
            verdict
        FROM (SELECT number, id, ({OPENED}) AS opened, ({VERDICT}) AS verdict
            FROM runs WHERE ?1 IS NULL OR project = ?1)
        WHERE coalesce(verdict, 'paused') IN ('queued', 'paused') AND queued IS NOT NULL ORDER BY number"""
    return list(map(Waiting._make, db.execute(query, [project])))


def with_request_field(db: sqlite3.Connection, project: str, field: str) -> list[tuple[str, str | int]]:
    """Return each run of the project whose request has that field, with its value. Newest first."""
    query = """SELECT id, json_extract(CAST(body AS TEXT), ?2) AS value FROM runs JOIN events ON run = id AND seq = 0
        WHERE project = ?1 AND json_valid(CAST(body AS TEXT)) AND value IS NOT NULL ORDER BY number DESC"""
    return db.execute(query, [project, f"$.setting.{field}"]).fetchall()
