"""C and C++."""

import os
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from truefleet.core.grammars import suffix
from truefleet.proof.languages.base import Build, Language, Suite, Survey, nearest
from truefleet.proof.languages.files import text
from truefleet.proof.runners.base import walk
from truefleet.proof.runners.ctest import CTest
from truefleet.workspace.diff import Change

MAKEFILES = ("Makefile", "makefile", "GNUmakefile")
_COMPILED = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"!<ar")  # how programs and libraries start, on Linux and macOS
_OTHER_BUILDS = ("setup.py", "pyproject.toml", "package.json", "Rakefile", "go.mod", "Cargo.toml")
_USERS_CHOICE = re.compile(
    r"CMAKE_(BUILD_TYPE|PREFIX_PATH|C(XX)?_(FLAGS|STANDARD))|FETCHCONTENT_SOURCE_DIR_\w+|\w*TEST(S|ING)?"
)
_TEST_TARGET = re.compile(r"(?i)\badd_custom_target *\(\s*(check|[\w-]*tests?)(?=[\s)])([^)]*)")


class C(Language):
    suffixes = ("c", "h", "cc", "cpp", "cxx", "hpp")
    manifests = ("CMakeLists.txt", "meson.build")
    test_call = r"\b(ctest|meson test)\b"
    test_files = r"test[_-][^/]*\.(c|cc|cpp)|tests?\.(c|cpp)"
    runners = (CTest(),)

    def suites(self, survey: Survey) -> Iterator[Suite]:
        for folder in survey.projects(*self.manifests):
            files = [
                survey.folder / file for file in survey.files if file.name in self.manifests or file.suffix == ".cmake"
            ]
            source = "\n".join(text(file) for file in files if file.is_relative_to(folder))
            if re.search(r"(?i)\b(enable_testing|add_test) *\(|\binclude *\( *CTest", source):
                yield Suite(folder, list(_ctest_commands(folder, source)))
            elif (folder / "meson.build").is_file() and re.search(r"(?m)^\s*test\(", source):
                yield Suite(folder, ["meson setup build && meson test -C build --print-errorlogs"])
            elif programs := list(_test_programs(folder, files, survey)):
                yield Suite(folder, [" && ".join([_cmake(folder, _build_folder(folder)), *programs])])

    def builds(self, root: Path, ignored: Sequence[Path]) -> Iterator[Build]:
        programs: dict[Path, list[Path]] = {}
        for path in ignored:
            if (path / "CMakeCache.txt").is_file() and (path.parent / "CMakeLists.txt").is_file():
                yield Build(path.parent, _cmake(path.parent, path), [path], r"\bcmake\b")
            elif is_compiled(path) and (folder := _made_in(path, root)):
                programs.setdefault(folder, []).append(path)
        yield from (Build(folder, "make", outputs) for folder, outputs in programs.items())

    def reusable_builds(self, root: Path, changes: Callable[[], Sequence[Change]]) -> Iterator[Path]:
        """Keep CMake's object files if only sources were edited.

        Remove the programs, so a failed build leaves no old one.
        """
        folders = [cache.parent for cache in root.glob("*/CMakeCache.txt") if not cache.parent.is_symlink()]
        if folders and all(each.before and each.after and suffix(each.path) in self.suffixes for each in changes()):
            for folder in folders:
                for file in (Path(entry.path) for entry in walk(folder, "")):
                    if "CMakeFiles" not in file.relative_to(folder).parts and is_compiled(file):
                        file.unlink()
                yield folder


def _ctest_commands(folder: Path, source: str) -> Iterator[str]:
    """Yield the usual command, and then one for a project whose tests are built only by a target of their own."""
    build = _build_folder(folder)
    cmake, tests = _cmake(folder, build), f"ctest --test-dir {shlex.quote(build.name)} --output-on-failure"
    yield f"{cmake} && {tests}"
    if "EXCLUDE_FROM_ALL" in source and (target := _TEST_TARGET.search(source)):
        command = f"{cmake} --target all {target[1]}"
        yield (
            f"export CTEST_OUTPUT_ON_FAILURE=1; {command}" if "ctest" in target[2].lower() else f"{command} && {tests}"
        )


def _test_programs(folder: Path, listings: Sequence[Path], survey: Survey) -> Iterator[str]:
    """Yield a command for each test program that CMake builds, and that the project's CI runs without CTest."""
    for listing in (each for each in listings if each.name == "CMakeLists.txt" and each.is_relative_to(folder)):
        place = Path(_build_folder(folder).name, listing.parent.relative_to(folder))
        for name in re.findall(r"(?i)\badd_executable *\(\s*([\w-]*test[\w-]*)", text(listing)):
            if call := next((call for call in survey.calls if call.program == name and "/" in call.words[0]), None):
                yield shlex.join([str(place / name), *call.words[1:]])


def _build_folder(folder: Path) -> Path:
    """Return the user's build folder, which is inside the source folder or beside it."""
    beside = (cache for cache in folder.parent.glob("*/CMakeCache.txt") if f"INTERNAL={folder}\n" in text(cache))
    caches = sorted(folder.glob("*/CMakeCache.txt")) or sorted(beside)
    return caches[0].parent if caches else folder / "build"


def _cmake(folder: Path, build: Path) -> str:
    """Return a command that builds the project with the user's own choices, or else with its tests turned on."""
    source = text(folder / "CMakeLists.txt")
    options = dict(re.findall(r"(?is)\boption *\(\s*(\w+)\s+(?:\"[^\"]*\"\s*)?(\w*)", source))
    chosen = dict(re.findall(r"(?m)^(\w+):(?:BOOL|STRING|UNINITIALIZED|PATH)=(.+)", text(build / "CMakeCache.txt")))
    if chosen:
        given = re.findall(r"(?m)^(\w+):UNINITIALIZED=", text(build / "CMakeCache.txt"))
        kept = [name for name in chosen if name in options or name in given or _USERS_CHOICE.fullmatch(name)]
        values = {name: chosen[name] for name in kept if chosen[name] != options.get(name)}
    else:
        values = {name: "ON" for name, value in options.items() if re.search(r"TEST(S|ING)?$", name) and value != "ON"}
    configure = shlex.join(
        ["cmake", "-S", ".", "-B", build.name, *(f"-D{name}={value}" for name, value in values.items())]
    )
    return f"{configure} && cmake --build {shlex.quote(build.name)} --parallel {os.cpu_count() or 1}"


def _made_in(path: Path, root: Path) -> Path | None:
    """Return the folder whose Makefile built `path`, unless another language's tools build there."""
    folder = nearest(path, root, *MAKEFILES)
    return None if folder and any((folder / name).is_file() for name in _OTHER_BUILDS) else folder


def is_compiled(path: Path) -> bool:
    if not path.is_file() or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        return file.read(4) in _COMPILED
