"""Read pytest's results through a plugin, or from its JUnit report if the hook cannot load (`python -I`)."""

import os
from pathlib import Path
from xml.etree.ElementTree import Element

from truefleet.proof.check_results import TestResult
from truefleet.proof.runners import junit
from truefleet.proof.runners.base import Report, Trace, read, template, walk
from truefleet.proof.runners.event_log import Hooked

FALLBACK = "pytest.xml"


class Pytest(Hooked):
    name = "pytest"
    programs = ("python", "python3", "pytest", "make")
    shares_process = True

    def identify(self, file: str, name: str) -> str:
        return f"{file}::{name}"

    async def reports(self, trace: Trace) -> list[Report]:
        reports = await super().reports(trace)
        if documents := read(trace.folder / FALLBACK).split("<?xml")[1:]:
            modules = _modules(trace)
            for document in documents:
                results = (_result(case, modules) for case in junit.cases(f"<?xml{document}".encode()) or ())
                reports.append(Report(self.name, [result for result in results if result]))
        return reports

    def unit(self, test: TestResult) -> str:
        return test.id.partition("[")[0]

    def plant(self, host: Path, canary: str) -> tuple[Path, str]:
        return host.with_name(f"test_{canary}.py"), template("unittest", canary) + template("pytest", canary)


def _modules(trace: Trace) -> dict[str, str]:
    """Map every possible dotted name to its Python file, since the report does not give pytest's root folder."""
    files = [os.path.relpath(entry.path, trace.room.root) for entry in walk(trace.room.root, ".py")]
    here = trace.relative(trace.room.cwd) + "/"
    modules: dict[str, str] = {}
    for file in sorted(files, key=lambda file: (not file.startswith(here), file.count("/"), file)):
        parts = file.removesuffix(".py").split("/")
        for start in range(len(parts)):
            modules.setdefault(".".join(parts[start:]), file)
    return modules


def _result(case: Element, modules: dict[str, str]) -> TestResult | None:
    """Return the case's result, or None for a test that another test wrote and ran."""
    owner, name = case.get("classname", ""), case.get("name", "")
    parts = [*owner.split("."), name] if owner else [name]
    for length in range(max(len(parts) - 1, 1), 0, -1):
        if file := modules.get(".".join(parts[:length])):
            return junit.result(case, "::".join([file, *parts[length:]]), file)
    return None
