"""The repository graph: files, symbols, imports and references. It is a cache, and can always be built again."""

import contextlib
import itertools
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Self

import msgspec
from msgspec import Struct

from truefleet.core.errors import UsageError
from truefleet.core.grammars import GRAMMARS
from truefleet.knowledge import git_history
from truefleet.knowledge.file_content import text_of
from truefleet.knowledge.location import Location, connect, stored
from truefleet.knowledge.outline import Outline, uses
from truefleet.knowledge.text_search import TOKENIZER, any_of, prose, whole

if TYPE_CHECKING:
    from truefleet.knowledge.graph_indexer import Scanned

FILE = "graph-1.db"  # the number is the format's version
SCHEMA = f"""
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS files (
        id INTEGER PRIMARY KEY, path TEXT UNIQUE, stamp TEXT, blob TEXT, skipped TEXT, outline BLOB);
    CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5 (path, symbols, body, {TOKENIZER});
    CREATE TABLE IF NOT EXISTS commits (id INTEGER PRIMARY KEY, hash TEXT UNIQUE, age INTEGER, paths TEXT);
    CREATE VIRTUAL TABLE IF NOT EXISTS messages USING fts5 (message, {TOKENIZER});
"""
BATCH = 500  # files in one transaction, so that readers wait little
SETTLED_NS = 2 * 10**9  # a file younger than this could change again without its timestamps changing
MAX_FOUND = 200


class IndexStats(Struct, frozen=True):
    files: int
    parsed: int  # by this update
    removed: int
    skipped: dict[str, int]  # by reason


class Site(Struct, frozen=True):
    path: str
    line: int
    text: str

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.text}"


class CodeNode(Struct, frozen=True):
    """One file."""

    path: str
    symbols: list[Site]
    imports: list[str]  # files of the project
    libraries: list[str]
    imported_by: list[str]
    changes_with: list[str]

    def __str__(self) -> str:
        groups = {
            "Defines": [f"{site.line}: {site.text}" for site in self.symbols],
            "Imports": self.imports + self.libraries,
            "Imported by": self.imported_by,
            "Changes with": self.changes_with,
        }
        return "\n".join([self.path, *("\n  ".join([f"{name}:", *rows]) for name, rows in groups.items() if rows)])


