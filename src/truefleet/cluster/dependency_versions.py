"""Describe a machine's packages and programs, so that a job goes to a worker that matches the user's machine."""

import contextlib
import os
import re
from pathlib import Path

from msgspec import Struct

from truefleet.cluster.encryption import Cipher
from truefleet.core.text import some
from truefleet.proof.languages import python_packages
from truefleet.proof.languages.files import document, table, text
from truefleet.workspace.project import Project
from truefleet.workspace.python_environments import environments


class MachineProfile(Struct, frozen=True, array_like=True):
    """Digests of a machine's remote, packages and programs. Workers with equal digests are interchangeable."""

    remote: str  # the git remote's address, which two machines may spell differently
    packages: str
    programs: str

    @classmethod
    def of(cls, cipher: Cipher, url: str, packages: dict[str, str]) -> "MachineProfile":
        address = re.sub(r"^(\w+://)?([^/]*@)?|(\.git)?/*$", "", url).replace(":", "/").lower()
        return cls(
            *(cipher.name(ascii(each).encode())[:10] for each in (address, sorted(packages.items()), _programs()))
        )


def installed(project: Project | None) -> dict[str, str]:
    """Return the installed version of each Python or npm package that the project depends on directly."""
    if not project:
        return {}
    versions = {}
    for folder in dict.fromkeys([project.root, project.cwd]):
        manifest = document(folder / "package.json")
        for name in (*table(manifest, "dependencies"), *table(manifest, "devDependencies")):
            if version := document(folder / "node_modules" / name / "package.json").get("version"):
                versions[name] = str(version)
    manifests = [*project.cwd.glob("pyproject.toml"), *project.cwd.glob("requirements*.txt")]
    wanted = [each for path in manifests for each in python_packages.dependencies(path.name, text(path))]
    names = {re.sub(r"[-.]", "_", re.split(r"[^\w.-]", each)[0]).lower() for each in wanted}
    for environment in environments(project.cwd, project.root)[:1]:
        for path in environment.glob("lib/python*/site-packages/*.dist-info"):
            name, _, version = path.stem.partition("-")
            versions |= {name.lower(): version} if name.lower() in names else {}
    return versions


def differences(user_versions: dict[str, str], worker_versions: dict[str, str]) -> str:
    """Name the packages whose version on a worker differs from the user's."""
    names = sorted(
        name for name in user_versions.keys() & worker_versions.keys() if user_versions[name] != worker_versions[name]
    )
    return (
        some([f"{name} {worker_versions[name]} where you have {user_versions[name]}" for name in names])
        if names
        else ""
    )


def _programs() -> list[str]:
    names = set()
    for folder in os.get_exec_path():
        with contextlib.suppress(OSError):
            names |= {path.name for path in Path(folder).iterdir()}
    return sorted(names)
