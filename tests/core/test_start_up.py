import subprocess
import sys


def test_a_question_to_a_model_loads_nothing_that_only_a_change_needs():
    code = "import sys, truefleet.cli.run, truefleet.app.api, truefleet.flows.answer; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    unwanted = ("truefleet.proof", "truefleet.workspace.copy", "truefleet.workspace.sandbox")
    assert "truefleet.app.launch" in loaded and not set(unwanted).intersection(loaded)