class CodeGraph:
    """A project's code graph. The graph of an agent's copy is held in memory, and starts from the project's."""

    def __init__(self, place: Location, *, in_memory: bool = False) -> None:
        self.place = place
        self.file = place.state / FILE
        with stored(self.file):
            if not in_memory:
                place.open_state()
            self.db = connect(":memory:" if in_memory else self.file)
            if in_memory and self.file.exists():
                with contextlib.closing(connect(self.file)) as project_db:
                    project_db.backup(self.db)
            self.db.executescript(SCHEMA)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self.db.close()
        if isinstance(error, sqlite3.Error):
            with stored(self.file):
                raise error

    def update(self, paths: Iterable[str] | None = None, is_over: Callable[[], bool] = lambda: False) -> IndexStats:
        """Parse the files that changed. Once `is_over` returns true, leave the rest for the next update."""
        from truefleet.knowledge.graph_indexer import scan
        from truefleet.knowledge.sources import sources, visible

        place, settled = self.place, time.time_ns() - SETTLED_NS
        found = sources(place.root, visible(place.project) if paths is None else paths, GRAMMARS, place.project.root)
        stamps = {
            path: f"{status.st_ctime_ns} {status.st_mtime_ns} {status.st_size}" if status.st_ctime_ns < settled else ""
            for path, status in found.items()
        }
        known = {path: (stamp, blob) for path, stamp, blob in self.db.execute("SELECT path, stamp, blob FROM files")}
        gone, parsed = known.keys() - stamps.keys(), 0
        blobs = {path: blob for path, (_, blob) in known.items()}
        jobs = [
            (path, blobs.get(path, "")) for path, now in stamps.items() if not now or known.get(path, [0])[0] != now
        ]
        self.remove(gone)
        with contextlib.closing(scan(place.root, jobs)) as scanned:
            rows = itertools.takewhile(lambda _: not is_over(), scanned)
            while batch := list(itertools.islice(rows, BATCH)):
                with self._writing():
                    for row in batch:
                        if row.blob == blobs.get(row.path):
                            self.db.execute("UPDATE files SET stamp = ? WHERE path = ?", [stamps[row.path], row.path])
                        else:
                            self._put(row, stamps[row.path])
                            parsed += bool(row.words)
        with self._writing():
            git_history.update(self.db, place.project)
        counts = dict(self.db.execute("SELECT skipped, count(*) FROM files GROUP BY skipped"))
        return IndexStats(counts.pop("", 0), parsed, len(gone), counts)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        self.db.execute("BEGIN IMMEDIATE")
        with self.db:
            yield

    def remove(self, paths: Iterable[str]) -> None:
        with self._writing():
            for path in paths:
                self._drop(path)

    def _put(self, row: "Scanned", stamp: str) -> None:
        self._drop(row.path)
        values = row.path, stamp, row.blob, row.skipped, row.outline
        number = self.db.execute("INSERT INTO files VALUES (NULL, ?, ?, ?, ?, ?)", values).lastrowid
        if row.words:
            self.db.execute("INSERT INTO words (rowid, path, symbols, body) VALUES (?, ?, ?, ?)", [number, *row.words])

    def _drop(self, path: str) -> None:
        if row := self.db.execute("SELECT id FROM files WHERE path = ?", [path]).fetchone():
            self.db.execute("DELETE FROM words WHERE rowid = ?", row)
            self.db.execute("DELETE FROM files WHERE id = ?", row)

    def orphans(self) -> list[str]:
        return [path for (path,) in self.db.execute("SELECT path FROM files") if not (self.place.root / path).exists()]

    def outline(self, path: str) -> Outline:
        return dict(self._outlines("WHERE path = ?", path)).get(path, Outline())

    def _outlines(self, clause: str = "", *values: str) -> Iterator[tuple[str, Outline]]:
        for path, packed in self.db.execute(f"SELECT files.path, outline FROM files {clause}", values):
            if packed and self.place.may_read(path):
                yield path, msgspec.msgpack.decode(packed, type=Outline)

    def _matching(self, query: str) -> Iterator[tuple[str, Outline]]:
        return self._outlines("JOIN words ON words.rowid = id WHERE words MATCH ? ORDER BY rank", query)

    def search(self, query: str) -> list[Site]:
        """Return the symbols whose name has all the words of `query`, the closest first."""
        words = prose(query).lower().split()
        parts = [word for word in words if not any(other != word and other in word for other in words)]
        found = [
            (len(symbol.name), site)
            for path, outline in (self._matching(f"symbols: ({any_of(words)})") if words else ())
            for symbol, site in zip(outline.symbols, _sites(path, outline), strict=True)
            if all(part in f"{symbol.owner}.{symbol.name}".lower() for part in parts)
            and any(part in symbol.name.lower() for part in parts)
        ]
        return [site for _, site in sorted(found, key=lambda pair: pair[0])[:MAX_FOUND]]

    def references(self, name: str, shown: Callable[[str], str] = str) -> list[Site]:
        """Find the uses of `name`, by name alone and without definitions. Each file first passes through `shown`."""
        name = name.strip().replace("::", ".").rpartition(".")[2]
        if not name.replace("$", "").isidentifier():
            raise UsageError(f"{name!r} is not the name of a symbol. Give one such as parse_args.")
        found: list[Site] = []
        for path, outline in self._matching(f'body: "{whole(name.encode()).decode()}"'):
            if len(found) >= MAX_FOUND:
                break
            source = self.place.read(path) or b""
            source = shown(text_of(source)).encode()
            lines, defined = source.split(b"\n"), {symbol.line for symbol in outline.symbols if symbol.name == name}
            used = (line for line in uses(path, source, name) if line not in defined)
            found += [Site(path, line, text_of(lines[line - 1]).strip()) for line in used]
        return sorted(found[:MAX_FOUND], key=lambda site: site.path)

    def node(self, path: str) -> CodeNode:
        return next(self.nodes([path]))

    def nodes(self, paths: Iterable[str]) -> Iterator[CodeNode]:
        from truefleet.knowledge.import_resolver import Links

        outlines = dict(self._outlines())
        links = Links(self.place.root, outlines)
        targets = {
            path: {each.name: links.targets(path, each.name) for each in outline.imports}
            for path, outline in outlines.items()
        }
        for path in paths:
            if path not in outlines:
                raise UsageError(f"{path} is not in the graph. Name a source file that is neither ignored nor skipped.")
            importers = (other for other, named in targets.items() if any(path in found for found in named.values()))
            yield CodeNode(
                path,
                sorted(_sites(path, outlines[path]), key=lambda site: site.line),
                sorted({target for found in targets[path].values() for target in found} - {path}),
                [name for name, found in targets[path].items() if not found],
                sorted(set(importers) - {path}),
                [other for other in git_history.changed_with(self.db, path) if other in outlines][:5],
            )


def _sites(path: str, outline: Outline) -> Iterator[Site]:
    for each in outline.symbols:
        yield Site(path, each.line, f"{each.kind} {each.owner}{'.' * bool(each.owner)}{each.name}")
