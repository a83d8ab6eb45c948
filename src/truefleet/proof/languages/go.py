"""Go."""

import re
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from truefleet.proof.languages.base import Additions, Install, Language, Suite, Survey, in_folder_of
from truefleet.proof.languages.files import text, upwards
from truefleet.proof.runners import go

_TEST_SELECTION_FLAGS = re.compile(r"(?<= )-(?:tags[= ]\S+|short\b)")  # flags that decide which tests there are


class Go(Language):
    suffixes = ("go",)
    manifests = ("go.mod",)
    test_call = r"\b(go\W*test|gotestsum)\b"
    test_files = r"[^/]*_test\.go"
    runner_files = r"go\.work|go\.env"
    tool_files = {"golangci-lint": r"\.golangci\.\w+", "staticcheck": r"staticcheck\.conf"}
    dependency_files = r"go\.mod"
    user_settings = (".config/go/env", "Library/Application Support/go/env", ".netrc")
    runners = (go.Go(),)
    # -count=1 turns Go's cache of results off. The project's own flags come later, and win.
    hook_setup = r"""
        case $GOFLAGS in
        *"$TRUEFLEET_HOOKS"*) ;;
        *) export GOFLAGS="-count=1 \"-exec=sh '$TRUEFLEET_HOOKS/go.sh'\"${GOFLAGS:+ $GOFLAGS}" ;;
        esac
    """

    def suites(self, survey: Survey) -> Iterator[Suite]:
        modules = {survey.folder / file.parent for file in survey.files if file.name == "go.mod"}
        is_inside = any((place / "go.mod").exists() for place in upwards(survey.folder, survey.root))
        if is_inside and any(file.name.endswith("_test.go") for file in survey.files):
            modules.add(survey.folder)
        for folder in sorted(modules):
            calls = [" ".join(call.words) for call in survey.calls_in(folder, "go")]
            flags = next((_TEST_SELECTION_FLAGS.findall(call) for call in calls if call.startswith("go test")), [])
            own = ["go", "test", *(flag.replace(" ", "=") for flag in flags)]
            commands = [shlex.join([*own, "./..."]), "go test ./..."]
            if packages := _without_samples(folder):
                commands.append(shlex.join([*own, *packages]))
            yield Suite(folder, list(dict.fromkeys(commands)))
            if any(call.startswith("go vet") for call in calls):
                yield Suite(folder, ["go vet ./..."], "if it passes")
            if any(folder.glob(".golangci.*")) and shutil.which("golangci-lint"):
                yield Suite(folder, ["golangci-lint run"], "if it passes")

    def dependencies(self, path: str, content: str) -> set[str]:
        return set(re.findall(r"\S+ v\d\S*", content))

    def installs(self, additions: Additions) -> Iterator[Install]:
        env = {"GOMODCACHE": str(additions.private / "go")}
        for manifest in additions.by_manifest:
            if not (additions.root / manifest).with_name("vendor").is_dir():
                yield Install(in_folder_of(manifest, "go mod download -modcacherw"), (), env, self.user_settings)


def _without_samples(module: Path) -> list[str]:
    """Return patterns for the module's other packages, if it has a folder of samples, which may not build."""
    folders = [
        folder
        for folder in sorted(module.glob("[!._]*/"))
        if folder.name not in ("testdata", "vendor") and not (folder / "go.mod").exists() and any(folder.rglob("*.go"))
    ]
    others = [f"./{folder.name}/..." for folder in folders if not _holds_samples(folder)]
    root = ["."] if any(module.glob("*.go")) else []
    return [*root, *others] if len(others) < len(folders) else []


def _holds_samples(folder: Path) -> bool:
    """Return whether a folder has no test, and holds examples, or programs that are each run alone."""
    programs = sum("\nfunc main()" in text(file) for file in folder.glob("*.go"))
    return (folder.name.startswith("example") or programs > 1) and not any(folder.rglob("*_test.go"))
