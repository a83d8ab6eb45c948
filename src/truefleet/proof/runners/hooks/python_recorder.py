"""Record pytest's and unittest's results from inside their process. `python.py` loads this once either is imported."""

# ruff: noqa: PTH100, PTH110, PTH113, PTH118, PTH119, PTH122, PTH123  (importing pathlib is too slow)
from __future__ import annotations

import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    STARTED: dict[str, Any]
    log_pair: Any

FOLDER = STARTED["env"]["TRUEFLEET_REPORTS"]  # noqa: F821


class Log:
    """The log of one runner start.

    It keeps its own references, since tests may mock `open`, `os.write` and the like.
    """

    busy = False

    def __init__(self, runner: str) -> None:
        import json

        self.encode = json.JSONEncoder().encode
        self.clock = time.monotonic
        stem = os.path.join(FOLDER, f"{time.time_ns()}-{os.getpid()}")
        open(stem + ".start", "w").close()
        self.file = open(f"{stem}.{runner}", "ab", buffering=0)  # noqa: SIM115
        self.write(runner=runner, argv=command_line(), **STARTED)  # noqa: F821
        self.select: dict[str, Any] = {}
        if os.path.exists(os.path.join(FOLDER, "select.json")):
            with open(os.path.join(FOLDER, "select.json"), "rb") as file:
                self.select = json.load(file)
        Log.busy = True
        os.environ["TRUEFLEET_IN_TEST"] = "1"

    def write(self, **fields: Any) -> None:
        text = {key: value.encode(errors="replace").decode() for key, value in fields.items() if isinstance(value, str)}
        self.file.write(self.encode({**fields, **text}).encode() + b"\n")

    def close(self) -> None:
        self.file.close()
        Log.busy = False
        os.environ.pop("TRUEFLEET_IN_TEST", None)


def nested() -> bool:
    return Log.busy or "TRUEFLEET_IN_TEST" in os.environ


def note_test_code(*owners: Any) -> None:
    """Log the files of plugins and of a test's classes, as loaded by the runner itself."""
    for owner in owners if log_pair else ():  # noqa: F821
        module = sys.modules.get(owner.__module__) if isinstance(owner, type) else owner
        if isinstance(module, type(sys)) and getattr(module, "__file__", None):
            log_pair("", module.__file__)  # noqa: F821


def command_line() -> list[str]:
    if hasattr(sys, "orig_argv"):
        return [sys.executable, *sys.orig_argv[1:]]
    try:
        import ctypes

        count, words = ctypes.c_int(), ctypes.POINTER(ctypes.c_wchar_p)()
        ctypes.pythonapi.Py_GetArgcArgv(ctypes.byref(count), ctypes.byref(words))
    except (ImportError, AttributeError):
        return []
    # Python 3.8 and 3.9 keep the words as given.
    return [sys.executable, *words[1 : count.value]]


def attach(module: Any) -> None:
    if module.__name__ == "_pytest.config":
        get_config = module.get_config

        def recorded_config(*args: Any, **kwargs: Any) -> Any:
            config = get_config(*args, **kwargs)
            if not nested():
                log = Log("pytest")
                config.add_cleanup(log.close)
                config.pluginmanager.register(pytest_plugin(config, log))
            return config

        module.get_config = recorded_config
    else:
        run = module.TextTestRunner.run

        def recorded_run(runner: Any, test: Any) -> Any:
            if nested():
                return run(runner, test)
            log, make_result = Log("unittest"), runner._makeResult
            runner._makeResult = lambda: listen(make_result(), log)
            try:
                if log.select:
                    runner.failfast, test = False, narrow_suite(test, log.select)
                return run(runner, test)
            finally:
                del runner._makeResult
                log.close()

        module.TextTestRunner.run = recorded_run


