"""Commands that work with a run. RUN is an id or a unique prefix; without it, the project's latest run."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

import truefleet
from truefleet.cli import flags, gateway_tasks
from truefleet.cli.report import coloured, diffstat, exit_code, report
from truefleet.cli.terminal import counted, dim, emit, line, safe, say
from truefleet.core.errors import UsageError
from truefleet.core.result import FileStat
from truefleet.core.text import some
from truefleet.records.history import is_agent, is_only_a_revision

if TYPE_CHECKING:
    from truefleet.records.run_view import RunView

DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def _document(view: "RunView") -> dict[str, Any]:
    record = view.record
    return msgspec.structs.asdict(record.result) | {
        "command": record.command,
        "task": record.task,
        "project": record.request.project.path,
        "started": record.started,
        "seconds": round(view.seconds, 3),
        "state": view.state,
        "group": view.group,
        "reason": view.reason,
        "actions": sorted(view.actions),
        "questions": [each.question for each in view.questions],
        "replies": len(record.replies),
        "applied": record.is_applied,
        "landed": view.is_landed,
        "pull_request": view.pull_url or None,
    }


everywhere = click.option("--all", "everywhere", is_flag=True, help="The runs of every project.")


@click.group(invoke_without_command=True)
@everywhere
@click.option("-n", "--limit", type=flags.COUNT, default=20, show_default=True, metavar="N", help="At most this many.")
@click.option("--inbox", is_flag=True, help="With --json, also list them by what they need.")
@click.option("--delete", "doomed", multiple=True, hidden=True)  # fuseraft's
@flags.as_json
@click.pass_context
def runs(
    context: click.Context, everywhere: bool, limit: int, inbox: bool, doomed: tuple[str, ...], as_json: bool
) -> None:
    """Show the project's runs, with those that need you first. With --json they come newest first."""
    if doomed:
        context.invoke(delete, names=doomed, as_json=as_json)
    if doomed or context.invoked_subcommand:
        return
    if as_json and inbox:
        emit([_document(view) for view in truefleet.inbox(everywhere=everywhere, limit=limit).items])
    elif as_json:
        from truefleet.records.run_view import latest_views

        emit([_document(view) for view in latest_views(everywhere=everywhere, limit=limit)])
    else:
        from truefleet.cli.inbox import show_inbox

        show_inbox(truefleet.inbox(everywhere=everywhere, limit=limit))


@runs.command()
@click.argument("names", nargs=-1, required=True, metavar="RUN...")
@flags.as_json
def delete(names: tuple[str, ...], as_json: bool) -> None:
    """Delete these runs, with their records and diffs. Their branches, spend and trust stay."""
    gone = truefleet.delete(*names)
    emit({"runs": gone}) if as_json else say(f"Deleted {', '.join(gone)}.")


@runs.command()
@click.option("--days", type=click.FloatRange(min=0), default=30, show_default=True, help="Keep runs newer than this.")
@click.option(
    "--keep", type=click.IntRange(min=0), default=20, show_default=True, help="Also keep this many of the latest."
)
@click.option("--unfinished", is_flag=True, help="Also delete paused runs, with the work in them.")
@everywhere
@click.option("--dry-run", is_flag=True, help="Only say what would be deleted.")
@flags.as_json
def prune(as_json: bool, **overrides: Any) -> None:
    """Delete old runs, with their records and diffs. Their branches, spend and trust stay."""
    done = truefleet.prune(**overrides)
    if as_json:
        emit(done)
        return
    say(f"{'Would delete' if overrides['dry_run'] else 'Deleted'} {counted(len(done.runs), 'run')}.")
    if done.unfinished:
        say(f"Left, as they can be resumed: {some(done.unfinished)}. With --unfinished they go too.")


