"""The guards that every sandbox keeps. They run on the one that TRUEFLEET_SANDBOX names, by default the strongest."""

import asyncio
import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import psutil
import pytest
from msgspec.structs import replace

from tests.support.rooms import DAEMON, PYTHON, make_room, plant, survivors
from truefleet.core.errors import UsageError
from truefleet.workspace.process import Command
from truefleet.workspace.removal import discard
from truefleet.workspace.sandbox import Access, choose, temporary
from truefleet.workspace.sandbox.seatbelt import Seatbelt
from truefleet.workspace.sandbox.visible_files import Level, View


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    folder = tmp_path / "home"
    folder.mkdir()
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("PATH", f"{Path(PYTHON).parent}:{os.environ['PATH']}")
    for name in ("CARGO_HOME", "RUSTUP_HOME", "PYENV_ROOT", "NVM_DIR"):
        monkeypatch.delenv(name, raising=False)
    return folder


@pytest.fixture
def room(tmp_path):
    return make_room(tmp_path / "state", hidden=(tmp_path / "state",))


@pytest.fixture
def on_path(monkeypatch):
    return lambda folder: monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")


async def sh(room, script, **grants):
    return await room.run(["sh", "-c", script], timeout=30, **grants)


async def python(room, code, **grants):
    return (await room.run([PYTHON, "-c", code], timeout=30, **grants)).excerpt(2000)


async def readable(room, *paths, **grants):
    """Those of `paths` whose text a command can read."""
    script = 'for path; do grep -q . "$path" && echo "$path"; done; echo ran'
    ended = await room.run(["sh", "-c", script, "sh", *map(str, paths)], timeout=30, **grants)
    *found, ran = ended.stdout.read_text().splitlines()
    assert ran == "ran"
    return [Path(path) for path in found]


def tool(path):
    return plant(path, f"#!/bin/sh\necho {path.name}\n", mode=0o755)


async def test_a_command_works_in_its_folder_home_and_tmpdir(room):
    ended = await sh(
        room, 'mkdir d && echo 1 > d/a && mv d/a b && cp b "$HOME/c" && cp b "$TMPDIR/d" && cat /dev/stdin'
    )
    assert ended.code == 0, ended.excerpt(500)
    written = (room.root / "b", room.scratch / "home/c", temporary.folder_for(room.scratch) / "d")
    assert [path.read_text() for path in written] == ["1\n"] * 3


async def test_exit_codes_pass_through(room):
    assert (await sh(room, "exit 3")).code == 3
    assert (await room.run(["no-such-program"], timeout=30)).code == 127


async def test_files_outside_cannot_be_changed(room, home, tmp_path):
    mine, shared = plant(home / "mine"), plant(tmp_path / "shared/file")
    for path in (mine, shared):
        script = f"echo x > {path}; ln -s {path} s; echo x > s; ln {path} h; echo x > h; rm -f {path} s h"
        await sh(room, f"{script}; echo x > {path}.new", read=[shared.parent])
        await python(room, f"import os; os.truncate({str(path)!r}, 0)", read=[shared.parent])
        assert path.read_text() == "secret" and list(path.parent.iterdir()) == [path]


async def test_a_read_only_room_cannot_be_changed(room):
    file = plant(room.root / "file")
    ended = await sh(replace(room, writable=False), "cat file; touch new; rm file")
    assert ended.stdout.read_text() == "secret" and list(room.root.iterdir()) == [file]


async def test_only_what_is_granted_can_be_read(room, home, tmp_path):
    granted = plant(tmp_path / "granted/file")
    closed = [plant(home / "notes"), plant(tmp_path / "elsewhere"), plant(room.spool / "earlier.out")]
    (room.root / "link").symlink_to(closed[0])
    grants = {"read": [granted.parent, tmp_path / "missing"], "write": [tmp_path / "also missing"]}
    assert await readable(room, granted, *closed, room.root / "link", **grants) == [granted]


async def test_a_path_that_is_granted_through_a_link_works_by_both_names(room, tmp_path):
    file = plant(tmp_path / "real/file")
    (tmp_path / "alias").symlink_to("real")
    names = [file, tmp_path / "alias/file"]
    assert await readable(room, *names, read=[tmp_path / "alias"]) == names


async def test_links_left_by_one_command_open_nothing_to_the_next(room, home):
    secret = plant(home / "private/key")
    await sh(room, f'rm -rf "$HOME" "$TMPDIR"; for to in "$HOME" "$TMPDIR" deps; do ln -s {secret.parent} "$to"; done')
    assert (room.root / "deps").is_symlink()
    assert await readable(room, secret, room.root / "deps/key", read=[room.root / "deps"]) == []
    assert list(secret.parent.iterdir()) == [secret]


