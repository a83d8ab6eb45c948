"""Find a service or secret that a check needs and lacks, so that the run pauses and names the flag to pass.

Otherwise a test that cannot reach its database would refute correct work, and a test that skips would let incorrect
work pass.
"""

import re
from collections.abc import Iterable, Sequence
from functools import partial

from msgspec.structs import replace

from truefleet.core.errors import Paused
from truefleet.core.text import some
from truefleet.core.threads import offload
from truefleet.proof.check import run_check
from truefleet.proof.check_copy import CheckCopy
from truefleet.proof.check_results import CheckRun, TestResult
from truefleet.proof.compare import AllowedFailures
from truefleet.workspace import variables

MAX_TRIED = 4  # variables to try in vain; each costs one run of the check
STAND_IN = "withheld-by-truefleet"
_TEMPORARY = re.compile(
    r"(?i)^(?=.*(?:permission denied|EACCES|operation not permitted))"
    r".*?(?<![\w.~/-])((?:/var)?/tmp/[\w.-]+)(?![\w./-])",
    re.MULTILINE,
)


async def require_needs_met(
    check_copy: CheckCopy,
    tree: str,
    base: Sequence[CheckRun],
    head: Sequence[CheckRun],
    allowed_failures: AllowedFailures,
) -> None:
    """Raise `Paused` if tests on `tree` failed or were skipped for lack of something that the user's shell has."""
    for before, run in zip(base, head, strict=True):
        skipped = [test for test in run.tests if test.outcome == "skipped" and not allowed_failures.covers(test)]
        # A failure that the change introduced is blamed on the change, unless it is in a new test.
        failures = [test for test in allowed_failures.unexcused(run) if not allowed_failures.passed_before(test)]
        is_failing = not allowed_failures.passes(run) and (bool(failures) or not (run.failures or before.passed))
        if not (skipped or is_failing or (run.refused_ports and not run.tests)):
            continue
        if is_failing and (
            not before.passed or any(str(port) in _all_output(run) for port in check_copy.room.services)
        ):
            await require_services(check_copy)
        if remedy := await missing_access(check_copy, tree, run, skipped, is_failing=is_failing):
            raise Paused(remedy)
        if (
            is_failing
            and not check_copy.workspace.sandbox.has_own_tmp
            and (path := _TEMPORARY.search(_all_output(run)))
        ):
            raise Paused(
                f"`{run.command}` writes to {path[1]}, which this sandbox cannot keep apart from your own files. "
                "Have it use $TMPDIR, install bubblewrap, or pass --no-sandbox."
            )


async def missing_access(
    check_copy: CheckCopy, tree: str, run: CheckRun, skipped: list[TestResult], *, is_failing: bool
) -> str:
    """Return the variables and services that `run` lacked, with the flags that grant them, or an empty string."""
    names, ports = await _missing_variables(check_copy, tree, run, skipped, is_failing=is_failing)
    ports = sorted({*ports, *run.refused_ports})
    return _remedy(run, names, ports, is_failing=is_failing) if names or ports else ""


async def require_services(check_copy: CheckCopy) -> None:
    """Raise `Paused` if a service that the owner gave to the checks is not running. Call this when they fail."""
    if ports := await offload(check_copy.room.absent_services):
        raise Paused(
            f"The checks fail, and nothing listens on port {some([*map(str, ports)])} of this machine. "
            "Start that service, or take it out of --service."
        )


async def _missing_variables(
    check_copy: CheckCopy, tree: str, run: CheckRun, skipped: list[TestResult], *, is_failing: bool
) -> tuple[list[str], list[int]]:
    """Return the withheld variables that change the result of `run`, and the ports that the check then tries to reach.

    Each variable is tried with a dummy value, so that the code under test learns no secret. One that helps stays set,
    so that a single pause names them all.
    """
    withheld = variables.withheld(check_copy.workspace.options.env)
    mentioned = await offload(partial(_names_in_files, check_copy, tree, withheld))
    needed: dict[str, str] = {}
    ports: list[int] = []
    tried: set[str] = set()
    while len(tried) - len(needed) < MAX_TRIED and (name := _next_to_try(run, withheld, mentioned, tried)):
        tried.add(name)
        await check_copy.check_out(tree)
        dummy = {name: _dummy_value(withheld[name])}
        room = replace(check_copy.room, env={**check_copy.room.env, **needed, **dummy})
        again = await run_check(run.command, room, check_copy.timeout)
        still_skipped = {test.id for test in again.tests if test.outcome == "skipped"}
        runs_more = any(test.id not in still_skipped for test in skipped)
        fails_less = again.passed or len(again.failures) < len(run.failures)
        gets_further = fails_less or len(again.tests) > len(run.tests) or again.refused_ports != run.refused_ports
        if runs_more or (is_failing and (gets_further or _fails_differently(run, again, name))):
            needed |= dummy
            ports += again.refused_ports
            run, is_failing = again, is_failing and not again.passed
            skipped = [test for test in skipped if test.id in still_skipped]
            if not (is_failing or skipped):
                break
    if tried:
        await check_copy.check_out(tree)
    return list(needed), ports


def _next_to_try(run: CheckRun, withheld: Iterable[str], mentioned: list[str], tried: set[str]) -> str:
    """Return an untried variable that the run names, or else one that the project's files mention."""
    run_text = f"{run.command}\n{_all_output(run)}"
    named = [name for name in withheld if re.search(rf"\b{re.escape(name)}\b", run_text)]
    return next((name for name in (*named, *mentioned) if name not in tried), "")


def _fails_differently(run: CheckRun, again: CheckRun, name: str) -> bool:
    """Return whether the dummy value shows in the failure, or the output mentions the variable more or less often."""
    before, after = _all_output(run), _all_output(again)
    return before.count(STAND_IN) < after.count(STAND_IN) or before.count(name) != after.count(name)


def _names_in_files(check_copy: CheckCopy, tree: str, names: Iterable[str]) -> list[str]:
    """Return the `names` that occur in the project's files, except its documents and CI settings."""
    patterns = [word for name in names for word in ("-e", name)]
    if not patterns:
        return []
    query = (
        "grep",
        "--no-color",
        "-hoIwF",
        *patterns,
        tree,
        "--",
        ":!*.md",
        ":!*.rst",
        ":!.github",
        ":!.gitlab-ci.yml",
    )
    return sorted(set(check_copy.workspace.store.git().attempt(*query).stdout.decode(errors="replace").split()))


def _dummy_value(value: str) -> str:
    """Return a dummy for `value` with no secret in it. For a URL, keep the scheme, the host and the port."""
    url = re.match(r"([\w+.-]+)://\S*@([\w.-]+(?::\d+)?|\[::1\](?::\d+)?)(?:[/?]|$)", value)
    return f"{url[1]}://{STAND_IN}:{STAND_IN}@{url[2]}/0" if url else STAND_IN


def _all_output(run: CheckRun) -> str:
    return "\n".join([run.output, *(test.output for test in run.failures)])


def _remedy(run: CheckRun, names: list[str], ports: list[int], *, is_failing: bool) -> str:
    needs = [*(f"your variable {name}" for name in names), *(f"your service on port {port}" for port in ports)]
    flags = " ".join([*(f"--env {name}" for name in names), *(f"--service {port}" for port in ports)])
    text = f"`{run.command}` {'fails' if is_failing else 'skips tests'} without {' and '.join(needs)}. "
    text += f"Checks get no secret and reach no service unless you say so: pass {flags}."
    return text if is_failing else f"{text} To do without those tests, name them with --known-failing."
