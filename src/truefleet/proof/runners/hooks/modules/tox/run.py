"""Pass our hooks on to the commands that tox starts, as it gives them few of its own variables."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from truefleet.proof.runners.hooks.python_recorder import nested


def attach(_: Any) -> None:
    sys.addaudithook(pass_on_hooks)


def pass_on_hooks(event: str, args: Any) -> None:
    if event == "subprocess.Popen" and isinstance(env := args[3], dict) and not nested():
        env.update((name, value) for name, value in os.environ.items() if name.startswith("TRUEFLEET_"))
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [env["TRUEFLEET_SITE"], env.get("PYTHONPATH")]))
