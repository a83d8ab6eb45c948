"""Write a Python test runner's results from inside its process. The hooks in `modules` can use this file's names."""

# ruff: noqa: PTH110, PTH118, PTH123  (importing pathlib is too slow)
from __future__ import annotations

import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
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
