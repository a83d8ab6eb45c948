"""Read the tasks of each task runner from its files, as shell text by the task's name."""

import ast
import configparser
import re
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

from truefleet.proof.languages.files import document, listed, table, text

Tasks = dict[str, str]


def tasks_of(runner: str, folder: Path) -> Tasks:
    return RUNNERS[runner](folder)


def _first_text(folder: Path, *names: str) -> str:
    return next(filter(None, (text(folder / name) for name in names)), "")


def _recipes(program: str, source: str, variable: str) -> Tasks:
    """Read rules in the form that make and just share. A prerequisite becomes a call of `program`."""
    source = source.replace("\\\n", " ")
    assignments = re.findall(r"^(?:export )?([\w-]+) *[:?+]*= *(.*)", source, re.M)
    values = {name: value.strip("\"'") if program == "just" else value for name, value in assignments} | {
        "MAKE": "make"
    }
    for _ in range(3):
        source = re.sub(variable, lambda found: values.get(found[1], found[0]), source)
    tasks: Tasks = {}
    for names, needs, body in re.findall(r"^([^\s#:=][^#:\n]*)::?(?![:=])(.*)((?:\n+[ \t].*)*)", source, re.M):
        needs, _, first_line = needs.partition("#")[0].partition(";")
        lines = [f"{program} {needs}"] if needs.strip() and "=" not in needs else []
        lines += [re.sub(r"^\s*[@+-]*", "", line) for line in [first_line, *body.splitlines()] if line.strip()]
        script = "\n".join(lines).replace("$$", "$")
        targets = names.lstrip("@").split()[:1] if program == "just" else [] if "=" in names else names.split()
        for name in targets:
            tasks[name] = f"{tasks.get(name, '')}\n{script.replace('$@', name)}"
    return tasks


def _make(folder: Path) -> Tasks:
    return _recipes("make", _first_text(folder, "GNUmakefile", "makefile", "Makefile"), r"\$[({]([\w-]+)[)}]")


def _just(folder: Path) -> Tasks:
    return _recipes("just", _first_text(folder, "justfile", "Justfile", ".justfile"), r"\{\{ *([\w-]+) *\}\}")


def _script(program: str, task: Any) -> str:
    """Return the shell text of a task that is given as text, as a list, or as a table in one of the usual forms."""
    if isinstance(task, list):
        return "\n".join(_script(program, each) for each in task)
    if not isinstance(task, dict):
        return str(task)
    lines = [f"export {name}={shlex.quote(str(value))}" for name, value in table(task, "env").items()]
    for key in ("deps", "depends", "task", "ref", "sequence", "composite"):
        for step in listed(task, key):
            lines.append(f"{program} {step}\n{step}" if isinstance(step, str) else _script(program, step))
    if isinstance(task.get("cmd"), list):
        return "\n".join([*lines, shlex.join(map(str, task["cmd"]))])
    return "\n".join([*lines, *(_script(program, task[key]) for key in ("run", "cmd", "cmds", "shell") if key in task)])


def _scripts(program: str, tasks: dict[str, Any]) -> Tasks:
    return {name: _with_defaults(_script(program, task)) for name, task in tasks.items()}


def _with_defaults(script: str) -> str:
    """Fill in the placeholders of tox, Hatch and PDM as they are when no argument is given."""
    for _ in range(2):
        script = re.sub(r"\{(?:toxinidir|tox_root|root)\}", ".", script).replace("{/}", "/")
        script = re.sub(r"\{env_?python\}", "python", script)
        script = re.sub(r"\{(?:pos)?args(?::([^{}]*))?\}|\{env:\w+:([^{}]*)\}", r"\1\2", script)
    return script


def _tool(folder: Path, *keys: str) -> dict[str, Any]:
    return table(document(folder / "pyproject.toml"), "tool", *keys)


def _npm(folder: Path) -> Tasks:
    scripts = table(document(folder / "package.json"), "scripts")
    return {
        name: "\n".join(str(scripts[each]) for each in (f"pre{name}", name, f"post{name}") if each in scripts)
        for name in scripts
    }