def pytest_plugin(config: Any, log: Log) -> object:
    import functools

    import pytest

    reports: dict[str, list[Any]] = {}

    def place(nodeid: str) -> dict[str, str]:
        file, _, name = nodeid.partition("::")
        return {"file": os.path.join(getattr(config, "rootpath", None) or config.rootdir, file), "name": name}

    def finish(nodeid: str, phases: list[Any]) -> None:
        failed = [phase for phase in phases if phase.failed]
        whole = [phase for phase in phases if not hasattr(phase, "context")]  # not a subtest's
        skipped = any(phase.skipped or hasattr(phase, "wasxfail") for phase in whole)
        ran = any(phase.when == "call" for phase in phases)
        output = [phase.longreprtext for phase in failed]
        output += [f"{title}:\n{text[-500:]}" for phase in failed[-1:] for title, text in phase.sections]
        event = "failed" if failed else "passed" if ran and not skipped else "skipped"
        seconds = sum(getattr(phase, "duration", 0) for phase in whole)
        log.write(event=event, output="\n".join(output), seconds=seconds, **place(nodeid))

    class Plugin:
        @pytest.hookimpl(hookwrapper=True)
        def pytest_load_initial_conftests(self) -> Any:
            error = (yield).excinfo
            if error and error[0].__name__ == "ConftestImportFailure":
                log.write(event="failed", file=str(error[1].path), output=str(error[1]))

        @pytest.hookimpl(hookwrapper=True)
        def pytest_make_collect_report(self, collector: Any) -> Any:
            is_file = isinstance(collector, pytest.File)
            if is_file:
                log.write(event="begin", **place(collector.nodeid))
            yield
            if is_file:
                log.write(event="end", **place(collector.nodeid))

        def pytest_plugin_registered(self, plugin: Any) -> None:
            note_test_code(plugin)

        def pytest_collectreport(self, report: Any) -> None:
            if not report.passed:
                finish(report.nodeid, [report])

        def pytest_itemcollected(self, item: Any) -> None:
            note_test_code(*getattr(getattr(item, "cls", None), "__mro__", ())[1:-1])

        def pytest_runtest_logstart(self, nodeid: str) -> None:
            if not reports.pop(nodeid, None):  # else this is another attempt, by pytest-rerunfailures
                log.write(event="begin", **place(nodeid))

        def pytest_runtest_logreport(self, report: Any) -> None:
            phases = reports.setdefault(report.nodeid, [])
            phases.append(report)
            is_last = report.when in ("teardown", "???")  # "???" is xdist's phase for a crashed worker
            if is_last and all(phase.outcome != "rerun" for phase in phases):
                finish(report.nodeid, reports.pop(report.nodeid))

    class Narrowing(Plugin):
        """Runs only the chosen tests."""

        @pytest.hookimpl(hookwrapper=True)
        def pytest_cmdline_main(self) -> Any:
            options = {"maxfail": 0, "numprocesses": 0, "dist": "no", "tx": [], "lf": False, "stepwise": False}
            vars(config.option).update(options, continue_on_collection_errors=True)
            if log.select["planted"]:
                config.option.tbstyle = "native"  # nobody reads these failures, and pytest's own style is slow
                config.addinivalue_line("python_functions", "test_" + log.select["canary"])
                config.addinivalue_line("python_files", f"test_{log.select['canary']}.py")
            self.everything = [*config.args, *log.select["planted"]]
            files = [file for file in {test["file"]: 0 for test in log.select["tests"]} if os.path.isfile(file)]
            config.args = [*files, *log.select["planted"]] if files else self.everything
            yield

        @pytest.hookimpl(hookwrapper=True)
        def pytest_collection(self, session: Any) -> Any:
            """Collect all that the check did, if the chosen files leave some of the changed code unloaded."""
            yield
            if wanted := set(log.select["to_load"]):
                paths = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
                names = {os.path.basename(path) for path in wanted}
                loaded = {os.path.realpath(p) for p in paths if isinstance(p, str) and os.path.basename(p) in names}
                if not wanted <= loaded:
                    session.perform_collect(self.everything)

        @pytest.hookimpl(hookwrapper=True, tryfirst=True)
        def pytest_collection_modifyitems(self, items: list[Any]) -> Any:
            canary = log.select["canary"]
            planted = {item.nodeid: item for item in items if canary and canary in item.nodeid}
            if canary and not planted:  # the project's own rules for collection left it out
                log.write(event="skipped", file=log.select["planted"][0], name=canary)
            yield
            # A parameter's id may hold a path or an address, so a test is chosen with all its parameters.
            wanted = {(test["file"], test["id"].partition("::")[2].partition("[")[0]) for test in log.select["tests"]}
            real_path = functools.lru_cache(None)(os.path.realpath)

            def chosen(file: str, name: str) -> bool:
                file = real_path(file)
                return (file, "") in wanted or (file, name.partition("[")[0]) in wanted

            items[:] = [item for item in items if item.nodeid not in planted and chosen(**place(item.nodeid))]
            items += planted.values()

    return Narrowing() if log.select else Plugin()


