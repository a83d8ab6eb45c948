"""Separate the runners' and linters' sections from the rest of a manifest, which describes the product."""

import fnmatch
import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from truefleet.proof.languages.javascript import JavaScript
from truefleet.proof.syntax_tree import decode, encode
from truefleet.proof.yardstick.mixed_files import Layout, Part

RunsTool = Callable[[str], bool]  # whether the checks run this tool

TOML_KEYS = re.compile(
    r"(tool\.pytest|project\.entry-points\.pytest11|tool\.poetry\.plugins\.pytest11"
    r"|test|profile\.(test|dev)|(lib|bin)\.(test|doctest|harness)|package\.autotests|workspace\.default-members)(\.|$)"
)
# These tools also build the product, so only their task tables belong to the yardstick.
TASK_TABLES = {"hatch": "envs", "pdm": "scripts", "poetry": "scripts", "uv": "scripts", "rye": "scripts"}
PACKAGE_KEYS = {*(runner.name for runner in JavaScript.runners), "babel", "c8", "nyc", "config"}
PACKAGE_TOOLS = {"eslintConfig": "eslint", "eslintIgnore": "eslint", "prettier": "prettier", "xo": "xo", "tsd": "tsd"}
TOML_TOKEN = re.compile(rb'''(?s)"""(?:\\.|.)*?"{3,5}|\'\'\'.*?'{3,5}|"(?:\\.|[^"\n])*"|'[^'\n]*'|#[^\n]*|[][{}\n]''')


def toml(source: bytes, runs_tool: RunsTool) -> Layout:
    def is_yardstick(key: str) -> bool:
        if tool := re.match(r"tool\.(?!pytest)([\w-]+)\.?([\w-]*)", key):
            return runs_tool(tool[1]) and TASK_TABLES.get(tool[1], tool[2]) == tool[2] and tool[1] != "setuptools"
        return bool(TOML_KEYS.match(key) or (re.match(r"(workspace\.)?lints\b", key) and runs_tool("clippy")))

    layout, table, home = Layout(source), "", ""
    layout.homes.update({"": 0, "tables": len(source)})
    statements = list(_statements(source))
    for index, (start, end, keys) in enumerate(statements):
        if source[start:end].lstrip().startswith(b"["):
            table = next(iter(keys), "")
            home = f"[{table}]"
            while home in layout.homes:  # an array of tables
                home += "+"
            layout.homes[home] = end
            if is_yardstick(table):
                body = [(start, end, keys)]
                for statement in statements[index + 1 :]:
                    if source[statement[0] : statement[1]].lstrip().startswith(b"["):
                        break
                    body.append(statement)
                gist = {key: value for _, _, values in body for key, value in values.items()}
                layout.add(table, Part(start, body[-1][1], gist, "tables"))
        elif not is_yardstick(table) and any(is_yardstick(f"{table}.{key}".lstrip(".")) for key in keys):
            layout.add(next(iter(keys)), Part(start, end, keys, home))
    return layout


def _statements(source: bytes) -> Iterator[tuple[int, int, dict[str, object]]]:
    """Yield each header and assignment, with its values by dotted key."""
    import tomllib

    start = depth = 0
    for token in TOML_TOKEN.finditer(source + b"\n"):
        depth += (token[0] in (b"[", b"{")) - (token[0] in (b"]", b"}"))
        if token[0] == b"\n" and depth <= 0:
            try:
                values = dict(_flatten(tomllib.loads(decode(source[start : token.start()]) + "\n")))
            except tomllib.TOMLDecodeError:
                values = {decode(source[start : token.start()]).strip("[] "): None}
            if values:
                yield start, min(token.end(), len(source)), values
            start = token.end()


def _flatten(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in table.items():
        if isinstance(value, dict) and value:
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def ini(source: bytes, runs_tool: RunsTool) -> Layout:
    layout = Layout(source, homes={"": len(source)})
    for section in re.finditer(rb"(?ms)^\[([^\]\n]+)\].*?(?=^\[|\Z)", source):
        name = decode(section[1])
        tool = re.split(r"[:.-]", name.removeprefix("tool:").replace("testenv", "tox"))[0]
        if tool == "pytest" or b"pytest11" in section[0] or (tool not in ("metadata", "options") and runs_tool(tool)):
            layout.add(name, Part(*section.span(), re.sub(rb"(?m)^\s*[#;].*", b"", section[0]).split()))
    return layout


def scripts_reached(source: bytes, wanted: Iterable[str]) -> dict[str, str]:
    """Return the scripts of a package.json that run when the wanted ones do."""
    scripts = {name: str(script) for name, script in _object(_package(source).get("scripts")).items()}
    reached: dict[str, str] = {}
    patterns = list(wanted)
    for pattern in patterns:
        for name, script in scripts.items():
            if name not in reached and fnmatch.fnmatchcase(name, pattern):
                reached[name] = script
                patterns += [f"pre{name}", f"post{name}"]
                for call in re.findall(r"\b(?:npm|pnpm|yarn|bun|run-[sp]|concurrently|node --run)\b([^&|;]*)", script):
                    patterns += re.findall(r"\w[\w:*.-]*", call)
    return reached


def graft_package(host: bytes, donor: bytes, scripts: set[str], runs_tool: RunsTool) -> bytes:
    """Return the host's package.json with the donor's runner settings, and the donor's scripts that checks use."""
    package, wanted = _package(host), _package(donor)
    keys = PACKAGE_KEYS | {key for key, tool in PACKAGE_TOOLS.items() if runs_tool(tool)}
    reached = {*scripts_reached(donor, scripts)}
    reached |= {name for name in scripts_reached(host, scripts) if name not in _object(wanted.get("scripts"))}

    def take(ours: dict[str, Any], theirs: dict[str, Any], keys: set[str]) -> dict[str, Any]:
        return {
            key: (theirs if key in keys else ours)[key]
            for key in ours | theirs
            if key in (theirs if key in keys else ours)
        }

    grafted = take(package, wanted, keys)
    if reached:
        grafted["scripts"] = take(_object(package.get("scripts")), _object(wanted.get("scripts")), reached)
    return host if grafted == package else encode(json.dumps(grafted, indent=2) + "\n")


def _package(source: bytes) -> dict[str, Any]:
    try:
        return _object(json.loads(source))
    except ValueError:
        return {}


def _object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
