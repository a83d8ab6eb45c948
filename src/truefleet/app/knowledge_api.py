"""The API for what a project has learnt."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import Struct

from truefleet.config import settings, yaml_file
from truefleet.core.errors import UsageError
from truefleet.knowledge import gc, layers, sources
from truefleet.knowledge.facade import Knowledge
from truefleet.knowledge.location import Location
from truefleet.knowledge.objectives import ObjectiveProgress
from truefleet.records.record import look_up
from truefleet.workspace.project import Folder, Project

if TYPE_CHECKING:
    from truefleet.knowledge.broker import Briefing

T = TypeVar("T", bound=Struct)


def knowledge_of(cwd: Folder = None) -> Knowledge:
    """Return the project's decisions, objectives, claims, skills and graph, at every sensitivity."""
    return Knowledge(_location(cwd))


def briefing(task: str, *, cwd: Folder = None, **overrides: Any) -> Briefing:
    """Return the knowledge that a run with these options would be given for `task`, and why."""
    from truefleet.app.briefing import briefing_for

    project = _location(cwd).project
    return briefing_for(project, task, settings.resolve(project, overrides))


def link_run(step: str, run: str | None = None, *, cwd: Folder = None) -> ObjectiveProgress:
    """Count a run's verdict towards a step such as OBJ-1.2, which the run's task did not name."""
    from truefleet.app.learning import strictest_tier

    objectives = knowledge_of(cwd).objectives
    page, text = objectives.step(step)
    with look_up(run, cwd) as (reader, record):
        if record.request.project.path != objectives.place.project.path:
            raise UsageError(f"Run {record.run} belongs to {record.request.project.path}. Name one of this project.")
        if damage := reader.damage(record.run):
            raise UsageError(f"The record of run {record.run} cannot be trusted ({damage}).")
        objectives.record([(page, text)], record.run, record.result.verdict, strictest_tier(reader, record.run))
    return objectives.progress([page])[0]


def arch_check(
    *, cwd: Folder = None, root: Path | None = None, files: Iterable[str] | None = None
) -> layers.LayerReport:
    """Check imports against the layers of the project in `cwd`. Nothing is stored, so it works inside a sandbox.

    With `root`, check that folder instead, such as an agent's copy, whose own layers and git settings are not read.
    `files` are the paths to check; by default, all that .gitignore files do not exclude.
    """
    place = _location(cwd)
    name = place.own("architecture.yaml")
    if not (place.root / name).is_file():
        raise UsageError(f"{name} is missing. It lists the Layers, each with its Name, Paths and MayDependOn.")
    plan, root = _load(place, name, layers.Architecture), root.resolve() if root else place.root
    if files is None:
        files = sources.visible(place.project if root == place.root else Project(str(root)))
    return layers.check(plan, name, root, files, place.root)


def knowledge_gc(*, dry_run: bool = False, cwd: Folder = None) -> list[gc.GcAction]:
    """Archive superseded decisions, decay old claims and prune orphans, as knowledge/lifecycle.yaml says."""
    place = _location(cwd)
    return gc.collect(place, _load(place, place.own("knowledge/lifecycle.yaml"), gc.Lifecycle), dry_run=dry_run)


def _location(cwd: Folder) -> Location:
    return Location(Project.bounded(cwd))


def _load(place: Location, name: str, kind: type[T]) -> T:
    return kind(**yaml_file.load(place.read(name) or b"", name, kind))
