"""`graph` and `arch`."""

import click

from truefleet.app import knowledge_api as api
from truefleet.cli import flags
from truefleet.cli.knowledge import from_root
from truefleet.cli.terminal import render

NOTHING = "Nothing was found."


def _skipped(counts: dict[str, int]) -> str:
    return f" Skipped: {', '.join(f'{count} {why}' for why, count in sorted(counts.items()))}." if counts else ""


@click.group()
def graph() -> None:
    """Query the project's files, symbols, imports and references. Each command first updates the graph."""


@graph.command()
@flags.as_json
def build(as_json: bool) -> None:
    """Index the files that changed."""
    now = api.knowledge_of().index()
    render(
        now, as_json, [f"Files: {now.files} ({now.parsed} parsed now, {now.removed} removed).{_skipped(now.skipped)}"]
    )


@graph.command()
@click.argument("query")
@flags.as_json
def search(query: str, as_json: bool) -> None:
    """Find where symbols are defined, by their name or a part of it."""
    with api.knowledge_of().graph() as known:
        render(known.search(query), as_json, empty=NOTHING)


@graph.command()
@click.argument("symbol")
@flags.as_json
def refs(symbol: str, as_json: bool) -> None:
    """Find the lines of code that use a symbol's name."""
    with api.knowledge_of().graph() as known:
        render(known.references(symbol), as_json, empty=NOTHING)


@graph.command()
@click.argument("path")
@flags.as_json
def file(path: str, as_json: bool) -> None:
    """Show what a file defines and imports, what imports it, and what changes with it."""
    with api.knowledge_of().graph() as known:
        render(known.node(from_root(path)), as_json)


@click.group()
def arch() -> None:
    """Check the project's layers, which .truefleet/architecture.yaml defines."""


@arch.command()
@flags.as_json
def check(as_json: bool) -> int:
    """List each import that breaks the layers. Exits 1 if there is any."""
    found = api.arch_check()
    summary = f"Files checked: {found.files}. Violations: {len(found.violations)}.{_skipped(found.skipped)}"
    render(found, as_json, [*found.violations, summary])
    return int(bool(found.violations))