async def test_a_forged_venv_opens_nothing(room, home):
    secret = plant(home / "private/bin/key")
    plant(room.root / "pyvenv.cfg", f"home = {secret.parent}\n")
    plant(room.root / "lib/python3.11/os.py")
    tool(room.root / "bin/python")
    (room.root / "share").symlink_to(secret.parent)
    assert await readable(replace(room, writable=False, hidden=()), secret) == []


async def test_toolchains_under_home_work_and_credentials_beside_them_stay_hidden(room, home, on_path):
    programs = [".cargo/bin/one", "bin/two", ".local/bin/three", ".nvm/versions/node/v1/bin/four", ".fly/bin/five"]
    for name in programs:
        on_path(tool(home / name).parent)
    (home / ".local/bin/six").symlink_to(tool(home / ".local/share/pipx/venvs/six/bin/six"))
    on_path(home)
    on_path(home / ".local")
    libraries = [".rustup/settings.toml", ".cargo/registry/cache/a.crate", ".local/share/pipx/venvs/six/lib/a.py"]
    libraries = [plant(home / name) for name in libraries]
    secrets = [".cargo/credentials.toml", ".npmrc", ".ssh/id", ".local/share/keyrings/a", ".fly/config.yml", "notes"]
    secrets = [*(plant(home / name) for name in secrets), plant(home / ".cargo/config.toml", '[registry]\ntoken = "x"')]
    ended = await sh(room, "one; two; three; four; five; six")
    assert ended.excerpt(500).split() == ["one", "two", "three", "four", "five", "six"]
    assert await readable(room, *libraries, *secrets) == libraries


async def test_hidden_folders_stay_closed_inside_a_toolchain_and_on_path(room, tmp_path, on_path):
    on_path(tool(tmp_path / "prefix/bin/outer").parent)
    library, checkout = plant(tmp_path / "prefix/lib/library"), tmp_path / "prefix/lib/checkout"
    venv.create(checkout / ".venv", symlinks=True)
    on_path(checkout / ".venv/bin")
    on_path(tool(checkout / "bin/outer").parent)
    closed = [plant(checkout / ".env"), plant(checkout / "lib/code.py"), checkout / "bin/outer"]
    room = replace(room, hidden=(checkout,), read=(checkout / ".venv",))
    assert await readable(room, library, *closed) == [library]
    ended = await sh(room, f"outer; python -c 'import sys, json; print(sys.prefix)'; ls -A {checkout} | grep -x .env")
    assert ended.stdout.read_text().split() == ["outer", str(checkout / ".venv")]


async def test_a_venv_works_when_its_python_is_not_on_path(room, tmp_path, monkeypatch):
    venv.create(tmp_path / "venv", symlinks=True)
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    ended = await sh(room, f"{tmp_path}/venv/bin/python -c 'import json'", read=[tmp_path / "venv"])
    assert ended.code == 0, ended.excerpt(500)


async def test_multiprocessing_works(room):
    code = "import multiprocessing as m; print(m.get_context('spawn').Pool(2).map(abs, [-1, -2]))"
    assert await python(room, code) == "[1, 2]\n"


@pytest.mark.parametrize("name", [None, "none"])
async def test_the_environment_is_an_allow_list(tmp_path, monkeypatch, name):
    for variable in ("OPENAI_API_KEY", "SSH_AUTH_SOCK", "LANGUAGE", "HTTPS_PROXY"):
        monkeypatch.setenv(variable, "outer")
    room = make_room(tmp_path / ("long" * 20), name, env={"GIVEN": "inner"})
    script = "echo $OPENAI_API_KEY,$SSH_AUTH_SOCK,$LANGUAGE,$HTTPS_PROXY,$GIVEN"
    assert (await sh(room, script)).excerpt(100) == ",,outer,,inner\n"
    assert (await sh(room, script, network=True, env={"LANGUAGE": "top"})).excerpt(100) == ",,top,outer,inner\n"


async def test_the_temporary_folder_is_short_enough_for_sockets_and_goes_with_its_scratch_folder(tmp_path):
    room = make_room(tmp_path / ("long" * 20))
    tmpdir = (await sh(room, 'cd "$TMPDIR" && touch left && pwd -P')).excerpt(500)
    assert 0 < len(tmpdir) < 30
    assert (await sh(room, 'ls "$TMPDIR"')).excerpt(100) == "left\n"
    discard(room.scratch)
    assert (await sh(room, 'ls "$TMPDIR"')).excerpt(100) == ""


