"""Record pytest's results, and run only the chosen tests, through a plugin."""

# ruff: noqa: PTH113, PTH118, PTH119  (importing pathlib is too slow)
from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from truefleet.proof.runners.hooks.python_recorder import Log, nested, note_test_code


def attach(module: Any) -> None:
    get_config = module.get_config

    def recorded_config(*args: Any, **kwargs: Any) -> Any:
        config = get_config(*args, **kwargs)
        if not nested():
            log = Log("pytest")
            config.add_cleanup(log.close)
            config.pluginmanager.register(pytest_plugin(config, log))
        return config

    module.get_config = recorded_config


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
                import traceback

                frames = traceback.format_tb(getattr(error[1].__cause__, "__traceback__", None))
                own = [frame for frame in frames if "/_pytest/" not in frame and "<frozen " not in frame]
                log.write(event="failed", file=str(error[1].path), output="".join([*own, str(error[1])]))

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
        def pytest_load_initial_conftests(self) -> Any:
            config.known_args_namespace.cov_source = []  # pytest-cov's reports can take longer than a few tests
            yield from super().pytest_load_initial_conftests()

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
