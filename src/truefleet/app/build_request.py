"""Turn the API's arguments into a typed request and its options, for real runs and dry runs alike."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from truefleet.agent.prompts import prompt
from truefleet.app.shared_prompt import notes_for
from truefleet.config import pipeline, settings
from truefleet.core.errors import UsageError
from truefleet.core.options import Options
from truefleet.core.text import line
from truefleet.journal.events import Acted
from truefleet.journal.writer import Observer
from truefleet.records.request import AskRequest, ChangeRequest, ChatRequest, ProveRequest
from truefleet.workspace.git import Git
from truefleet.workspace.project import Folder, Project
from truefleet.workspace.run_workspace import FILES, STAGED

Overrides = Mapping[str, Any]


def uses_pipeline(project: Project, config: Path | str | None, overrides: Overrides) -> bool:
    return bool(config or (not overrides.get("engines") and pipeline.find(project.cwd, project.root)))


def for_run(
    task: str,
    spec: str,
    config: Path | str | None,
    cwd: Folder,
    work_dir: Folder,
    overrides: Overrides,
    observer: Observer | None = None,
) -> tuple[ChangeRequest, Options]:
    here = Project.find(cwd)
    if uses_pipeline(here, config, overrides):
        from truefleet.app.pipelines import prepare

        request, options, notices = prepare(task, spec, config, cwd, work_dir, overrides)
        if observer:
            for notice in notices:
                observer(Acted("pipeline", notice, lasting=True))
        return request, options
    project = Project.find(here.cwd / work_dir) if work_dir else here
    project.require_bounded()
    project.require_settled()
    options = settings.resolve(project, overrides)
    return with_task(ChangeRequest(project=project), task, spec, options), options


def with_task(request: ChangeRequest, task: str, spec: str, options: Options) -> ChangeRequest:
    """Return the request with `task` and the notes for that task."""
    project = request.project
    notes = [notes_for(project, task, spec, options), _commit_style(project)]
    return replace(request, task=task, notes="\n\n".join(filter(None, notes)))


def _commit_style(project: Project) -> str:
    """Return the request for a commit message, with examples from the project's log."""
    from truefleet.records.commit_message import WIDTH, recent_subjects

    fitting = [subject for subject in recent_subjects(project) if len(subject) <= WIDTH]
    subjects = "\n".join(f"- {line(subject, WIDTH)}" for subject in fitting[:3])
    return subjects and prompt("commit_message", subjects=subjects)


def with_base_and_branch(request: ChangeRequest, base: str | None, branch: str | None) -> ChangeRequest:
    """Validate `base` and `branch`, and return the request with both set."""
    project = request.project
    if branch:
        project.require_commit("HEAD")
        if branch.startswith("-") or Git(project.root).attempt("check-ref-format", f"refs/heads/{branch}").returncode:
            raise UsageError(f"--branch: {branch!r} is not a valid name for a branch.")
        if project.commit(f"refs/heads/{branch}"):
            raise UsageError(f"--branch: {branch} exists already. Name a new one, and start from the old with --base.")
    if base:
        request = replace(request, base=project.require_commit(base))
    return replace(request, branch=branch or "")


def for_ask(task: str, spec: str, cwd: Folder, overrides: Overrides) -> tuple[AskRequest, Options]:
    project = Project.bounded(cwd)
    options = settings.resolve(project, overrides)
    return AskRequest(project=project, task=task, notes=notes_for(project, task, spec, options)), options


def for_chat(message: str, earlier: str, cwd: Folder, overrides: Overrides) -> tuple[ChatRequest, Options]:
    project = Project.bounded(cwd)
    project.require_settled()
    options = settings.resolve(project, overrides)
    parts = [notes_for(project, message, "", options), earlier and prompt("chat_earlier", text=earlier)]
    return ChatRequest(project=project, task=message, notes="\n\n".join(filter(None, parts))), options


def for_prove(
    base: str, head: str | None, staged: bool, cwd: Folder, overrides: Overrides
) -> tuple[ProveRequest, Options]:
    from truefleet.app import granted_waivers

    if head and staged:
        raise UsageError("Give --head or --staged, not both.")
    project = Project.bounded(cwd)
    if not head:
        project.require_settled()
    tip = project.require_commit(head or "HEAD")
    commit = project.fork_point(project.require_commit(base), tip)
    if head:
        source, work = tip, head
    else:
        source, work = (STAGED, "what is staged") if staged else (FILES, "the working tree")
    request = ProveRequest(project=project, task=f"Prove {work} against {base}", base=commit, source=source)
    options = settings.resolve(project, overrides, commit)
    return request, replace(options, may_change=(*options.may_change, *granted_waivers.still_holding(project, source)))
