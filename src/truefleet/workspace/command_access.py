"""Decide what the commands in a copy are given: the paths that they read, their overlays and their variables."""

import os
import re
from functools import partial
from pathlib import Path

from truefleet.core.home import cache_dir, config_dir, state_dir
from truefleet.workspace import build_cache, variables
from truefleet.workspace.clone_folders import moved
from truefleet.workspace.copy import Copy
from truefleet.workspace.network.hosts import Hosts
from truefleet.workspace.process import GIGABYTE, Limits
from truefleet.workspace.python_environments import poetry_environments
from truefleet.workspace.room import Room
from truefleet.workspace.sandbox import temporary, toolchains
from truefleet.workspace.sandbox.environment import allowed_variables
from truefleet.workspace.sandbox.outside_venvs import outside_environments
from truefleet.workspace.sandbox.overlays import Layer, can_be_lower

SITE = Path(__file__).with_name("site")
COMPILER_CACHES = {"GOCACHE": build_cache.GO, "CCACHE_DIR": "ccache"}  # with the names of a copy's own


def room_of(copy: Copy, *, writable: bool) -> Room:
    workspace, ignored = copy.workspace, copy.start.ignored
    project, options = workspace.project, workspace.options
    hidden = [
        project.root,
        state_dir(),
        config_dir(),
        cache_dir(),
        *([Path(workspace.hidden_holdout)] if workspace.hidden_holdout else []),
    ]
    siblings, environments = tuple(map(Path, ignored.siblings)), outside_environments(project)
    outside = _outside_layers(copy, environments, hidden) if workspace.has_overlays else []
    private = () if copy.for_checks else map(Path, ignored.siblings_private)
    env = _variables(copy)
    # A folder inside a hidden one would be shown again, and one around it would show what lies beside the project.
    libraries = [path for path in toolchains.searched(env) if not _overlaps(path.resolve(), [*hidden, copy.folder])]
    linked = copy.provider.linked(copy.provided)
    return Room(
        sandbox=workspace.sandbox,
        root=copy.root,
        cwd=copy.root / project.prefix,
        scratch=copy.scratch,
        spool=copy.spool,
        writable=writable,
        network=options.allow_network,
        read=(SITE, workspace.history.objects, *linked, *siblings, *environments, *libraries),
        hidden=(*hidden, *private),
        env=env,
        listed=siblings,
        layers=partial(_layers, copy, outside),
        mounted_at=project.root if workspace.has_overlays else None,
        checkout=project.root,
        services=options.service,
        hosts=Hosts(() if options.sensitivity == "local" else options.hosts),
        on_refusal=workspace.on_refusal,
        limits=_limits(copy),
    )


def _limits(copy: Copy) -> Limits:
    options = copy.workspace.options
    default_memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") * 3 // 4
    memory = int(options.max_memory_gb * GIGABYTE) if options.max_memory_gb else default_memory
    folders = [copy.folder, *([] if copy.workspace.has_overlays else [temporary.folder_for(copy.scratch.absolute())])]
    return Limits(memory, options.max_processes, int(options.max_disk_gb * GIGABYTE), tuple(map(bytes, folders)))


def _layers(copy: Copy, outside: list[Layer]) -> list[Layer]:
    return [*outside, *copy.provider.layers(copy.provided)]


def _outside_layers(copy: Copy, environments: list[Path], hidden: list[Path]) -> list[Layer]:
    """Return an overlay for each environment and tool folder outside the project, skipping those that overlap."""
    folders: list[Path] = []
    withheld = {Path(path).resolve() for path in _withheld_caches(copy).values()}
    for folder in sorted({path.resolve() for path in (*environments, *toolchains.folders())} - withheld):
        if not (_overlaps(folder, [*folders, *hidden]) or toolchains.is_personal(folder)) and can_be_lower(folder):
            folders.append(folder)
    return [Layer.under(copy.folder / "layers", folder, folder) for folder in folders]


def _overlaps(folder: Path, others: list[Path]) -> bool:
    return any(folder.is_relative_to(other) or other.is_relative_to(folder) for other in others)


def _withheld_caches(copy: Copy) -> dict[str, str]:
    """Return the user's compiler caches, by their variables, if the copy must not see all that they built.

    They hold the code of other projects and of ignored files, so no agent gets them.
    """
    workspace = copy.workspace
    if copy.for_checks and not (workspace.hidden_holdout or workspace.options.enable_external):
        return {}
    shared = toolchains.variables(is_layered=workspace.has_overlays)
    return {name: shared[name] for name in COMPILER_CACHES if name in shared}


def _variables(copy: Copy) -> dict[str, str]:
    workspace = copy.workspace
    project, options = workspace.project, workspace.options
    env = allowed_variables()
    if copy.for_checks:
        given = variables.for_checks(options.env)
        env |= {name: value for name, value in given.items() if not _is_tools_folder(name, value, project.root)}
    if not workspace.has_overlays:
        env = {name: moved(value, project.root, copy.root) for name, value in env.items()} | _relocation_variables(copy)
    root = project.root if workspace.has_overlays else copy.root
    programs = [root / project.prefix / name for name in (".venv/bin", "venv/bin")]
    programs = [path for path in programs if str(path.parent.relative_to(root)) in copy.start.ignored.dependencies]
    if programs and "VIRTUAL_ENV" not in env and not copy.for_checks:  # a check is run exactly as the user would
        env["PATH"] = os.pathsep.join([str(programs[0]), env.get("PATH", os.defpath)])
    shared = toolchains.variables(is_layered=workspace.has_overlays).keys() - _withheld_caches(copy).keys()
    env |= {name: str(copy.scratch / folder) for name, folder in COMPILER_CACHES.items() if name not in shared}
    return env | {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(SITE), env.get("PYTHONPATH")])),
        "MISE_TRUSTED_CONFIG_PATHS": str(root),  # whatever its settings run is in the sandbox
    }


def _is_tools_folder(name: str, value: str, root: Path) -> bool:
    """Return whether a variable points a tool at a folder that the sandbox hides, instead of at a private one."""
    is_hidden = Path(value).is_relative_to(Path.home()) and not Path(value).is_relative_to(root)
    return name in toolchains.folder_variables() or (
        is_hidden and bool(re.search("(?i)HOME|CACHE|CONFIG|GOPATH", name))
    )


def _relocation_variables(copy: Copy) -> dict[str, str]:
    """Return the variables that let tools find the user's setup when the copy is not mounted at the project's path."""
    project = copy.workspace.project
    env = {"TRUEFLEET_ORIGIN": project.path, "TRUEFLEET_COPY": str(copy.root)}
    if (project.cwd / ".venv/pyvenv.cfg").exists():
        env["UV_NO_SYNC"] = "1"  # uv would build the project again, which needs a cache that it can write
    if "VIRTUAL_ENV" not in os.environ and (poetry_envs := poetry_environments(project.cwd)):
        env["VIRTUAL_ENV"] = str(poetry_envs[0])
    if (gradle := Path.home() / ".gradle/caches").is_dir():
        env["GRADLE_RO_DEP_CACHE"] = str(gradle)
    return env
