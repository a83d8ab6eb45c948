"""The SQLite file that holds every run's events."""

import contextlib
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path

from truefleet.core.errors import StorageError, UsageError

# In order, and never edited once released. The format version is how many have been applied.
MIGRATIONS = (
    (
        "CREATE TABLE runs (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, project TEXT NOT NULL)",
        "CREATE TABLE pruned (id TEXT PRIMARY KEY, project TEXT NOT NULL)",
        "CREATE INDEX runs_by_project ON runs (project)",
        """CREATE TABLE events (
            run TEXT NOT NULL, seq INTEGER NOT NULL, time REAL NOT NULL, kind TEXT NOT NULL,
            body BLOB NOT NULL, mac BLOB NOT NULL, UNIQUE (run, seq))""",
        """CREATE TABLE spend (
            pool TEXT, day TEXT, run TEXT, engine TEXT, usd REAL, tokens INTEGER, calls INTEGER, open INTEGER,
            unpriced INTEGER, PRIMARY KEY (pool, day, run, engine)) WITHOUT ROWID""",
        """CREATE TABLE scores (
            time REAL, engine TEXT, agent TEXT, task_type TEXT, outcome TEXT, seconds REAL, steers INTEGER)""",
        "CREATE INDEX scores_by_engine ON scores (engine, time)",
        "CREATE TABLE holds (name TEXT PRIMARY KEY, fault TEXT, until REAL, message TEXT)",
        """CREATE TABLE tasks (
            run TEXT PRIMARY KEY, time REAL, agent TEXT, task_type TEXT, prompt TEXT, outcome TEXT, seconds REAL,
            steers INTEGER, tokens INTEGER)""",
    ),
)
BUSY_SECONDS = 60
CHECKPOINT_PAGES = 4000  # 16 MB of log. Most commits rewrite the same few pages, which a checkpoint copies only once


def connect(home: Path) -> sqlite3.Connection:
    with stored(home):
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        path = home / "journal.db"
        if not path.exists():
            path.touch(mode=0o600)
            if not any(home.glob(".git*")):
                (home / ".gitignore").write_text("*\n")  # in case the folder is inside a repository
        db = sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute(f"PRAGMA wal_autocheckpoint = {CHECKPOINT_PAGES}")
        if _version(db) != len(MIGRATIONS):
            _migrate(db, path)
    return db


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _migrate(db: sqlite3.Connection, path: Path) -> None:
    _use_wal(db)
    db.execute("BEGIN IMMEDIATE")
    with db:
        if (version := _version(db)) > len(MIGRATIONS):
            raise UsageError(f"{path} has format {version}, from a newer truefleet. Upgrade this one.")
        for migration in MIGRATIONS[version:]:
            for statement in migration:
                db.execute(statement)
        db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


def _use_wal(db: sqlite3.Connection) -> None:
    """Switch to WAL mode, with retries: SQLite does not wait for this lock, and two first runs may race for it."""
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


@contextlib.contextmanager
def stored(home: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        raise failure(home, error) from error


def failure(home: Path, cause: Exception) -> StorageError:
    return StorageError(
        f"Cannot use the journal in {home}: {cause}. Free or open up that place, or set TRUEFLEET_HOME."
    )