@click.command()
@flags.run_id
@click.option(
    "--format", "form", type=click.Choice(["text", "md", "json"]), default="text", help="md is for a pull request."
)
@flags.as_json
def show(run: str | None, form: str, as_json: bool) -> None:
    """Show the verdict of RUN (by default the latest), and its receipt."""
    from truefleet.cli import receipts
    from truefleet.records import receipt_text
    from truefleet.records.receipt import receipt_of

    view = truefleet.run_view(run)
    record, result = view.record, view.record.result
    receipt = receipt_of(record) if result.attempts and result.attempts[-1].judgement else None
    if as_json or form == "json":
        emit(_document(view) | {"receipt": receipt})
    elif form == "md":
        if view.state in ("void", "damaged"):
            raise UsageError(f"Run {record.run} has no receipt to show. {view.reason}.")
        say(receipt_text.markdown(result, receipt))
    elif view.state == "waiting":
        say(f"Run {record.run} waits for your approval: {line(view.reason, 500)}\n`{view.command}` allows it.")
    elif view.state == "running":
        say(f"Run {record.run} is still going. Follow it with `truefleet watch {record.run}`.")
    else:
        say(f"{dim('Task:')} {line(record.task)}\n")
        for number, attempt in enumerate(result.attempts[:-1], 1):
            say(dim(line(f"Attempt {number}, {attempt.engine}: {attempt.verdict}. {' '.join(attempt.reasons[:1])}")))
        if receipt and receipt.lines:
            say(f"{receipts.table(receipt)}\n")
        report(msgspec.structs.replace(result, reasons=view.reasons), record.command, view.state, view.steps)
        if view.is_landed or view.pull_url:
            say("\nIt has landed on your branch." if view.is_landed else f"\nIts pull request is {safe(view.pull_url)}")
        if record.applied and not record.is_applied:
            say(f"\nYour files hold an earlier result of this run. `truefleet apply {record.run}` replaces it.")


@click.command()
@flags.run_id
@click.option("--stat", is_flag=True, help="Only the files and their counts.")
@click.option("--part", metavar="ID", help="The change of one sub-task of a `fuse`, even if not merged.")
@click.option("--since-reply", is_flag=True, help="Only what changed after the run's latest reply.")
@click.option("--attempt", type=flags.COUNT, metavar="N", help="The change of one attempt, even if it was not kept.")
@click.option("--file", metavar="PATH", help="With --json, this file alone, with its old and new text.")
@flags.as_json
def diff(
    run: str | None,
    stat: bool,
    part: str | None,
    since_reply: bool,
    attempt: int | None,
    file: str | None,
    as_json: bool,
) -> None:
    """Show the change of RUN. When piped, this is a patch for `git apply`. --json adds the marks on each line."""
    from truefleet.records.review import Review

    chosen = {"since": since_reply, f"part:{part}": part is not None, f"attempt:{attempt}": attempt}
    subject, *others = [name for name, is_given in chosen.items() if is_given] or ["all"]
    if others or (file and not as_json):
        raise click.UsageError("Give only one of --part, --since-reply and --attempt, and --file only with --json.")
    review = Review(truefleet.show(run), subject)
    if as_json:
        emit(review.document(file))
    elif stat:
        say(diffstat(review.change.stat()))
    else:
        _print_patch(review.change.patch())


def print_diff(run: str | None) -> None:
    _print_patch(truefleet.diff(run))


def _print_patch(patch: bytes) -> None:
    if not sys.stdout.isatty():
        click.echo(patch, nl=False)
    else:
        rows = safe(patch.decode(errors="replace")).splitlines()
        say("\n".join(click.style(row, DIFF_COLOURS.get(row[:1])) for row in rows))


@click.command()
@flags.run_id
@click.option("--yes", is_flag=True, help="Even if the run is refuted, suspect or unfinished, or on another branch.")
@flags.as_json
def apply(run: str | None, yes: bool, as_json: bool) -> None:
    """Merge the change of RUN into your files. On a conflict, nothing is changed."""
    run = truefleet.show(run).run
    done = f"Applied. `truefleet undo {run}` takes it out again."
    _report_changes(run, truefleet.apply(run, cwd=Path.cwd(), force=yes), done, as_json)


@click.command()
@flags.run_id
@click.option("--yes", is_flag=True, help="Even if the change was applied on another branch.")
@flags.as_json
def undo(run: str | None, yes: bool, as_json: bool) -> None:
    """Take the change of RUN out of your files, and keep your other edits."""
    run = truefleet.show(run).run
    _report_changes(run, truefleet.undo(run, cwd=Path.cwd(), force=yes), "Undone.", as_json)


