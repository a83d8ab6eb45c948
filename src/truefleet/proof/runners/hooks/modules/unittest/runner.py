"""Record unittest's results, and run only the chosen tests."""

# ruff: noqa: PTH100, PTH118, PTH119, PTH122  (importing pathlib is too slow)
from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from truefleet.proof.runners.hooks.python_recorder import STARTED, Log, nested, note_test_code


def attach(module: Any) -> None:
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
    return {"file": os.path.join(STARTED["cwd"], file) if file else "", "name": name}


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
