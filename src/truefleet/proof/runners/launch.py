"""Record how a runner was started, so that it can be started that way again."""

import contextlib
import hashlib
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

import msgspec

from truefleet.proof.check_results import Launch
from truefleet.proof.runners.base import Report, Trace, read
from truefleet.workspace.room import Room
from truefleet.workspace.sandbox import temporary

_PUBLIC = re.compile(
    r"PATH|VIRTUAL_ENV|PYTHON(PATH|HASHSEED|WARNINGS)|DJANGO_SETTINGS_MODULE|NODE_(ENV|OPTIONS|PATH)"
    r"|RUBY(OPT|LIB)|BUNDLE_GEMFILE|GOFLAGS|CGO_ENABLED|RUSTFLAGS|RUSTUP_TOOLCHAIN|TZ"
)
# c8's variable is left out, as a few tests need no report of their coverage.
_RECORDED_VARIABLE = re.compile(r"(?!TRUEFLEET_|NODE_TEST_|NODE_V8_COVERAGE$|(OLD)?PWD$|_$)[A-Za-z_][A-Za-z0-9_]*")


def keep(reports: Sequence[Report], trace: Trace) -> tuple[Launch, ...]:
    """Return the launches. A Makefile may export secrets, so whole environments stay in the scratch folder."""
    launches: dict[str, Launch] = {}
    for report in reports:
        if not (report.argv and (cwd := trace.relative(report.cwd))):
            continue
        env = {
            name: _unhooked(value, trace) for name, value in report.env.items() if _RECORDED_VARIABLE.fullmatch(name)
        }
        key = hashlib.sha256(msgspec.json.encode([report.runner, cwd, report.argv, str(trace.folder)])).hexdigest()[:16]
        if key not in launches:
            with _environment_file(trace.room, key).open("x") as file:
                file.write(_exports(env))
            public = {name: value for name, value in env.items() if _PUBLIC.fullmatch(name)}
            launches[key] = Launch(report.runner, cwd, tuple(report.argv), (), public, key, str(trace.room.seen_root))
        files = dict.fromkeys([*launches[key].files, *(test.file for test in report.tests)])
        launches[key] = msgspec.structs.replace(launches[key], files=tuple(files))
    return tuple(launches.values())


def moved_to(launch: Launch, room: Room) -> Launch:
    """Return a launch that was recorded in another copy, with its paths rewritten for `room`."""
    if launch.root in ("", root := str(room.seen_root)):
        return launch
    argv = tuple(word.replace(launch.root, root) for word in launch.argv)
    env = {name: value.replace(launch.root, root) for name, value in launch.env.items()}
    return msgspec.structs.replace(launch, argv=argv, env=env, root=root)


def setting(launch: Launch, room: Room) -> str:
    """Return shell code that restores the launch's folder and environment."""
    exports = read(_environment_file(room, launch.key)) or _exports(launch.env)
    return f"cd {shlex.quote(str(room.seen_root / launch.cwd))} || exit\n{exports}"


def copy_environments(source: Room, target: Room) -> None:
    """Give `target` the environments that were recorded in `source`, with their paths rewritten."""

    def folders(room: Room) -> list[str]:
        return [str(each) for each in (room.seen_root, room.scratch, temporary.folder_for(room.scratch.absolute()))]

    moved = dict(zip(folders(source), folders(target), strict=True))
    paths = re.compile(rf"(?:{'|'.join(map(re.escape, moved))})(?![\w-])")
    for recorded in source.scratch.glob(_environment_file(source, "*").name):
        with contextlib.suppress(FileExistsError), (target.scratch / recorded.name).open("x") as file:
            file.write(paths.sub(lambda found: moved[found[0]], read(recorded)))


def _environment_file(room: Room, key: str) -> Path:
    return room.scratch / f"launch-{key}.sh"


def _exports(env: dict[str, str]) -> str:
    return "".join(f"export {name}={shlex.quote(value)}\n" for name, value in env.items())


def _unhooked(value: str, trace: Trace) -> str:
    """Return `value` without the parts that name this run's folder of reports."""
    folder = re.escape(str(trace.folder))
    return re.sub(rf"{folder}/bin:| '?--junitxml={folder}/[\w.]+'?", "", value)
