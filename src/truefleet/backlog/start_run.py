"""The API's `run`, which starts from a task or an issue, in this process or in the background."""

from pathlib import Path
from typing import Any

from msgspec.structs import replace

from truefleet.app import build_request, launch
from truefleet.app.launch import Callbacks
from truefleet.core.result import Result
from truefleet.journal.approvals import Approver
from truefleet.journal.writer import Observer
from truefleet.workspace.project import Folder


async def run(
    task: str = "",
    *,
    spec: str = "",
    config: Path | str | None = None,
    issue: int = 0,
    base: str | None = None,
    branch: str | None = None,
    detach: bool = False,
    cwd: Folder = None,
    work_dir: Folder = None,
    observer: Observer | None = None,
    approver: Approver | None = None,
    **overrides: Any,
) -> Result:
    """Have an agent change a copy of the project in `cwd`, and prove the change. Every attempt is given `spec`.

    With `config`, or a project's pipeline and no `engines`, the pipeline's team does the work, in `work_dir`.
    `issue` takes the task from the project's forge. `base` is a commit to start from in place of the user's files,
    and `branch` names the result's branch. With `detach`, return at once with the verdict `queued`.
    """
    if issue:
        from truefleet.backlog.issues import issue_task

        task = f"{await issue_task(issue, cwd)}\n\n{task}"
    request, options = build_request.for_run(task, spec, config, cwd, work_dir, overrides, observer)
    request = replace(build_request.with_base_and_branch(request, base, branch), issue=issue)
    if not detach:
        return await launch.start(request, options, Callbacks(observer, approver))
    from truefleet.backlog.detach import start_detached
    from truefleet.backlog.enqueue_tasks import enqueue_request

    return await start_detached(await enqueue_request(request, options), request.project.cwd)
