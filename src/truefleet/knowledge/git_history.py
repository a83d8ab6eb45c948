"""Index the project's recent commits: their files and messages. Messages only rank files, and are never shown."""

import sqlite3
from collections import Counter
from collections.abc import Iterator

from truefleet.knowledge.text_search import prose
from truefleet.workspace.git import Git
from truefleet.workspace.project import Project

COMMITS = 1000
MAX_FILES_PER_COMMIT = 20  # a commit that touches more files says nothing about any of them


def update(db: sqlite3.Connection, project: Project) -> None:
    if not project.git_dir:
        return
    git = Git(project.root, {"GIT_NO_LAZY_FETCH": "1"})
    recent = git.attempt("rev-list", "--no-merges", f"-{COMMITS}", "HEAD", "--").stdout.decode().split()
    ages = {commit: age for age, commit in enumerate(recent)}
    known = dict(db.execute("SELECT hash, id FROM commits"))
    if known.keys() == ages.keys():
        return
    for commit in known.keys() - ages.keys():
        db.execute("DELETE FROM commits WHERE id = ?", [known[commit]])
        db.execute("DELETE FROM messages WHERE rowid = ?", [known[commit]])
    db.executemany("UPDATE commits SET age = ? WHERE hash = ?", [(age, commit) for commit, age in ages.items()])
    for commit, message, paths in _changes(git, [commit for commit in recent if commit not in known]):
        joined = "\n".join(paths if len(paths) <= MAX_FILES_PER_COMMIT else ())
        number = db.execute("INSERT INTO commits VALUES (NULL, ?, ?, ?)", [commit, ages[commit], joined]).lastrowid
        db.execute("INSERT INTO messages (rowid, message) VALUES (?, ?)", [number, prose(message[:600])])


def _changes(git: Git, commits: list[str]) -> Iterator[tuple[str, str, list[str]]]:
    flags = "--stdin", "--always", "-r", "-z", "--name-only", "--no-renames", "--format=%x00%x00%H%n%B"
    log = git.attempt("diff-tree", *flags, stdin="".join(f"{commit}\n" for commit in commits).encode()).stdout
    for record in log.decode(errors="replace").split("\0\0"):
        head, *paths = record.strip("\0").split("\0")
        commit, _, message = head.partition("\n")
        if commit in commits:
            yield commit, message, [path.lstrip("\n") for path in paths]


def changed_with(db: sqlite3.Connection, path: str) -> list[str]:
    """Return the files that changed together with `path` more than once, the most frequent first."""
    changes = (paths.split("\n") for (paths,) in db.execute("SELECT paths FROM commits WHERE instr(paths, ?)", [path]))
    counts = Counter(other for paths in changes if path in paths for other in paths if other != path)
    return [other for other, count in counts.most_common() if count > 1]
