"""Recognise from a failed check's output that the machine is at fault, not the code."""

import re
import tomllib
from contextlib import suppress

from truefleet.proof.runners.base import read, walk
from truefleet.workspace.room import Room

_SETUP = "or name a `setup` command that does"
_NOT_FOUND = re.compile(
    r"^(?:\S*(?:sh|make|make\[\d+\]|env)|\S+(?=: line \d+))(?:: (?:line )?\d+)?: (?:exec: )?"
    r"['\u2018]?([^\s:]+?)['\u2019]?: "
    r"(?:[Cc]ommand not found|not found|No such file or directory)$",
    re.M,
)
_INSTALLED = re.compile(r"[^/]+|/.*|(.*/)?(\.?venv|node_modules)/.*")
_DOWNLOADS = re.compile(
    r"^.*(?:go: .*download|\.go:\d+:\d+: ).*(?:dial tcp|GOPROXY=off|GOFLAGS=-mod)"
    r"|failed to (?:download|get `\S+` as a dependency)|--offline was specified|you're using offline mode"
    r"|rustup could not choose|toolchain '\S+' is not installed"
    r"|in offline mode and the artifact|No cached version of .* offline mode|Could not install Gradle distribution"
    r"|Bundler::GemNotFound|Could not find .* in locally installed gems|bundler: command not found"
    r"|Network connectivity is disabled|current global version of Yarn|Corepack .*(download|network)"
    r"|Error when performing the request to",
    re.M,
)
_NETWORK = re.compile(
    r"Temporary failure in name resolution|nodename nor servname|Could(?: not|n't) resolve host|EAI_AGAIN"
    r"|getaddrinfo ENOTFOUND|ENETUNREACH|[Nn]etwork is unreachable|dial tcp: lookup|failed to lookup address"
    r"|java\.net\.UnknownHostException"
)
_SOCKETS = re.compile(
    r"(?:listen|connect|bind) (?:EPERM|EACCES|EAFNOSUPPORT)"
    r"|(?:socket|bind|connect|listen): (?:operation not permitted|permission denied|address family)"
    r"|(?:socket|\.bind\(|\.connect\()(?:.*\n){0,6}.*\[Errno (?:1|13|97)\] [A-Za-z ]+(?![A-Za-z :])"
    r"|PermissionDenied, message: \"Operation not permitted"
)


def unrunnable(output: str, room: Room) -> str:
    """Return why the check cannot run here, with the remedy, or "". A missing project file is the code's fault."""
    missing = re.search(
        r"^(\S*python[\d.]*): (?:No module named |.* \(\w+: No module named ')(\w+)(?:'\))?$", output, re.M
    )
    if missing and not _is_own(missing[2], room):
        return f"{missing[1]} has no {missing[2]}. Install it in the project's virtual environment, {_SETUP}."
    packages = "".join(read(folder / "package.json") for folder in {room.cwd, room.root})
    programs = [
        name for name in _NOT_FOUND.findall(output) if _INSTALLED.fullmatch(name) and str(room.seen_root) not in name
    ]
    modules = re.findall(r"Cannot find (?:module|package) '((?:@[\w.-]+/)?\w[\w.-]*)", output)
    for name in programs + modules:
        if re.search(rf'[dD]ependencies"\s*:\s*{{[^}}]*"{re.escape(name.split(".bin/")[-1])}"\s*:', packages):
            return f"The package {name} is not in node_modules. Install the project's packages (`npm ci`), {_SETUP}."
    if programs:
        return f"The program {programs[0]} was not found. Install it, or put it on PATH."
    for name in re.findall(r"ModuleNotFoundError: No module named '(\w+)'", output):
        if _required(name, room):
            return f"The Python package {name} is not installed. Install the project's requirements, {_SETUP}."
    for name in re.findall(r"cannot load such file -- ([\w-]+)", output):
        if re.search(rf"""\bgem\W+{name}["']""", read(room.cwd / "Gemfile")):
            return f"The gem {name} is not installed. Install the project's gems (`bundle install`), {_SETUP}."
    if unbuilt := re.search(r"(?m)^Could not find executable (\S+)", output):  # CTest's message
        return f"The test program {unbuilt[1]} was not built. Name a command that builds and runs it with --check."
    if room.network:
        return ""
    if _DOWNLOADS.search(output):
        return (
            "The project's dependencies or toolchain are not downloaded, and checks have no network. "
            f"Fetch them (`go mod download`, `cargo fetch`, `bundle install`), {_SETUP}, or pass --allow-network."
        )
    if _NETWORK.search(output):
        return "The check needs the network, which checks do not get. Pass --allow-network to grant it."
    if room.sandbox.name in ("landlock", "seatbelt") and _SOCKETS.search(output):  # Landlock allows only TCP
        return "The check opens sockets that this sandbox denies. Pass --allow-network, or install bubblewrap."
    return ""


def _is_own(module: str, room: Room) -> bool:
    """Return whether the project has the module, or is named after it."""
    name = re.compile(rf"""^name *= *["']?{module.replace("_", "[-_.]")}["']? *$""", re.I | re.M)
    if any(name.search(read(room.cwd / manifest)) for manifest in ("pyproject.toml", "setup.cfg")):
        return True
    return any(f"/{module}/" in f"{entry.path.removeprefix(str(room.root))[:-3]}/" for entry in walk(room.root, ".py"))


def _required(module: str, room: Room) -> bool:
    """Return whether the project requires the module, by its own name or with a `py` prefix, as in PyYAML."""
    requirements: list[object] = []
    for folder in {room.cwd, room.root}:
        requirements += [line for path in folder.glob("requirements*.txt") for line in read(path).splitlines()]
        with suppress(tomllib.TOMLDecodeError, AttributeError, TypeError):  # the change may have broken the file
            settings = tomllib.loads(read(folder / "pyproject.toml"))
            project = settings.get("project", {})
            groups = project.get("optional-dependencies", {}) | settings.get("dependency-groups", {})
            listed = [*project.get("dependencies", []), *(each for group in groups.values() for each in group)]
            requirements += [each for each in listed if not str(each).startswith(f"{project.get('name')}[")]
            requirements += settings.get("tool", {}).get("poetry", {}).get("dependencies", {})
    name = re.compile(rf"(py|python-)?{module.replace('_', '[-_.]')}(?![\w.-])", re.I)
    return any(name.match(str(each)) for each in requirements)
