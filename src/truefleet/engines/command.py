"""`cmd:COMMAND`: any shell command as a worker. The prompt goes to its stdin, and its stdout is the answer."""

import fnmatch
import os
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from truefleet.core.errors import EngineError, UsageError
from truefleet.core.home import state_dir
from truefleet.core.options import EngineOptions
from truefleet.engines.base import Job, Listener, Outcome, Worker
from truefleet.engines.cli_errors import error_at_end, notice_in
from truefleet.engines.vendor_hosts import KNOWN_VENDORS
from truefleet.workspace.process import excerpt
from truefleet.workspace.room import Room
from truefleet.workspace.sandbox.named_programs import named_programs

LONGEST_ANSWER = 2_000_000
LONGEST_DETAIL = 1_000


class ShellCommand(Worker):
    billing = "plan"
    tier = "high"
    slots = 8

    def __init__(self, argument: str, options: EngineOptions) -> None:
        super().__init__(argument, options)
        if not argument.strip():
            raise UsageError("The engine `cmd` needs a command, as in --engine 'cmd:my-agent --yes'.")

    async def work(self, job: Job, room: Room, report: Listener) -> Outcome:
        report(brief(f"$ {self.argument}"))
        room = room_for(job, room, self.options)
        return await run_text(self.argument, job, replace(room, hosts=room.hosts.adding(KNOWN_VENDORS)))


async def run_text(command: str, job: Job, room: Room, *, name: str = "cmd", write: Sequence[Path] = ()) -> Outcome:
    """Run a shell command that takes the prompt on stdin and prints its answer. `name` is the engine's name."""
    ended = await replace(room, hosts=room.hosts.adding(texts=[command])).run(
        ("/bin/sh", "-c", command),
        stdin=job.prompt.encode(errors="replace"),
        timeout=job.timeout,
        read=named_programs(command, never=[state_dir()]),
        write=write,
    )
    answer, detail = excerpt(ended.stdout, LONGEST_ANSWER).strip(), excerpt(ended.stderr, LONGEST_DETAIL).strip()
    if ended.code in (126, 127):
        raise EngineError(
            "rejected",
            f"The command could not be run (exit {ended.code}): {detail}\n"
            "Check that its program is executable, and is on PATH or named by its absolute path: in the sandbox, ~ is "
            f"a private folder. List other files that it needs under `engine_options: {{{name}: {{read: [PATH]}}}}`.",
        )
    if not ended.code:
        if notice := notice_in(answer):
            raise notice
        return Outcome(answer)
    if not ended.timed_out and (error := error_at_end(detail) or error_at_end(answer[-LONGEST_DETAIL:])):
        raise error
    why = f"timed out after {job.timeout:g} s" if ended.timed_out else f"exited with {ended.code}"
    return Outcome(answer, unfinished=f"{why}: {detail}" if detail else why, timed_out=ended.timed_out)


def with_prompt(command: str) -> str:
    """Replace each `{prompt}` in `command`, bare or quoted, by a variable, so the shell never parses the prompt."""

    def fill(part: re.Match[str]) -> str:
        variable = {"'": "'\"$_prompt\"'", '"': "${_prompt}"}.get(part[0][0], '"$_prompt"')
        return part[0].replace("{prompt}", variable)

    filled = re.sub(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|\{prompt\}""", fill, command, flags=re.DOTALL)
    return command if filled == command else f"_prompt=$(cat); {filled}"


def room_for(job: Job, room: Room, options: EngineOptions) -> Room:
    """Return `room` adjusted for a worker: with the package registries, and with what `options` adds."""
    given = exported(*options.env)
    return replace(
        room,
        writable=room.writable and job.writes,
        network=room.network or room.sandbox.name == "none",
        hosts=replace(room.hosts.adding(texts=map("=".join, given.items())), with_registries=True),
        read=(*room.read, *(Path(path).expanduser() for path in options.read)),
        env={**room.env, **given},
    )


def exported(*names: str) -> dict[str, str]:
    """Return the variables that have these names, or match these globs, and are not empty."""
    found = (name for each in names for name in (fnmatch.filter(os.environ, each) if "*" in each else [each]))
    return {name: os.environ[name] for name in found if os.environ.get(name)}


def brief(text: str) -> str:
    """Return text as one short line, without terminal control characters."""
    line = "".join(filter(str.isprintable, " ".join(text[:1000].split())))
    return line if len(line) <= 120 else f"{line[:117]}..."
