"""Attach a test runner's hook once the runner is imported, and log opened files. Each Python in a check runs this.

The hook for a module is at that module's path under `modules`. This runs in the project's interpreter, 3.8 or newer,
so it imports nothing of ours.
"""

# ruff: noqa: PTH110, PTH118, PTH120, PTH123  (importing pathlib is too slow)
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Watcher:
    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name not in HOOKS:
            return None
        finders = [finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec")]
        spec: Any = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if hasattr(spec and spec.loader, "exec_module"):
            load = spec.loader.exec_module

            def exec_module(module: "Any") -> None:
                del spec.loader.exec_module
                load(module)
                attach(module)

            spec.loader.exec_module = exec_module
        return spec


def attach(module: "Any") -> None:
    if "PYTEST_ADDOPTS" in os.environ and module.__name__ == "_pytest.config":
        options = os.environ.pop("PYTEST_ADDOPTS").replace(os.environ.get("TRUEFLEET_FALLBACK", ""), "")
        os.environ.update({"PYTEST_ADDOPTS": options} if options else {})
    if not recorder and "TRUEFLEET_REPORTS" in os.environ and "TRUEFLEET_IN_TEST" not in os.environ:
        recorder.update(__name__="sitecustomize", STARTED=STARTED, log_pair=log_pair)
        run_file(os.path.join(HERE, "python_recorder.py"), recorder)
    if recorder:
        run_file(HOOKS[module.__name__], dict(recorder))["attach"](module)


def run_file(path: str, names: "dict[str, Any]") -> "dict[str, Any]":
    with open(path, "rb") as file:
        exec(compile(file.read(), path, "exec"), names)
    return names


def record_opens(root: str, log: str) -> "Any":
    """Log each of the project's files that its own code reads or loads, with the source file that does so.

    Return the function that logs such a pair.
    """
    stdlib, seen = os.path.dirname(os.__file__), set()
    # Tests replace these, and count their calls.
    getcwd, get_frame, open_file, write, close = os.getcwd, sys._getframe, os.open, os.write, os.close

    def log_pair(user: str, path: str) -> None:
        pair = f"{user}\0{path if path.startswith('/') else getcwd() + '/' + path}\0"
        if f"\0{root}" in pair and "-packages/" not in pair and pair not in seen:
            seen.add(pair)
            descriptor = open_file(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            write(descriptor, pair.encode())
            close(descriptor)

    def note(path: str) -> None:
        frame: Any = get_frame(2)
        while (user := frame.f_code.co_filename).startswith((stdlib, "<")):
            if "-packages/" in user or user.endswith("/shutil.py"):  # a library's own reading, or a mere copy
                return
            frame = frame.f_back
        if user.startswith(root):
            log_pair(user, path)

    def audit(event: str, args: "Any") -> None:
        try:
            if event == "open" and args[2] & 3 == os.O_RDONLY:
                path = args[0] if isinstance(args[0], str) else args[0].__fspath__()
                if not path.endswith((".py", ".pyc")):
                    note(path)
            elif event == "exec" and (path := args[0].co_filename).endswith(".py") and not path.startswith(stdlib):
                note(path)
        except Exception:  # a descriptor for a path, no frame of the project's, or a closed log: never the test's fault
            return

    sys.addaudithook(audit)
    return log_pair


HERE = os.path.dirname(__file__)
MODULES = os.path.join(HERE, "modules", "")
FILES = [os.path.join(folder, name) for folder, _, names in os.walk(MODULES) for name in names if name.endswith(".py")]
HOOKS = {path[len(MODULES) : -len(".py")].replace(os.sep, "."): path for path in FILES}  # by their modules' names
STARTED = {"cwd": os.path.realpath(os.curdir), "env": dict(os.environ)} if os.path.exists(os.curdir) else {}
recorder: "dict[str, Any]" = {}
log_pair: "Any" = None
sys.meta_path.insert(0, Watcher())
if "TRUEFLEET_OPENED" in os.environ and hasattr(sys, "addaudithook"):
    log_pair = record_opens(os.environ["TRUEFLEET_ROOT"], os.environ["TRUEFLEET_OPENED"])
