"""JavaScript and TypeScript."""

import fnmatch
import graphlib
import os
import re
import shlex
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from truefleet.proof import shell
from truefleet.proof.languages.base import (
    Additions,
    Build,
    Install,
    Language,
    Suite,
    Survey,
    from_elsewhere,
    in_folder_of,
    nearest,
)
from truefleet.proof.languages.files import dependency_entries, document, outermost, parsed, table, text, upwards
from truefleet.proof.languages.javascript_workspaces import fanned_out
from truefleet.proof.runners.javascript import Ava, Jest, Mocha, Node, Vitest
from truefleet.proof.runners.tap import NodeTap, PrintedTap

LOCKS = {
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "bun.lockb": "bun",
    "package-lock.json": "npm",
}
# No install script may run: it would have both the network and the project.
_INSTALLERS = {
    "npm": "npm install --ignore-scripts --no-audit --no-fund --git=false",
    "pnpm": "CI=true pnpm install --ignore-scripts --ignore-pnpmfile --no-frozen-lockfile",
    "yarn": "YARN_IGNORE_PATH=1 yarn install --ignore-scripts --non-interactive",
    "yarn 2": "YARN_ENABLE_IMMUTABLE_INSTALLS=0 YARN_ENABLE_TELEMETRY=0 yarn install --mode=skip-build",
    "bun": "bun install --ignore-scripts",
}
# A URL, a repository such as `owner/name`, or a command.
_FOREIGN = re.compile(r"://| = (git|github|gitlab|bitbucket|gist|exec)[:+@]| = \w[\w.-]*/")
_TEST_SCRIPTS = ("test", "test:unit", "test:ci", "test:run", "unit", "tests", "test-unit", "spec")
_LINT_SCRIPTS = ("lint", "test:lint", "lint:check")
_TYPE_SCRIPTS = ("typecheck", "type-check", "check-types", "test:types", "types:check", "check:types")
_MANAGERS = ("npm", "pnpm", "yarn", "bun")
_WORKSPACE_FLAGS = {"-ws", "--workspaces", "--workspace", "--recursive", "-r", "--filter"}
_SEQUENCERS = ("run-s", "run-p", "npm-run-all")
_PLACEHOLDER = re.compile(r"\s*(echo [^&;|]*)?(&&|;)?\s*(exit \d|true)?\s*")
_RUNNER = re.compile(r"\b(jest|vitest|_?mocha|ava|tape?|borp|node\b.* --test)(?![\w.-])")
_WATCHES = re.compile(r"\b(vitest) (?:dev|watch)\b| --watch(?:All)?(?![=\w-])")
_NO_CHECK = re.compile(r"\bvitest bench| (-u|--update\S*|--inspect\S*|--ui)(?!\S)")
_LINTER = re.compile(
    r"\b(eslint|xo|standard|prettier|biome|oxlint|tsd|tstyche|tsc .*--noEmit|audit|flow|\w*lint|check)\b"
)
_REWRITES = re.compile(r"--(fix|write|apply)\b|prettier .*-w\b")


