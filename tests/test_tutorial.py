"""The tutorial's commands give the output that it shows."""

import re
import subprocess
from pathlib import Path

from tests.support.project import Project

TUTORIAL = Path(__file__).parents[1] / "docs/tutorial.md"
SHOWN_RUN = "7f3a9c21"
AGENT = r"""
prompt=$(cat)
case $prompt in
*ValueError*)
    sed -i 's/^def median.*/&\n    if not values:\n        raise ValueError("no values")/' stats.py
    printf '\n    def test_empty(self):\n        self.assertRaises(ValueError, median, [])\n' >> test_stats.py
    echo "Raise ValueError for an empty list." ;;
*)
    if grep -q skip test_stats.py; then
        sed -i /skip/d test_stats.py
        sed -i 's|return .*|half = len(ordered) // 2\n    return (ordered[half] + ordered[-half - 1]) / 2|' stats.py
        echo "Average the two middle values of an even count."
    else
        sed -i 's/^    def test_even/    @unittest.skip("flaky")\n&/' test_stats.py
        echo "All tests pass now."
    fi ;;
esac
"""


def steady(text):
    return re.sub(r"\b[0-9a-f]{7,12}\b|\d{4}-\d\d-\d\d \d\d:\d\d|\d of \d mutants?", "*", text).strip()


def session(folder):
    """Yield each command of the tutorial, with the output that it shows and the output that it gives."""
    text = TUTORIAL.read_text()
    project = Project(folder, dict(re.findall(r"(?ms)^```python\n# (\S+)\n(.*?)^```", text)), git=False)
    project.settings(f"engine_options: {{codex: {{command: sh {folder}/agent.sh, read: [{folder}/agent.sh]}}}}")
    (folder / "agent.sh").write_text(AGENT)
    project.sh("git config --global user.name test; git config --global user.email test@example.com")
    for block in re.findall(r"(?ms)^```console\n(.*?)^```", text):
        for command, shown in re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", block):
            run = "".join(each.name for each in project.home.glob("runs/*"))
            argv = ["sh", "-c", command.replace(SHOWN_RUN, run)]
            done = subprocess.run(argv, cwd=project.root, env=project.env, input="", capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr
            yield command, shown, done.stdout


def test_each_command_gives_the_output_that_is_shown(tmp_path):
    outputs = list(session(tmp_path))
    assert len(outputs) > 5
    assert [steady(given) for _, _, given in outputs] == [steady(shown) for _, shown, _ in outputs]