def _report_changes(run: str, changes: Sequence[FileStat], done: str, as_json: bool) -> None:
    if as_json:
        emit({"run": run, "changes": changes})
    else:
        say(f"{diffstat(changes)}\n{done}" if changes else "Your files are that way already.")


@click.command()
@flags.run_id
@click.option("--rerun", is_flag=True, help="Also repeat the proof.")
@click.option("--all", "everything", is_flag=True, help="Every run on this machine, deleted ones too.")
@click.option("--allow-network", is_flag=True, help="Give a commit's checks the network.")
@flags.as_json
def verify(run: str | None, rerun: bool, everything: bool, allow_network: bool, as_json: bool) -> int:
    """Check that the record of RUN was not altered, cut short or deleted. Exits 0 only if it is intact.

    Given a commit in place of a run, check the receipt in its message. That works on any machine.
    """
    if everything and (run or rerun):
        raise click.UsageError("--all takes neither a run nor --rerun.")
    if everything:
        found = truefleet.verify_all()
    elif run and is_only_a_revision(run):
        import asyncio

        found = [asyncio.run(truefleet.verify_commit(run, rerun=rerun, allow_network=allow_network))]
    elif rerun:
        import asyncio

        found = [asyncio.run(truefleet.reprove(run))]
    else:
        found = [truefleet.verify(run)]
    if as_json:
        documents = [msgspec.structs.asdict(each) | {"intact": each.is_intact} for each in found]
        emit(documents if everything else documents[0])
    else:
        intact = "intact, and its proof repeats" if rerun else "intact"
        for each in found:
            for check in each.checks:
                say(f"Check: {safe(check)}")
            if each.verdict:
                say(f"Waivers: {safe(each.waivers.flags) or 'none'}\nIts receipt says: {line(each.verdict, 20)}")
            verdict = "; ".join(each.problems) or (intact if each.is_sealed else "intact so far, but not ended")
            say(f"{line(each.run)}  {coloured('proven' if each.is_intact else 'failed', safe(verdict))}")
    return 0 if all(each.is_intact for each in found) else 1


@click.command()
@click.argument("run", required=False, metavar="[RUN|AGENT]")
@click.option("-i", "--interval", type=flags.SECONDS, default=3, metavar="S", help="For an agent. [default: 3]")
@click.option("--all", "main", is_flag=True, help="The agent's main session, in place of ours.")
@flags.together(gateway_tasks.yes, flags.as_json)
def watch(run: str | None, interval: float, main: bool, yes: bool, as_json: bool) -> int:
    """Follow RUN to its end, and exit with its code; or follow the session of an AGENT. Ctrl-C only stops watching."""
    if run and is_agent(run):
        return gateway_tasks.watch_agent(run, interval, main, yes, as_json)
    from truefleet.cli.progress import Progress

    record = truefleet.show(run)
    with Progress(verbose=True, started=record.started) as progress:
        for event in truefleet.watch(record.run):
            progress(event)
    result = truefleet.show(record.run).result
    if as_json:
        emit(result)
    else:
        report(result, record.command)
    return exit_code(result)


@click.command()
@click.argument("run", required=False, metavar="[RUN|AGENT]")
@click.option("-f", "--force", is_flag=True, help="Do not give the agent a turn to tidy up.")
@flags.together(gateway_tasks.remote, gateway_tasks.yes, flags.as_json)
def kill(run: str | None, force: bool, yes: bool, as_json: bool, **given: Any) -> int:
    """Stop RUN and every process that it started, or the turns of a gateway's AGENT."""
    if run and is_agent(run):
        return gateway_tasks.kill_agent(run, force, yes, as_json, given)
    record = truefleet.kill(run)
    if as_json:
        emit(record.result)
    else:
        can_resume = record.result.verdict == "paused"
        say("Stopped." + f" `truefleet run --resume {record.run}` goes on with it." * can_resume)
    return 0