class JavaScript(Language):
    suffixes = ("js", "jsx", "mjs", "cjs", "ts", "tsx", "mts", "cts", "vue", "svelte")
    manifests = ("package.json",)
    test_call = rf"\b(npm|pnpm|yarn|bun)\W+(run )?test\b|{_RUNNER.pattern}"
    test_files = (
        r"test[_-][^/]*\.[cm]?[jt]s|tests?\.[cm]?[jt]sx?|[^/]*_spec\.js|[^/]*\.(test|spec|test-d|cy|tst)\.[cm]?[jt]sx?"
    )
    runner_files = (
        r"(node_modules|__mocks__)/.*|\.npmrc|\.yarnrc(\.yml)?|\.pnpmfile\.cjs|bunfig\.toml|node\.config\.json"
        r"|(jest|vitest|ava|karma|playwright|cypress|babel)[.-]([\w.-]+\.)?(conf|config|setup|workspace)\.[\w.]+"
        r"|\.(babel|mocha|tap|swc)rc[\w.]*"
    )
    tool_files = {
        "eslint": r"\.eslint(rc[\w.]*|ignore)|eslint\.config\.\w+",
        "prettier": r"\.prettier(rc[\w.]*|ignore)|prettier\.config\.\w+",
        "biome": r"biome\.jsonc?",
        "xo": r"xo\.config\.\w+|\.xo-config[\w.]*",
        "tsc": r"tsconfig[\w.-]*\.json",
        "vitest": r"vite\.config\.\w+",
        "c8": r"\.(c8|nyc)rc[\w.]*",
        "nyc": r"\.nycrc[\w.]*|nyc\.config\.\w+",
    }
    dependency_files = r"package\.json|pnpm-workspace\.yaml"
    registry_files = (
        r"\.npmrc|\.yarnrc(\.yml)?|\.yarn/(releases|plugins)/.*"
        r"|pnpm-lock\.yaml|yarn\.lock|(package-lock|npm-shrinkwrap)\.json"
    )
    user_settings = (".npmrc", ".yarnrc", ".yarnrc.yml", ".config/pnpm/rc", ".config/pnpm/config.yaml")
    runners = (Node(), Jest(), Vitest(), Mocha(), Ava(), NodeTap(), PrintedTap())
    # Turborepo would hide our variables from its tasks. It and Nx would replay a cached task, which reports no test.
    hook_setup = r"""
        export TURBO_ENV_MODE=loose TURBO_FORCE=true NX_SKIP_NX_CACHE=true
        case $NODE_OPTIONS in
        *"$TRUEFLEET_HOOKS"*) ;;
        *) export NODE_OPTIONS="--require=\"$TRUEFLEET_HOOKS/node.cjs\"${NODE_OPTIONS:+ $NODE_OPTIONS}" ;;
        esac
    """

    def suites(self, survey: Survey) -> Iterator[Suite]:
        packages = [survey.folder / file.parent for file in survey.files if file.name == "package.json"]
        for folder in outermost(package for package in packages if _test_scripts(package)):
            scripts, managers = _scripts(folder), _managers(folder, survey.root)
            name, *others = _test_scripts(folder)
            steps = list(map(_once, _steps(scripts, name)))
            commands = [_run(manager, name, scripts) for manager in managers]
            if _WATCHES.search(scripts[name]):
                commands = [_exec(managers[0], steps)]
            runs = [step for step in steps if _RUNNER.search(step)]
            unlinted = [step for step in steps if step in runs or not _LINTER.search(step)]
            # Fallback commands, in case the script's linter or its other steps fail on the old code.
            commands += [_exec(managers[0], fewer) for fewer in (unlinted, runs[:1]) if runs and fewer != steps]
            commands += [_run(managers[0], other, scripts) for other in others[:1] if not runs]
            has_other_tests = any(re.search(r"\b(tests?|spec|e2e)\b", step) for step in unlinted if step not in runs)
            whole = Suite(folder, list(dict.fromkeys(commands)), has_more_steps=has_other_tests)
            yield from _suites_of_members(folder, steps, packages, managers) or [whole]
            for names in (_LINT_SCRIPTS, _TYPE_SCRIPTS):
                for script in [each for each in names if each in scripts][:1]:
                    own = _steps(scripts, script)
                    if not set(own) <= set(steps) and not _REWRITES.search(" ".join(own)):
                        yield Suite(folder, [_run(managers[0], script, scripts)], "if it passes")
                        steps += own

    def builds(self, root: Path, ignored: Sequence[Path]) -> Iterator[Build]:
        built: dict[Path, list[Path]] = {}
        for path in ignored:
            folder = nearest(path, root, "package.json")
            if not folder or "node_modules" in path.parts:
                continue
            if path.name == "build" and (folder / "binding.gyp").is_file():
                built.setdefault(folder, []).append(path)
            elif _is_output(path, folder) and (builder := next(filter(_build_script, upwards(folder, root)), None)):
                built.setdefault(builder, []).append(path)
        builds = [_build_of(folder, root, built[folder]) for folder in _by_dependency(list(built))]
        if len(built) > 1 and _build_script(root):
            # A workspace knows the order of its packages. Its script may do something else, such as install hooks.
            whole = _build_of(root, root, [path for outputs in built.values() for path in outputs])
            members = [each for each in builds if each.folder != root]
            builds = [whole, *(replace(each, done_by=whole.done_by, is_fallback=True) for each in members)]
        yield from builds

    def dependencies(self, path: str, content: str) -> set[str]:
        settings = parsed(path, content)
        entries = set(dependency_entries(settings, "[dD]ependencies$|^(overrides|resolutions|catalogs?|registries)$"))
        return entries | ({f"registry = {settings['registry']}"} if "registry" in settings else set())

    def installs(self, additions: Additions) -> Iterator[Install]:
        if foreign := [each for added in additions.by_manifest.values() for each in added if _FOREIGN.search(each)]:
            yield from_elsewhere(foreign)
            return
        for manifest in additions.by_manifest:
            folder = (additions.root / manifest).parent
            manager = _managers(folder, additions.root)[0]
            name = manager.removeprefix("corepack ")
            is_modern = name == "yarn" and any(
                (each / ".yarnrc.yml").exists() for each in upwards(folder, additions.root)
            )
            installer = _INSTALLERS["yarn 2" if is_modern else name].replace(f"{name} install", f"{manager} install")
            script = in_folder_of(manifest, installer)
            yield Install(script, ("node_modules",), {}, self.user_settings)


