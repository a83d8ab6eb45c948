"""`install.sh`, with the real uv. Its download of uv is a stand-in, and the Python is one that is already here."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.project import FIX
from tests.support.rooms import PYTHON, plant

ROOT = Path(__file__).parents[3]
UV = ROOT / ".real/install/conda/bin/uv"


def install(tmp_path, *arguments, **options):
    curl = f"""#!/bin/sh\necho 'mkdir -p "$UV_UNMANAGED_INSTALL"; ln -s {UV} "$UV_UNMANAGED_INSTALL/uv"'\n"""
    programs = plant(tmp_path / "programs/curl", curl, mode=0o755).parent
    env = {"PATH": f"{programs}:{Path(PYTHON).parent}:/usr/bin:/bin", "PREFIX": str(tmp_path / "usr local")}
    env |= {"UV_PYTHON_PREFERENCE": "only-system", "UV_PYTHON_DOWNLOADS": "never"}
    return subprocess.run(["sh", *arguments], env=os.environ | env, capture_output=True, text=True, **options)


def test_one_line_installs_it_for_every_user(project, tmp_path):
    done = install(tmp_path, ROOT / "install.sh", "--system")
    assert done.returncode == 0 and "truefleet setup" in done.stdout, done.stderr
    argv = [
        tmp_path / "usr local/bin/truefleet",
        "run",
        "Fix median().",
        "--engine",
        f"cmd:{FIX}",
        "--require",
        "proven",
    ]
    subprocess.run(argv, cwd=project.root, env=project.env, check=True)


@pytest.mark.parametrize(
    ("arguments", "why"), [((), "Say where"), (("--sytem",), "not an option"), (("gone",), "not exist")]
)
def test_through_a_pipe_it_never_guesses_its_source(tmp_path, arguments, why):
    done = install(tmp_path, "-s", "--", *arguments, input=(ROOT / "install.sh").read_text(), cwd=ROOT)
    assert done.returncode == 2 and why in done.stderr


@pytest.mark.parametrize(
    ("platform", "macos", "python"),
    [
        ("aarch64-apple-darwin", "14.0", "3.14"),
        ("x86_64-apple-darwin", "13.0", "3.11"),
        ("aarch64-manylinux_2_28", "", "3.13"),
        ("x86_64-manylinux_2_28", "", "3.15"),
    ],
)
def test_each_locked_release_has_a_wheel(platform, macos, python):
    """The lock holds the newest releases that the requirements allowed when it was made, which pip would take too."""
    argv = [
        UV,
        "pip",
        "compile",
        "-q",
        "pyproject.toml",
        "--constraints",
        "requirements.txt",
        "--python",
        sys.executable,
    ]
    argv += ["--python-platform", platform, "--python-version", python, "--only-binary", ":all:"]
    env = os.environ | {"MACOSX_DEPLOYMENT_TARGET": macos}
    assert "google-re2==" in subprocess.check_output(argv, cwd=ROOT, env=env, text=True)
