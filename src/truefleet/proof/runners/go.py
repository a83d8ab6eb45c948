"""Read `go test` results through `hooks/go.sh`, which runs between it and each package's test binary."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from truefleet.proof.check_results import Launch, TestResult
from truefleet.proof.runners.base import UNFINISHED, Report, Runner, Trace, read, template, walk

_OUTCOMES: dict[str, Literal["passed", "failed", "skipped"]] = {"PASS": "passed", "FAIL": "failed", "SKIP": "skipped"}
_BUILD_FLAGS = re.compile(
    r"^--?(?:(?:tags|ldflags|gcflags|mod|vet|skip)[=\n].*|(?:race|short|trimpath)(?:=.*)?)$", re.M
)


class Go(Runner):
    name = "go"
    programs = ("go",)
    isolates_files = True

    async def reports(self, trace: Trace) -> list[Report]:
        reports = sorted((self._package(log, trace) for log in trace.files(".go")), key=lambda report: report.cwd)
        if re.search(r'(^FAIL\t|"Output":"FAIL\\t)\S+ \[(build|setup) failed\]', trace.output, re.M):
            reports.append(Report(self.name, _build_failures(trace)))
        return reports or ([Report(self.name)] if "\t[no test files]" in trace.output else [])

    def _package(self, log: Path, trace: Trace) -> Report:
        report = trace.started(self.name, log)
        flags = _BUILD_FLAGS.findall(report.env.get("TRUEFLEET_GO_ARGS", ""))
        own = [word for word in report.argv[1:] if not word.startswith("-test.")]
        report.argv = ["go", "test", *(flag.replace("\n", "=") for flag in flags), ".", "-args", *own]
        folder = Path(report.cwd)
        place = trace.relative(folder)
        if not place:
            return report
        files = {
            name: trace.relative(path)
            for path in sorted(folder.glob("*_test.go"))
            for name in re.findall(r"^func (\w+)\(", read(path), re.M)
        }
        package = _import_path(folder)
        text = read(log)
        times = dict(re.findall(r"--- PASS: (\w+) \((\d+\.\d+)s\)", text))  # a subtest's time is in its parent's
        for name, (state, output) in _tests(text).items():
            name = name.partition(" ")[0]
            outcome = _OUTCOMES.get(state, "failed")
            output = "" if outcome != "failed" else output if state == "FAIL" else f"{UNFINISHED}\n{output}"
            file, seconds = files.get(name.split("/")[0], place), float(times.get(name, 0))
            report.tests.append(TestResult(f"{package}.{name}", outcome, file, output, seconds=seconds))
        if read(log.with_suffix(".status")) != "0\n" and all(test.outcome != "failed" for test in report.tests):
            report.tests.append(TestResult(place, "failed", place, text))
        return report

    def narrow(self, launch: Launch, tests: Sequence[TestResult], root: Path, canary: str) -> list[str]:
        package = _import_path(root / launch.cwd) + "."
        names = [test.id.removeprefix(package).split("/")[0] if test.id != test.file else ".*" for test in tests]
        pattern = "|".join(dict.fromkeys([*names, *([f"Test_{canary}_.*"] if canary else [])]))
        return [*launch.argv[:2], f"-run=^({pattern})$", "-vet=off", *launch.argv[2:]]

    def unit(self, test: TestResult) -> str:
        return re.sub(r"(\.(?:Test|Example|Fuzz)\w*)/.*", r"\1", test.id)

    def can_host(self, test: TestResult, source: str) -> bool:
        return test.file.endswith("_test.go")

    def plant(self, host: Path, canary: str) -> tuple[Path, str]:
        """Name the file so that it sorts last, since Go runs a package's tests in the order of their files."""
        clause = "".join(re.findall(r"^package \w+\s", read(host), re.M)[:1])
        return host.with_name(f"zone_{canary}_test.go"), clause + template("go", canary)


def _tests(log: str) -> dict[str, tuple[str, str]]:
    """Return each test's last state and its output. A name that `-count` repeats gets a number after a space."""
    mark = "\x16" if "\x16" in log else "^"
    parts = re.split(rf"{mark} *(?:===|---) (RUN|PAUSE|CONT|NAME|PASS|FAIL|SKIP):? +(\S*).*\n", log, flags=re.M)
    tests: dict[str, tuple[str, str]] = {}
    keys: dict[str, str] = {}
    for state, name, text in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        if state == "RUN":
            keys[name] = f"{name} {len(tests)}"
        if key := keys.get(name):
            before, output = tests.get(key, (state, ""))
            tests[key] = before if state == "NAME" else state, output + re.sub("\x16(PASS|FAIL)\n", "", text)
    return {key: test for key, test in tests.items() if test[0] != "PAUSE"}


def _import_path(folder: Path) -> str:
    for top in (folder, *folder.parents):
        if module := re.search(r'^module\s+"?([^\s"]+)', read(top / "go.mod"), re.M):
            return "/".join([module[1], *folder.relative_to(top).parts])
    return folder.name


def _build_failures(trace: Trace) -> list[TestResult]:
    """Return a failure for each file that does not compile. The compiler's paths are matched by their ends."""
    sources = sorted((entry.path for entry in walk(trace.room.root, ".go")), key=len)
    errors: dict[str, str] = {}
    for line, name in re.findall(r"(([\w./-]+\.go):\d+:\d+: .*)", trace.output):
        matches = [str(trace.room.cwd / name)] if (trace.room.cwd / name).is_file() else []
        matches += [path for path in sources if path.endswith("/" + name.lstrip("./"))]
        if matches and (file := trace.relative(matches[0])):
            errors[file] = f"{errors.get(file, '')}{line}\n"
    return [TestResult(file, "failed", file, output) for file, output in errors.items()]