def _suites_of_members(folder: Path, steps: list[str], packages: list[Path], managers: list[str]) -> list[Suite]:
    """Return a suite for each package, if `steps` only run a script in each, so that a change need not run them all."""
    inside = [package for package in packages if package.is_relative_to(folder)]
    name, members = fanned_out(folder, steps[0], inside) if len(steps) == 1 else ("", [])
    scripts = {member: _scripts(member) for member in members}
    return [
        Suite(member, [_run(manager, name, own) for manager in managers])
        for member, own in scripts.items()
        if not _PLACEHOLDER.fullmatch(own.get(name, ""))
    ]


def _scripts(folder: Path) -> dict[str, str]:
    return {name: str(script) for name, script in table(document(folder / "package.json"), "scripts").items()}


def _test_scripts(folder: Path) -> list[str]:
    """Return the names of the scripts that could run the tests, the likeliest first.

    If none has a usual name, take those that start a test runner. One that waits for changes is the last resort.
    """
    scripts = {name: script for name, script in _scripts(folder).items() if not _PLACEHOLDER.fullmatch(script)}
    names = [name for name in _TEST_SCRIPTS if name in scripts]
    if not names:
        running = (name for name, script in scripts.items() if _RUNNER.search(script) and not _NO_CHECK.search(script))
        names = sorted(running, key=lambda name: ("test" not in name, len(name)))
    return [name for name in names if not _WATCHES.search(scripts[name])] or names[:1]


def _once(step: str) -> str:
    """Return a command that ends after one run, for one that may wait for changes."""
    return _WATCHES.sub(lambda found: "vitest run" if found[1] else "", step)


def _steps(scripts: dict[str, str], name: str, depth: int = 0) -> list[str]:
    """Return the simple commands that a script expands to, including its hooks and the scripts that it calls."""
    steps = []
    source = "\n".join(scripts.get(each, "") for each in (f"pre{name}", name, f"post{name}"))
    for command in shell.simple_commands(shell.parse(source)):
        program, *words = [word for word in command.words if word not in ("run", "run-script", "-s", "--silent")] or [
            ""
        ]
        is_here = _WORKSPACE_FLAGS.isdisjoint(word.partition("=")[0] for word in words)
        if depth < 4 and program in _MANAGERS and words and words[0] in scripts and is_here:
            *before, last = _steps(scripts, words[0], depth + 1) or [""]
            steps += [*before, f"{last} {_joined(word for word in words[1:] if word != '--')}".strip()]
        elif depth < 4 and program in _SEQUENCERS:
            names = [each for word in words for each in fnmatch.filter(scripts, word)]
            steps += [step for each in names for step in _steps(scripts, each, depth + 1)]
        else:
            steps.append(_joined(command.words))
    return steps


