"""`skills`."""

import asyncio
from collections.abc import Iterator

import click

import truefleet
from truefleet.app import knowledge_api as api
from truefleet.cli import flags
from truefleet.cli.terminal import line, render
from truefleet.knowledge.skills import Skill


def _rows(found: list[Skill]) -> Iterator[str]:
    for skill in found:
        yield "  ".join(
            filter(None, [line(skill.name), skill.status, line(skill.version), line(skill.description, 120)])
        )


@click.group(invoke_without_command=True)
@flags.as_json
@click.pass_context
def skills(context: click.Context, as_json: bool) -> None:
    """Manage skills: your own SKILL.md files, and those curated from proven runs. With no command, list them."""
    if not context.invoked_subcommand:
        context.invoke(list_skills, as_json=as_json)


@skills.command("list")
@flags.as_json
def list_skills(as_json: bool) -> None:
    """List the project's skills, and those installed for gateways. Agents get only the approved project skills."""
    found = asyncio.run(truefleet.skills())
    render(found, as_json, _rows(found), "There are no skills yet. Each proven run offers one.")


@skills.command()
@click.argument("query")
@flags.as_json
def search(query: str, as_json: bool) -> None:
    """Search the approved skills, best first."""
    found = [skill for skill, _ in api.knowledge_of().skills.search(query)]
    render(found, as_json, _rows(found), "No approved skill was found.")


@skills.command()
@click.argument("name")
@flags.as_json
def show(name: str, as_json: bool) -> None:
    """Print a skill."""
    render(api.knowledge_of().skills.get(name), as_json)


@skills.command()
@click.argument("name")
@click.option(
    "--export", is_flag=True, help="Move it into the project, to edit and commit. Any agent can read it there."
)
@flags.as_json
def approve(name: str, export: bool, as_json: bool) -> None:
    """Let agents use a skill."""
    skill = api.knowledge_of().skills.approve(name, export=export)
    render(skill, as_json, [f"Approved {skill.name}.", skill.path])


@skills.command()
@click.argument("name")
@flags.as_json
def remove(name: str, as_json: bool) -> None:
    """Remove a skill. If the skill is in the project, its files are moved aside."""
    kept = api.knowledge_of().skills.remove(name)
    render(
        {"removed": name, "kept_in": kept}, as_json, [f"Removed {name}.{f' Its files are in {kept}.' if kept else ''}"]
    )
