import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

from truefleet.proof.bytecode import Bytecode
from truefleet.proof.check_copy import CheckCopy


def checkout(folder, **sources):
    folder.mkdir()
    for name, text in sources.items():
        (folder / f"{name}.py").write_text(text)
    return SimpleNamespace(root=folder, seen_root=folder)


def imported(room):
    """Return what the modules hold, and which of them were not compiled again."""
    argv = [sys.executable, "-E", "-S", "-v", "-c", "import a, b; print(a.X, b.X)"]
    done = subprocess.run(argv, cwd=room.root, capture_output=True, text=True, check=True)
    return done.stdout.strip(), [name for name in "ab" if f"matches {room.root}/{name}.py" in done.stderr]


def test_bytecode_is_reused_for_the_same_source_and_never_for_another(tmp_path, monkeypatch):
    monkeypatch.setenv("TRUEFLEET_HOME", str(tmp_path / "home"))
    base, head = checkout(tmp_path / "base", a="X = 1", b="X = 2"), checkout(tmp_path / "head", a="X = 1", b="X = 3")
    assert imported(base) == ("1 2", [])
    Bytecode(tmp_path).keep(base)
    Bytecode(tmp_path).seed(head)
    assert imported(head) == ("1 3", ["a"])


def test_a_held_out_file_of_the_same_size_and_second_does_not_get_the_old_ones_bytecode(tmp_path):
    head, held_out = checkout(tmp_path / "head", a="X = 1", b="X = 2"), checkout(tmp_path / "held", b="X = 3")
    imported(head)
    was = (head.root / "b.py").stat().st_mtime
    CheckCopy.copy_over_tree(
        SimpleNamespace(copy=head, workspace=SimpleNamespace(project=SimpleNamespace(prefix=Path()))), held_out.root
    )
    os.utime(head.root / "b.py", (was, was))
    assert imported(head)[0] == "1 3"