def locate(test: Any) -> dict[str, str]:
    name, module = test.id(), type(test).__module__
    if module == "unittest.loader":  # a placeholder for a module that failed to import or skipped itself
        stem = test._testMethodName.replace(".", os.sep)
        files = (os.path.join(folder, stem + end) for folder in sys.path for end in (".py", "/__init__.py"))
        file = next(filter(os.path.isfile, files), "")
        return {"file": file and os.path.abspath(file), "name": "" if file else name}
    if module == "unittest.suite":  # "setUpClass (module.Class)"
        owner = name.partition("(")[2].rstrip(")")
        module = owner if owner in sys.modules else owner.rpartition(".")[0]
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    if name.startswith("__main__."):
        name = os.path.splitext(os.path.basename(file))[0] + name[len("__main__") :]
    return {"file": os.path.join(STARTED["cwd"], file) if file else "", "name": name}  # noqa: F821


def listen(result: Any, log: Log) -> Any:
    """Log the outcomes reported to `result`.

    A subtest's failure counts for its test; a fixture's is logged separately.
    """
    running: dict[str, Any] = {}

    def note(test: Any, event: str, output: str = "") -> None:
        if not running:
            log.write(event=event, output=output, **locate(test))
        elif event == "failed":
            running.update(event=event, output=running["output"] + output)
        elif running["event"] != "failed" and not hasattr(test, "test_case"):
            running["event"] = event

    def start(test: Any) -> None:
        note_test_code(*type(test).__mro__[1:-1])
        running.update(locate(test), event="begin", output="")
        log.write(**running)
        running.update(event="skipped", began=log.clock())

    def stop(test: Any) -> None:
        if running:
            seconds = log.clock() - running.pop("began")
            log.write(seconds=seconds, **running)
        running.clear()

    def fail(test: Any, error: Any) -> None:
        note(test, "failed", f"{test}\n{result._exc_info_to_string(error, test)}")

    def wrap(method: Any, listener: Any) -> Any:
        def wrapped(*args: Any, **kwargs: Any) -> Any:
            listener(*args, *kwargs.values())
            return method(*args, **kwargs)

        return wrapped

    listeners = {
        "startTest": start,
        "stopTest": stop,
        "addSuccess": lambda test: note(test, "passed"),
        "addError": fail,
        "addFailure": fail,
        "addSubTest": lambda test, subtest, error: fail(subtest, error) if error else None,
        "addSkip": lambda test, reason: note(test, "skipped"),
        "addExpectedFailure": lambda test, error: note(test, "skipped"),
        "addUnexpectedSuccess": lambda test: note(test, "failed", "This test is expected to fail, but it passed."),
    }
    for name, listener in listeners.items():
        if hasattr(result, name):
            setattr(result, name, wrap(getattr(result, name), listener))
    return result


def narrow_suite(suite: Any, select: dict[str, Any]) -> Any:
    import functools
    import importlib.util
    import unittest

    def flatten(test: Any) -> Iterator[Any]:
        if isinstance(test, unittest.BaseTestSuite):
            for each in test:
                yield from flatten(each)
        else:
            yield test

    names = {test["id"] for test in select["tests"]}
    whole = {test["file"] for test in select["tests"] if test["id"].endswith((".py", ")"))}
    files, real_path = {test["file"] for test in select["tests"]}, functools.lru_cache(None)(os.path.realpath)

    def is_chosen(file: str, name: str) -> bool:
        return name in names or real_path(file) in (whole if name else files)  # with no name, the file failed to load

    tests = [test for test in flatten(suite) if is_chosen(**locate(test))]
    for path in select["planted"]:
        spec: Any = importlib.util.spec_from_file_location(os.path.basename(path)[:-3], path)
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        tests += flatten(unittest.TestLoader().loadTestsFromModule(module))
    return unittest.TestSuite(tests)
