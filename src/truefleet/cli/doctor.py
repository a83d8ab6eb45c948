"""The `doctor` command."""

import asyncio
from typing import Any

import click

import truefleet
from truefleet.cli import flags
from truefleet.cli.terminal import can_ask, confirm, dim, emit, line, safe, say
from truefleet.core.errors import UsageError
from truefleet.core.text import counted

COLOURS = {"ok": "green", "warn": "yellow", "fail": "red"}


@click.command()
@click.option("--offline-ok", is_flag=True, help="Count as ready even if no engine is.")
@click.option("--heal", is_flag=True, help="Make the local repairs that can be undone.")
@click.option("--dry-run", is_flag=True, help="With --heal, only show the repairs.")
@click.option("--engines", "try_engines", is_flag=True, help="Show CLI versions; try those that cost nothing more.")
@click.option("--engine", "engines", multiple=True, metavar="E", help="Try this engine instead, even if it is billed.")
@click.option("--yes-metered", is_flag=True, help="Allow an external engine that you name to be paid.")
@click.option("--update", is_flag=True, help="With --engines, update the CLIs first.")
@click.option("--compare", is_flag=True, help="Run the project's checks in the sandbox and in a plain shell.")
@click.option("--check", "checks", multiple=True, metavar="CMD", help="With --compare, the check to run.")
@click.option("--yes", is_flag=True, help="With --compare, run the commands without asking.")
@click.option("--save", is_flag=True, help="With --compare, save the settings that help without asking.")
@flags.as_json
def doctor(as_json: bool, compare: bool, checks: tuple[str, ...], yes: bool, save: bool, **overrides: Any) -> int:
    """Check that a run could start, and say how to fix what is wrong. Exits 0 only if a run could start.

    None of the project's code is run, unless you give --compare.
    """
    if (compare and any(overrides.values())) or (not compare and (checks or save)):
        raise UsageError("--compare goes with --check, --yes, --save and --json, and with no other flag.")
    if compare:
        return _compare(checks, yes=yes, save=save, as_json=as_json)
    checkup = asyncio.run(truefleet.doctor(**overrides))
    if as_json:
        emit(checkup)
        return 0 if checkup.ready else 1
    width = max(len(line(each.name, 30)) for each in checkup.findings)
    for each in checkup.findings:
        status = click.style(f"{each.status:4}", COLOURS.get(each.status))
        say(f"{status}  {line(each.name, 30):{width}}  {line(each.detail, 400)}")
        if each.remedy:
            say(dim(f"{'':{width + 8}}{line(each.remedy, 600)}"))
    if overrides["heal"]:
        say("\nNothing to repair." if not checkup.repairs else "\nWould do:" if checkup.dry_run else "\nDone:")
    for repair in checkup.repairs:
        say(f"- {safe(repair.action)}\n  {dim(f'To undo it: {safe(repair.undo)}')}")
    if not checkup.ready:
        say("\nNot ready.")
    elif any(each.name == "engines" and each.status != "ok" for each in checkup.findings):  # allowed by --offline-ok
        say("\nThe installation is sound, but a run needs an engine.")
    else:
        say("\nReady.")
    return 0 if checkup.ready else 1


def _compare(checks: tuple[str, ...], *, yes: bool, save: bool, as_json: bool) -> int:
    from truefleet.install.sandbox_comparison import Comparison

    comparison = Comparison(checks=checks)
    say("These commands will run on copies of your files, in the sandbox and also outside it:", err=True)
    for command in comparison.commands():
        say(f"  {safe(command)}", err=True)
    confirm("Run them?", yes)
    report = asyncio.run(comparison.run())
    if as_json:
        emit(report)
    elif not report.differences:
        say(f"The sandbox ({report.sandbox}) and your shell agree, on {counted(report.tests, 'test')}.")
    else:
        for each in report.differences:
            say(f"{line(each.test)}: {each.in_shell} in your shell, {each.in_sandbox} in the sandbox")
            say(dim(f"  {line(each.why, 400)}"))
    if report.remedy:
        remedy = " ".join(f"--{key} {value}" for key, values in report.remedy.items() for value in values)
        say(f"With {remedy}, {counted(len(report.remaining), 'difference')} left.", err=as_json)
        if save or (can_ask() and click.confirm("Save that in the project's settings?", err=True)):
            say(f"Saved in {safe(str(comparison.save(report.remedy)))}.", err=as_json)
            return 1 if report.remaining else 0
    return 1 if report.differences else 0