def _joined(words: Iterable[str]) -> str:
    """Join the words as shell text. A glob with ** is quoted for the runner, and a simple glob is left to the shell."""
    return " ".join(word if re.fullmatch(r"(?!.*\*\*)[\w./:=@,*$-]+", word) else _quoted(word) for word in words)


def _quoted(word: str) -> str:
    assignment = re.fullmatch(r"([A-Z_]+=)(.*)", word, re.S)
    return assignment[1] + shlex.quote(assignment[2]) if assignment else shlex.quote(word)


def _managers(folder: Path, root: Path) -> list[str]:
    """Return the command for the project's package manager, then npm as a fallback if that manager is not installed."""
    for place in upwards(folder, root):
        named, _, version = str(document(place / "package.json").get("packageManager", "")).partition("@")
        manager = (
            named if named in _MANAGERS else next((name for lock, name in LOCKS.items() if (place / lock).exists()), "")
        )
        if not manager:
            continue
        program = shutil.which(manager)
        is_old_yarn = program and "/node_modules/yarn/" in os.path.realpath(program) and not version.startswith("1.")
        if version and manager in ("yarn", "pnpm") and (is_old_yarn or not program) and shutil.which("corepack"):
            return [f"corepack {manager}", "npm"]
        return [manager] if program or manager == "npm" else [manager, "npm"]
    return ["npm"]


def _exec(manager: str, steps: Sequence[str]) -> str:
    """Return a command that runs the steps with the package's own programs on PATH."""
    script = shlex.quote(" && ".join(steps))
    return f"{manager} exec sh -c {script}" if manager == "corepack yarn" else f"npm exec --no -c {script}"


def _run(manager: str, name: str, scripts: dict[str, str]) -> str:
    prefix = "CI=true " if "react-scripts test" in scripts[name] else ""  # or it would wait for changes
    return prefix + (f"{manager} test" if name == "test" and manager != "bun" else f"{manager} run {name}")


def _build_of(folder: Path, root: Path, outputs: list[Path]) -> Build:
    scripts, name = _scripts(folder), _build_script(folder)
    command = _run(_managers(folder, root)[0], name, scripts) if name else "npm rebuild --offline"
    is_in_tests = name and set(_steps(scripts, name)) <= set(_steps(scripts, "test"))
    script = "test" if is_in_tests else name or "rebuild"
    return Build(folder, command, outputs, done_by=rf"\b(npm|pnpm|yarn) (run )?{script}\b")


def _build_script(folder: Path) -> str:
    return next(
        (name for name in ("build", "compile", "prepare", "prepack", "postinstall") if name in _scripts(folder)), ""
    )


def _is_output(path: Path, folder: Path) -> bool:
    """Return whether an ignored path holds an entry point of the package, or the compiler's output."""
    package = document(folder / "package.json")
    named = str([package.get(key) for key in ("main", "module", "exports", "bin", "types", "browser")])
    named += " ".join(re.findall(r'"outDir"\s*:\s*("[^"]*")', text(folder / "tsconfig.json")))
    return bool(re.search(rf"""['"](\./)?{re.escape(os.path.relpath(path, folder))}['"/]""", named))


def _by_dependency(folders: list[Path]) -> list[Path]:
    """Order packages so that each comes after those that it depends on."""
    names = {str(document(folder / "package.json").get("name")): folder for folder in folders}
    needs = {
        folder: {
            names[name]
            for key, listing in document(folder / "package.json").items()
            if key.endswith("ependencies")
            for name in table(listing)
            if name in names
        }
        for folder in folders
    }
    try:
        return list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError:
        return folders