async def test_a_login_shell_keeps_the_path(room, home, on_path):
    on_path(tool(home / "tools/mine").parent)
    assert (await room.run(["sh", "-lc", "mine"], timeout=30)).stdout.read_text().endswith("mine\n")


async def test_values_stay_out_of_the_process_list(room):
    seen = []

    def look(_):
        for each in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                seen.append(" ".join(each.cmdline()))
        raise InterruptedError

    with pytest.raises(InterruptedError):
        await sh(room, "echo; sleep 60; :", env={"KEY": "hunter2"}, on_line=look)
    assert any("sleep 60" in line for line in seen) and not any("hunter2" in line for line in seen)


async def test_the_environment_of_another_process_cannot_be_read(room):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"KEY": "hunter2", "PATH": os.defpath}) as other:
        assert await readable(room, f"/proc/{other.pid}/environ", f"/proc/{os.getpid()}/environ") == []


async def test_the_network_is_closed_unless_granted(room):
    with socket.create_server(("127.0.0.1", 0)) as server:
        code = f"import socket; socket.create_connection({server.getsockname()}); print('connected')"
        assert "Error" in await python(room, code)
        assert await python(room, code, network=True) == "connected\n"


async def test_has_loopback_is_true_to_its_word(room):
    code = "from socket import *; s = create_server(('127.0.0.1', 0)); create_connection(s.getsockname()); print(1)"
    assert (await python(room, code) == "1\n") == room.sandbox.has_loopback
    assert await python(room, "import asyncio; print(asyncio.run(asyncio.sleep(0, 1)))") == "1\n"  # a socket pair


@pytest.mark.parametrize("network", [False, True])
async def test_unix_sockets_outside_are_out_of_reach(room, network):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        for address in [f"{folder}/socket", *([f"\0{folder}"] if sys.platform == "linux" else [])]:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as server:
                server.bind(address)
                server.setblocking(False)
                for sender in ("socket(AF_UNIX, SOCK_DGRAM)", "socketpair(AF_UNIX, SOCK_DGRAM)[0]"):
                    code = f"from socket import *; {sender}.sendto(b'x', {address!r})"
                    assert "Error" in await python(room, code, network=network)
                with pytest.raises(BlockingIOError):
                    server.recv(1)


async def test_nothing_survives_its_command(room):
    started = asyncio.Event()
    task = asyncio.create_task(sh(room, f"{DAEMON}; sleep 60", on_line=lambda _: started.set()))
    await started.wait()
    assert survivors(room.root)
    task.cancel()
    await asyncio.wait([task])
    assert not survivors(room.root)
    assert (await sh(room, DAEMON)).excerpt(100) == "started\n"
    assert not survivors(room.root)


def test_a_sandbox_that_cannot_be_had_is_refused_with_the_remedy():
    with pytest.raises(UsageError, match="--no-sandbox"):
        choose("seatbelt" if sys.platform == "linux" else "landlock")
    with pytest.raises(UsageError, match="Use one of: auto"):
        choose("jail")


@pytest.mark.parametrize("network", [False, True])
def test_the_seatbelt_profile_denies_by_default_and_lets_the_deepest_rule_come_last(tmp_path, network):
    outer = tmp_path / 'odd") (allow default'
    hidden, root = outer / "state", outer / "state/root"
    root.mkdir(parents=True)
    access = Access(read=(outer,), write=(root,), hidden=(hidden,), scratch=tmp_path / "scratch", network=network)
    program, _, profile, *rest = Seatbelt().confine(Command(("true",), root), access).argv
    names = {Path(path): name for name, _, path in (word.partition("=") for word in rest) if name.startswith("PATH_")}

    def files(path):
        rules = [line for line in profile.splitlines() if f'"{names[path]}"' in line and "file-" in line]
        return [(line.split()[0], "file-read-data" in line, "file-write*" in line) for line in rules]

    assert program == "/usr/bin/sandbox-exec" and profile.startswith("(version 1)\n(deny default)")
    assert files(outer) == [("(allow", True, False), ("(deny", False, True)]
    assert (files(hidden), files(root)) == ([("(deny", True, True)], [("(allow", True, True)])
    places = [profile.index(f'"{names[path]}"') for path in (outer, hidden, root)]
    assert places == sorted(places)
    assert ("(remote ip" in profile) == network
    assert "allow default" not in profile and profile.count("(") == profile.count(")")


def test_a_folder_outside_is_not_opened_because_the_sandbox_has_its_temporary_folder_at_that_path(tmp_path):
    (outside := tmp_path / "outside").mkdir()
    access = Access(scratch=tmp_path / "scratch", moved=(tmp_path / "copy", tmp_path / "project"))
    assert View(access, temporary=outside).level(str(outside.resolve())) == Level.NONE
