"""The `knowledge` commands: decisions, objectives, claims, a task's briefing, and clean-up."""

import os
from typing import Any

import click

from truefleet.app import knowledge_api as api
from truefleet.cli import flags
from truefleet.cli.dry_run import explain
from truefleet.cli.terminal import render

ID = click.argument("name", metavar="ID")
SENSITIVITY = click.option(
    "--sensitivity", type=flags.TIER, help="Hide it from less sensitive runs. The file stays in the project."
)


def from_root(path: str) -> str:
    return os.path.relpath(os.path.realpath(path), api.knowledge_of().place.root)


@click.group()
def knowledge() -> None:
    """Manage what the project has learnt: decisions, objectives and claims."""


@knowledge.command()
@click.argument("task")
@click.option("--sensitivity", type=flags.TIER, help="The run's sensitivity. [default: high]")
@flags.as_json
def brief(task: str, as_json: bool, **rest: Any) -> None:
    """Show what an agent would be given for TASK, and why."""
    briefing = api.briefing(task, **flags.given(rest))
    render(briefing, as_json, [briefing.text], "Nothing that the project has learnt bears on this task.")
    if not as_json:
        explain(briefing)


@knowledge.command()
@click.argument("query", default="")
@flags.as_json
def claims(query: str, as_json: bool) -> None:
    """List the claims that runs and people have made, and whether each still holds."""
    found = api.knowledge_of().claims.all(query)
    rows = (
        f"{c.id}  {each.status:10}  {c.tier:6}  {c.source.run if c.source else 'by hand':8}  {c.text}"
        for each in found
        for c in [each.claim]
    )
    render(found, as_json, rows, "No claims were found. Each run that is judged adds some.")


@knowledge.command()
@click.argument("text")
@click.option(
    "--file", "files", multiple=True, metavar="PATH", help="The claim goes stale when this file changes; repeatable."
)
@click.option(
    "--sensitivity", type=flags.TIER, default="high", show_default=True, help="Hide it from less sensitive runs."
)
@flags.as_json
def note(text: str, files: tuple[str, ...], sensitivity: Any, as_json: bool) -> None:
    """Add a claim of your own."""
    claim = api.knowledge_of().claims.note(text, [from_root(file) for file in files], sensitivity)
    render(claim, as_json, [f"Noted as {claim.id}."])


@knowledge.command()
@ID
@flags.as_json
def forget(name: str, as_json: bool) -> None:
    """Delete a claim."""
    api.knowledge_of().claims.forget(name)
    render({"forgotten": name}, as_json, [f"Forgot {name}."])


@knowledge.command()
@click.option("--dry-run", is_flag=True, help="Say what would be done, and do nothing.")
@flags.as_json
def gc(dry_run: bool, as_json: bool) -> None:
    """Archive superseded decisions, decay old claims and prune orphans. Nothing that a person wrote is deleted."""
    sweeps = api.knowledge_gc(dry_run=dry_run)
    rows = (f"{'would ' * dry_run}{each.action} {each.subject}: {each.why}" for each in sweeps)
    render(sweeps, as_json, rows, "There is nothing to tidy.")


@knowledge.group()
def decision() -> None:
    """Manage architecture decisions, which are kept as Markdown in the project."""


@decision.command("list")
@click.option("--all", "archived", is_flag=True, help="Archived ones too.")
@flags.as_json
def list_decisions(archived: bool, as_json: bool) -> None:
    """List the decisions."""
    render(api.knowledge_of().decisions.all(archived=archived), as_json, empty="There are no decisions yet.")


@decision.command()
@click.argument("query")
@flags.as_json
def search(query: str, as_json: bool) -> None:
    """Search the decisions, best first."""
    render(api.knowledge_of().decisions.search(query), as_json, empty="No decision was found.")


@decision.command("show")
@ID
@flags.as_json
def show_decision(name: str, as_json: bool) -> None:
    """Print one decision."""
    page = api.knowledge_of().decisions.get(name)
    render(page, as_json, [page.text])


@decision.command("create")
@click.argument("title")
@click.option("--decision", required=True, help="What was decided.")
@click.option("--context", default="", help="Why a decision was needed.")
@click.option("--consequences", default="", help="What follows from it.")
@click.option("--supersedes", default="", metavar="ID", help="The decision that it replaces.")
@SENSITIVITY
@flags.as_json
def create_decision(as_json: bool, **fields: Any) -> None:
    """Record a decision."""
    page = api.knowledge_of().decisions.create(**fields)
    render(page, as_json, [page, page.path])


@decision.command("accept")
@ID
@flags.as_json
def accept_decision(name: str, as_json: bool) -> None:
    """Put a proposed decision in force."""
    render(api.knowledge_of().decisions.accept(name), as_json)


@decision.command()
@ID
@click.option("--by", required=True, metavar="ID", help="The decision that replaces it.")
@flags.as_json
def supersede(name: str, by: str, as_json: bool) -> None:
    """Mark a decision as replaced by another."""
    render(api.knowledge_of().decisions.supersede(name, by), as_json)


@knowledge.group()
def objective() -> None:
    """Manage goals that span runs. A run whose task names a step, such as OBJ-1.2, counts towards that step."""


@objective.command("list")
@flags.as_json
def list_objectives(as_json: bool) -> None:
    """List the objectives, with their progress."""
    found = api.knowledge_of().objectives.progress()
    render(found, as_json, (each.headline for each in found), "There are no objectives yet.")


@objective.command("show")
@ID
@flags.as_json
def show_objective(name: str, as_json: bool) -> None:
    """Show each step's verdict."""
    objectives = api.knowledge_of().objectives
    render(objectives.progress([objectives.get(name)])[0], as_json)


@objective.command("create")
@click.argument("title")
@click.option("--step", "steps", multiple=True, help="Work for one run; repeatable.")
@click.option("--description", default="")
@SENSITIVITY
@flags.as_json
def create_objective(as_json: bool, **fields: Any) -> None:
    """Set an objective."""
    page = api.knowledge_of().objectives.create(**fields)
    render(page, as_json, [page, page.path])


@objective.command()
@click.argument("step")
@flags.run_id
@flags.as_json
def link(step: str, run: str | None, as_json: bool) -> None:
    """Count the verdict of RUN (by default the latest) towards a STEP such as OBJ-1.2."""
    render(api.link_run(step, run), as_json)


@objective.command("accept")
@ID
@flags.as_json
def accept_objective(name: str, as_json: bool) -> None:
    """Make a proposed or closed objective active."""
    render(api.knowledge_of().objectives.accept(name), as_json)


@objective.command()
@ID
@flags.as_json
def close(name: str, as_json: bool) -> None:
    """Close an objective, so that agents are no longer told about it."""
    render(api.knowledge_of().objectives.close(name), as_json)
