"""Merge a project's settings, which are not trusted.

They may say how its work is judged, and may tighten other options. To name an engine or an endpoint they need the
user's approval, which holds until the file's content changes.
"""

import hashlib
import os
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from truefleet.core.errors import ConsentError, UsageError
from truefleet.core.governance import Governance
from truefleet.core.home import state_dir
from truefleet.core.option_scope import Scope
from truefleet.core.options import LIMITS, MARKS, EngineOptions

PROJECT_ENGINE_KEYS = {"url", "format", "key_env", "models", "command", "preset"}


def approve(path: Path, content: bytes) -> None:
    """Record that the user approves of the file at `path`, for as long as it has this content."""
    mark = _approval_mark(path, content)
    mark.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    mark.touch()


def _approval_mark(path: Path, content: bytes) -> Path:
    return state_dir() / "approved" / hashlib.sha256(os.fsencode(path) + b"\0" + content).hexdigest()


class File(Struct, frozen=True):
    path: Path
    content: bytes
    is_approved_now: bool

    def require_approval(self, what: str) -> None:
        if self.is_approved_now:
            approve(self.path, self.content)
        elif not _approval_mark(self.path, self.content).exists():
            raise ConsentError(
                f"{self.path} names {what}. Read it, and approve it as it stands with --yes.", "trust_project"
            )

    def refuse(self, key: str) -> UsageError:
        return UsageError(f"{self.path}: a project cannot set {key!r}. Give it as a flag, or in your own settings.")


def merge_settings(values: dict[str, Any], project_values: dict[str, Any], file: File) -> None:
    if forbidden := {key for key in project_values if not _is_for_projects(key)}:
        raise file.refuse(min(forbidden))
    pools = dict(values.get("engine_options", {}))
    for pool, own in project_values.get("engine_options", {}).items():
        given = {key: value for key, value in asdict(own).items() if value != getattr(EngineOptions(), key)}
        if forbidden := given.keys() - PROJECT_ENGINE_KEYS:
            raise file.refuse(f"engine_options.{pool}.{min(forbidden)}")
        # The user's privacy setting was for their own URL, not for the project's.
        pools[pool] = replace(pools.get(pool, EngineOptions()), **given | ({"privacy": None} if own.url else {}))
    if sensitive := [key for key in project_values if MARKS[key] is Scope.APPROVED]:
        file.require_approval(", ".join(f"`{key}`" for key in sensitive))
    for key, value in project_values.items():
        if (limit := LIMITS.get(key)) and value is not None:
            user_value = values.get(key)
            value = limit.stricter(limit.unset if user_value is None else user_value, value)
        elif limit:
            continue
        values[key] = pools if key == "engine_options" else value


def _is_for_projects(key: str) -> bool:
    if limit := LIMITS.get(key):
        return limit.is_for_projects
    return MARKS.get(key) in (Scope.PROJECT, Scope.APPROVED)


def merge_governance(values: dict[str, Any], project_governance: Governance, file: File) -> None:
    if project_governance.private_hosts:
        raise file.refuse("private_hosts")
    if project_governance.hosts:
        file.require_approval("hosts that agents may reach")
    values["project_governance"] = project_governance