def _task(folder: Path) -> Tasks:
    """Read a Taskfile, or else taskipy's table, since both programs are called `task`."""
    tasks = table(document(folder / "Taskfile.yml") or document(folder / "Taskfile.yaml"), "tasks")
    return _scripts("task", tasks or _tool(folder, "taskipy", "tasks"))


def _mise(folder: Path) -> Tasks:
    return _scripts("mise run", table(document(folder / "mise.toml") or document(folder / ".mise.toml"), "tasks"))


def _hatch(folder: Path) -> Tasks:
    tasks: Tasks = {}
    for name, settings in (table(document(folder / "hatch.toml"), "envs") or _tool(folder, "hatch", "envs")).items():
        for script, body in _scripts("hatch run", table(settings, "scripts")).items():
            tasks[f"{name}:{script}"] = body
            tasks.setdefault(script, body)
    return tasks


def _tox(folder: Path) -> Tasks:
    """Read tox's environments. The task "default" holds the commands that an environment runs unless overridden."""
    settings = document(folder / "tox.toml") or _tool(folder, "tox")
    tables = {"default": table(settings, "env_run_base"), **table(settings, "env")}
    tasks = {name: _tox_table(each) for name, each in tables.items() if listed(each, "commands")}
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(text(folder / "tox.ini") or str(settings.get("legacy_tox_ini", "")))
    except configparser.Error:
        return tasks
    for name, section in parser.items():
        if name.startswith("testenv") and "commands" in section:
            variables = section.get("setenv", section.get("set_env", ""))
            lines = [
                f"export {key}={shlex.quote(_with_defaults(value))}"
                for key, value in re.findall(r"(?m)^(\w+) *= *(.*)", variables)
            ]
            folder_name = _with_defaults(section.get("changedir", section.get("change_dir", "."))).strip()
            lines += [f"cd {folder_name}"] * ("{" not in folder_name)  # we have none of tox's own folders
            # A line that applies only to some environments starts with their names. Keep a line that only excludes
            # some.
            lines.append(
                re.sub(r"(?m)^(?:![\w{},.!-]+: |[\w{},.!-]+: .*|- )", "", section["commands"].replace("\\\n", " "))
            )
            tasks[name.partition(":")[2] or "default"] = _with_defaults("\n".join(lines))
    return tasks


def _tox_table(settings: dict[str, Any]) -> str:
    lines = [f"export {name}={value}" for name, value in table(settings, "set_env").items() if isinstance(value, str)]
    for command in listed(settings, "commands"):
        words = [
            word for each in listed(command) for word in (listed(each, "default") if isinstance(each, dict) else [each])
        ]
        lines.append(shlex.join(filter(None, (_with_defaults(str(word)) for word in words))))
    return "\n".join(lines)


def _nox(folder: Path) -> Tasks:
    """Read the literal arguments of each `session.run`. The task "default" is the sessions named for tests."""
    try:
        tree = ast.parse(text(folder / "noxfile.py"))
    except (SyntaxError, ValueError, RecursionError):
        return {}
    tasks: Tasks = {}
    for function in (node for node in tree.body if isinstance(node, ast.FunctionDef)):
        calls = [
            node
            for node in ast.walk(function)
            if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "run"
        ]
        tasks[function.name] = "\n".join(
            shlex.join(str(each.value) if isinstance(each, ast.Constant) else "$unknown" for each in call.args)
            for call in calls
        )
    return tasks | {"default": "\n".join(script for name, script in tasks.items() if "test" in name)}


RUNNERS: dict[str, Callable[[Path], Tasks]] = {
    "make": _make,
    "just": _just,
    "task": _task,
    "mise": _mise,
    "npm": _npm,
    "pdm": lambda folder: _scripts("pdm run", _tool(folder, "pdm", "scripts")),
    "poe": lambda folder: _scripts("poe", _tool(folder, "poe", "tasks")),
    "hatch": _hatch,
    "tox": _tox,
    "nox": _nox,
}
