"""Write a first pipeline, from a template or by asking a model to design one."""

from __future__ import annotations

import json
import re
import textwrap
from pathlib import Path
from string import Template
from typing import Any

from truefleet.agent.prompts import prompt
from truefleet.app.api import ask
from truefleet.config import pipeline, project_settings, settings
from truefleet.config.pipeline.lint import flaws
from truefleet.config.yaml_file import nearest
from truefleet.core.code_fences import last_block
from truefleet.core.errors import UsageError
from truefleet.core.pipeline.evidence import PROOF
from truefleet.journal.writer import Observer
from truefleet.workspace.project import Folder, Project

FOLDER = Path(pipeline.__file__).with_name("templates")
TRIES = 3


def templates() -> dict[str, str]:
    """Return each template's description, by name."""
    texts = {file.stem: file.read_text(encoding="utf-8") for file in sorted(FOLDER.glob("*.yaml"))}
    return {name: re.findall(r"Description: (.*)", text)[0] for name, text in texts.items()}


def init(
    path: Path | str | None = None,
    *,
    template: str = "dev-team",
    model: str = "",
    endpoint: str = "",
    cwd: Folder = None,
) -> Path:
    """Write a pipeline from a template. With no `model`, routing picks each agent's engine."""
    if template not in (names := templates()):
        raise UsageError(
            f"There is no template {template!r}. The nearest is {nearest(template, names)!r}, of: {', '.join(names)}."
        )
    text = Template((FOLDER / f"{template}.yaml").read_text(encoding="utf-8"))
    filled = text.substitute(format=textwrap.indent(prompt("pipeline_format"), " " * 8).strip())
    written = _write(_target(path, cwd), filled, model, endpoint)
    if model:  # the user has just chosen it, and the rest is our own template
        project_settings.approve(written.resolve(), written.read_bytes())
    return written


async def design(
    description: str,
    path: Path | str | None = None,
    *,
    model: str = "",
    endpoint: str = "",
    cwd: Folder = None,
    observer: Observer | None = None,
    **overrides: Any,
) -> Path:
    """Have an engine design the pipeline. No file is written unless the pipeline is valid."""
    target = _target(path, cwd)
    asked = question = prompt("pipeline_design", description=description, format=prompt("pipeline_format"))
    problems: list[str] = []
    for _ in range(TRIES):
        result = await ask(asked, cwd=cwd, observer=observer, **overrides)
        if result.verdict != "answered":
            raise UsageError(f"No pipeline was written: {' '.join(result.reasons)}")
        text = last_block(result.answer, "yaml", "yml")
        problems = flaws(Path("pipeline.yaml"), text) or ["It has no RequireProof."] * (PROOF not in text)
        if not problems:
            return _write(target, text, model, endpoint)
        asked = prompt("pipeline_again", question=question, reply=text, problems="\n".join(problems))
    raise UsageError(
        f"The engine wrote no valid pipeline in {TRIES} tries: {' '.join(problems)} Start from a --template."
    )


def _target(path: Path | str | None, cwd: Folder) -> Path:
    target = Project.bounded(cwd).cwd / Path(path or f"{pipeline.PLACES[0]}.yaml").expanduser()
    if target.suffix not in (".yaml", ".yml"):
        raise UsageError(f"The name of a new pipeline must end in .yaml, which {target.name} does not.")
    if target.exists():
        raise UsageError(f"{target} exists, and is left as it is. Name another file.")
    return target


def _write(target: Path, text: str, model: str, endpoint: str) -> Path:
    if given := {key: value for key, value in {"ModelId": model, "Endpoint": endpoint}.items() if value}:
        alias = json.dumps(given)
        text = re.sub(
            r"(?m)^( +)Agents:",
            lambda found: f"{found[1]}Models:\n{found[1] * 2}default: {alias}\n\n{found[0]}",
            text,
            count=1,
        )
    if problems := flaws(target, text, settings.resolve(None, {})):
        raise UsageError(f"Nothing was written. {problems[0].partition(': ')[2]}")
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text(text, encoding="utf-8")
    return target
