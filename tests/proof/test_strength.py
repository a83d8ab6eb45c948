"""Reach, grip and wiring. Other languages and runners are in `tests/real/gate` and `tests/real/runners`."""

import subprocess
import sys

import pytest
from msgspec.structs import replace

from tests.support.changes import Work
from tests.support.project import CHECK, FIXED, STATS, Project
from truefleet.proof.check_results import TestResult
from truefleet.proof.strength.mutants import choose_mutants
from truefleet.proof.strength.new_options import ignored_options
from truefleet.proof.strength.probes import with_helpers, with_probes
from truefleet.proof.strength.statements import changed_files
from truefleet.proof.strength.thresholds import outcome_of
from truefleet.proof.yardstick.tree_reader import Files

PYTHON = '''\
"""Doc."""
from __future__ import annotations


def grade(n):
    if n < 0: raise ValueError(n)
    elif n > 5:
        return {"top": True}
    elif n > 3:
        return [n]
    return n


print(grade(9))
'''
JAVASCRIPT = """\
#!/usr/bin/env node
const twice = (n) => 2 * n
const half = (n) => n / 2
function grade(n) {
  if (n < 0)
    throw new Error('low')
  else if (n > 5) return { top: twice(n) }
  switch (n) {
    case 1: return half(n)
  }
}
console.log(JSON.stringify(grade(9)))
outer: for (const n of [1]) continue outer
"""


def changed(tmp_path, path, source):
    (file,) = changed_files(Files(Work(tmp_path, {path: "\n"}, {path: source}).diff), [path])
    return file


def output_of(tmp_path, path, source):
    (tmp_path / path).write_bytes(source)
    program = sys.executable if path.endswith(".py") else "node"
    return subprocess.run([program, tmp_path / path], capture_output=True, text=True, check=True).stdout.strip()


@pytest.mark.parametrize(
    ("path", "source", "printed", "lines"),
    [("a.py", PYTHON, "{'top': True}", {6, 7, 8, 14}), ("a.js", JAVASCRIPT, '{"top":18}', {2, 5, 7, 12, 13})],
)
def test_probes_mark_what_runs_and_change_nothing(tmp_path, path, source, printed, lines):
    file = changed(tmp_path, path, source)
    (marks := tmp_path / "marks").mkdir()
    names = {statement: str(statement.rows[0] + 1) for statement in file.statements}
    assert output_of(tmp_path, path, with_probes(file, names, marks)) == printed
    assert {int(mark.name) for mark in marks.iterdir()} == lines


@pytest.mark.parametrize(
    ("value", "nudged"),
    [("[1, 'a 19', 'abc', 2.0, None]", "[2, 'a 21', 'abx', 2.2, None]"), ("dict(a=(True,))", "{'a': (False,)}")],
)
def test_a_mutant_keeps_the_type_and_shape_of_a_value(tmp_path, value, nudged):
    file = changed(tmp_path, "a.py", f"def f():\n    return {value}\nprint(f())\n")
    mutant = choose_mutants(file.statements[:1], {"a.py": file})[0]
    assert output_of(tmp_path, "a.py", with_helpers(file, mutant.edits, tmp_path)) == nudged


def test_a_timer_gets_a_wrong_delay_and_not_a_wrong_handle(tmp_path):
    file = changed(tmp_path, "a.js", "const timer = setTimeout(() => {}, 5)\n")
    assert [each.change for each in choose_mutants(file.statements, {"a.js": file})] == ["its last argument changed"]


@pytest.mark.parametrize(
    ("before", "value", "count"),
    [
        ("HELP = 'Old.'\n", "('Give me a '\n    'name.')", 0),
        ("", "'Give me a name.'", 1),
        ("HELP = ''\n", "'a b c'", 1),
    ],
)
def test_only_a_reworded_message_gets_no_mutant(tmp_path, before, value, count):
    file = replace(changed(tmp_path, "a.py", f"HELP = {value}\n"), before=before.encode())
    assert len(choose_mutants(file.statements, {"a.py": file})) == count


def test_a_hash_that_comes_with_equality_need_not_run(tmp_path):
    file = changed(
        tmp_path, "a.py", "def __eq__(a, b):\n    return a.x == b.x\ndef __hash__(a):\n    return hash(a.x)\n"
    )
    assert [each.is_optional for each in file.statements] == [False, True]


def test_the_part_of_a_line_that_the_change_kept_gets_no_mutant(tmp_path):
    file = changed(tmp_path, "a.py", "def f(a, b):\n    return a > 0 or b - 1 != 2\n")
    file = replace(file, before=b"def f(a, b):\n    return b - 1 != 2\n")
    swaps = [each.change for each in choose_mutants(file.statements, {"a.py": file}) if " for " in each.change]
    assert swaps == ["`<=` for `>`"]


def test_the_arguments_that_an_edited_call_kept_get_no_mutant(tmp_path):
    source = "package a\nfunc f() {{\n\tlimit(1, {}, 0, 0)\n}}\n"
    file = replace(changed(tmp_path, "a.go", source.format(4)), before=source.format(1).encode())
    mutants = [each for each in choose_mutants(file.statements, {"a.go": file}) if each.changes_a_value]
    assert [each.edits[0][2] for each in mutants] == [b"5"]


@pytest.mark.parametrize(
    ("output", "outcome"),
    [
        (">   assert f() == 2\nE   assert 3 == 2", "caught"),
        (">   assert f() == 2\nE   KeyError: 'a'", "crashed"),
        ("E   Failed: DID NOT RAISE <class 'ValueError'>", "caught"),
        ("Error: expect(received).toBe(expected)", "caught"),
        ("AssertionError [ERR_ASSERTION]: Got unwanted exception.", "crashed"),
        (
            "E   KeyError\n\nDuring handling of the above exception, another exception occurred:\nE   Failed: no",
            "crashed",
        ),
        ("TypeError: Cannot read properties of undefined", "crashed"),
        ("thread 'a' panicked at src/lib.rs:2:5:\nattempt to divide by zero", "crashed"),
    ],
)
def test_only_an_assertion_catches_a_mutant(output, outcome):
    assert outcome_of([TestResult("a", "failed", "file", output)]) == outcome


SPREAD = "\n\ndef spread(xs):\n    if not xs:\n        raise ValueError(xs)\n    return max(xs)\n"


def spread_test(assertion):
    imports = "import unittest\nfrom stats import spread\n"
    return f"{imports}class T(unittest.TestCase):\n    def test(self):\n        {assertion}\n"


def marks_of(done):
    return {each["line"]: each["mark"] for each in done["strength"]["lines"]}


def test_the_result_says_which_lines_are_pinned(project):
    project.commit({"stats.py": FIXED})
    project.write({"stats.py": FIXED + SPREAD, "test_spread.py": spread_test("assert spread([1, 4]) == 4")})
    project.write({"bundle.py": SPREAD})  # a built copy, which does not count
    done = project.truefleet("prove", "--check", CHECK, "--json")
    assert done["verdict"] == "proven"
    assert "The tests run 2 of 3 changed lines and catch 1 of 1 mutant\nNot run: stats.py:12" in done.reasons
    assert marks_of(done) == {11: "run", 12: "not run", 13: "pinned"}


BRANCHES = "def spread(xs):\n    ys = []\n    for x in xs:\n        if x > 9: ys.append(x)\n    return ys\n"
STATUS = "def spread(xs):\n    if xs:\n        xs[0] = 2 * len(xs)\n        return 2 + len(xs)\n    return 0\n"
SORTS = "def spread(xs):\n    return sorted(xs)\n"
DECIDES = "def spread(xs):\n    return max(xs) > min(xs)\n"
FILTERS = BRANCHES.replace(": ys.append", ":\n            ys.append")
DOUBLES = "def spread(xs):\n    return [2 * x for x in xs]\n"
MOVES = "def spread(xs):\n    xs[0] -= 1\n    xs[1] += 1\n"
ADDS = "def spread(xs):\n    xs.append(5)\n"
GUARDED = "def spread(xs):\n    xs = list(xs)\n    if not xs:\n        return None\n    return max(xs) - min(xs)\n"


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("code", "weak", "strong", "reason"),
    [
        (BRANCHES, "assert spread([1]) == []", "assert spread([1, 10]) == [10]", "none of its branches"),
        (STATUS, "assert spread([1]) != 0", "assert spread([1]) == 3", "still pass when its code is made wrong"),
        (GUARDED, "assert not any(map(spread, [[]]))", "assert spread([1, 4]) == 3", "No assertion was seen to fail"),
        (SORTS, "assert spread([1, 2]) == [1, 2]", "assert spread([2, 1]) == [1, 2]", "always returning `xs`"),
        (FILTERS, "assert spread([1, 10]) in ([1], [10])", "assert spread([1, 10]) == [10]", "conditions negated"),
        (DOUBLES, "assert all(x == 2 for x in spread([1]))", "assert spread([1]) == [2]", "always returning `[]`"),
        (
            MOVES,
            "spread(xs := [1, 2]); assert sum(xs) == 3",
            "spread(xs := [1, 2]); assert xs == [0, 3]",
            "doing nothing",
        ),
        (ADDS, "spread(xs := []); assert xs", "spread(xs := []); assert xs == [5]", "not what it is given"),
        (DECIDES, "assert spread([1, 2])", "assert spread([1, 2]) and not spread([1])", "always returning `True`"),
    ],
    ids=["branches", "values", "guard", "argument", "conditions", "each", "total", "call", "truth"],
)
def test_a_test_that_only_touches_the_new_code_proves_nothing(project, code, weak, strong, reason):
    project.commit({"stats.py": FIXED})
    project.write({"stats.py": f"{FIXED}\n\n{code}", "test_spread.py": spread_test(weak)})
    done = project.truefleet("prove", "--check", CHECK, "--json")
    assert done["verdict"] == "unbroken" and reason in done.reasons, done
    project.write({"test_spread.py": spread_test(strong)})
    assert project.truefleet("prove", "--check", CHECK, "--json")["verdict"] == "proven"


REFUSES = """def spread(xs):
    if xs:
        return max(xs) - min(xs)
    else:
        kind = type(xs).__name__
        message = f"an empty {kind} has no spread"
        raise ValueError(message)
"""
BENCHMARK = "def main():\n    xs = list(range(9))\n    ys = sorted(xs)\n    print(xs, ys)\n"


@pytest.mark.thorough
@pytest.mark.parametrize(("more", "verdict"), [("", "proven"), ("packages = timing\n", "unbroken")])
def test_an_errors_message_and_a_folder_that_is_not_shipped_need_not_run(project, more, verdict):
    project.commit({"stats.py": FIXED, "setup.cfg": f"[options]\npy_modules = stats\n{more}"})
    test = spread_test("assert spread([1, 4]) == 3")
    project.write({"stats.py": f"{FIXED}\n\n{REFUSES}", "timing/run.py": BENCHMARK, "test_spread.py": test})
    done = project.truefleet("prove", "--check", CHECK, "--json")
    assert done["verdict"] == verdict and "timing/run.py:2-4" in done.reasons, done


def test_a_fix_of_a_condition_alone_counts_as_code_that_runs(project):
    old = "def spread(xs):\n    if xs is None:\n        return 0\n    return max(xs) - min(xs)\n"
    project.commit({"stats.py": f"{FIXED}\n\n{old}"})
    new = old.replace("xs is None", "not xs") + "\n\ndef width(xs):\n    return spread(xs)\n"
    project.write({"stats.py": f"{FIXED}\n\n{new}", "test_spread.py": spread_test("assert spread([]) == 0")})
    done = project.truefleet("prove", "--check", CHECK, "--json")
    assert done["verdict"] == "proven" and "1 of 2 changed lines" in done.reasons, done


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("code", "weak", "strong"),
    [
        ("    if not xs:\n        return None\n", "spread([])", "assert spread([]) is None"),
        ("    if not xs:\n        xs = [0]\n", "assert spread([]) < 9", "assert spread([]) == 0"),
    ],
    ids=["nothing", "result"],
)
def test_a_test_of_a_fix_must_look_at_what_the_function_returns(project, code, weak, strong):
    old = "def spread(xs):\n    return max(xs) - min(xs)\n"
    project.commit({"stats.py": f"{FIXED}\n\n{old}"})
    project.write({"stats.py": f"{FIXED}\n\n" + old.replace(":\n", f":\n{code}"), "test_spread.py": spread_test(weak)})
    assert project.truefleet("prove", "--check", CHECK, "--json")["verdict"] == "unbroken"
    project.write({"test_spread.py": spread_test(strong)})
    assert project.truefleet("prove", "--check", CHECK, "--json")["verdict"] == "proven"


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("test", "reason"),
    [
        ("assert spread([1, 4], scale=1) == 4", "still pass with `spread` ignoring `scale`"),
        ("assert 'scale' in spread.__code__.co_varnames", "run none of its code"),
        ("assert spread([1, 4], scale=2) == 8", "catch"),
    ],
    ids=["default", "signature", "used"],
)
def test_a_new_option_must_make_a_difference_to_its_test(project, test, reason):
    old = "def spread(xs):\n    return max(xs)\n"
    new = "def spread(xs, scale=1):\n    xs = [x * scale for x in xs]\n    return max(xs)\n"
    project.commit({"stats.py": f"{FIXED}\n\n{old}"})
    project.write({"stats.py": f"{FIXED}\n\n{new}", "test_spread.py": spread_test(test)})
    done = project.truefleet("prove", "--check", CHECK, "--json")
    assert reason in done.reasons and (done["verdict"] == "proven") == (reason == "catch"), done


def test_a_mutant_ignores_a_new_option_of_javascript(tmp_path):
    old = "const pad = (s) => s + ' '\nconsole.log(pad('a', { fill: '.' }))\n"
    new = old.replace("(s) => s + ' '", "(s, { fill = ' ' } = {}) => s + fill")
    (file,) = changed_files(Files(Work(tmp_path, {"a.js": old}, {"a.js": new}).diff), ["a.js"])
    (mutant,) = ignored_options(file.statements, {"a.js": file})
    assert output_of(tmp_path, "a.js", file.after) == "a."
    assert output_of(tmp_path, "a.js", with_helpers(file, mutant.edits, tmp_path)) == "a"


INNER = """def _numbers(xs):
    return xs


def spread(xs):
    return len(_numbers(xs))
"""


@pytest.mark.thorough
@pytest.mark.parametrize(("assertion", "verdict"), [("== 1", "proven"), ("< 3", "unbroken")])
def test_a_fix_far_from_its_test_may_have_mutants_that_do_not_reach_the_test(project, assertion, verdict):
    project.commit({"stats.py": f"{FIXED}\n\n{INNER}"})
    fixed = INNER.replace("    return xs", "    kept = list(filter(None, xs))\n    return list(map(int, kept))")
    test = spread_test(f"assert spread([None, None, 4]) {assertion}")
    project.write({"stats.py": f"{FIXED}\n\n{fixed}", "test_spread.py": test})
    done = project.truefleet("prove", "--check", CHECK, "--json")
    assert done["verdict"] == verdict and "catch 0 of" in done.reasons, done


def test_values_that_nothing_reads_do_not_outweigh_the_decisions_that_a_test_pins(project):
    decisions = "".join(f"    if {number} in xs:\n        return None\n" for number in (7, 8, 9))
    code = f"def spread(xs):\n    first = xs[0]\n    last = xs[-1]\n{decisions}    return ...\n"
    test = spread_test("assert [spread([n]) for n in (1, 7, 8, 9)] == [..., None, None, None]")
    project.commit({"stats.py": FIXED})
    project.write({"stats.py": f"{FIXED}\n\n{code}", "test_spread.py": test})
    done = project.truefleet("prove", "--check", CHECK, "--json")
    survivors = {each["line"] for each in done["strength"]["mutants"] if each["outcome"] == "survived"}
    assert done["verdict"] == "proven" and len(survivors) == 2, done


def test_witnesses_that_need_their_checks_build_are_measured_without_the_other_tests(tmp_path):
    project = Project(tmp_path)
    project.commit({"stats.py": FIXED, ".gitignore": "built.py\n__pycache__\n"})
    tests = {"test_spread.py": "import built\n" + spread_test("assert spread([1, 4]) == 4")}
    project.write({"stats.py": FIXED.replace("sum(xs) /", "sum(xs, 0) /") + SPREAD, **tests})
    done = project.truefleet("prove", "--check", f"touch built.py && {CHECK}", "--json")
    assert done["verdict"] == "proven"
    assert marks_of(done) == {2: "not run", 11: "run", 12: "not run", 13: "pinned"}


def test_a_refactoring_says_which_lines_the_old_tests_run(tmp_path):
    project = Project(tmp_path)
    project.commit({"stats.py": FIXED})
    project.write({"stats.py": FIXED.replace("sum(xs) /", "sum(xs, 0) /") + SPREAD})
    done = project.truefleet("prove", "--check", CHECK, "--json")
    assert done["verdict"] == "unbroken"
    assert "The old tests run 1 of 4 changed lines\nNot run: stats.py:11-13" in done.reasons


def test_a_check_that_names_no_tests_stays_proven_and_says_so(tmp_path):
    project = Project(tmp_path, {"stats.py": STATS})
    project.write({"stats.py": FIXED})
    done = project.truefleet(
        "prove", "--check", "python -c 'import stats; assert stats.median([1, 2]) == 1.5'", "--json"
    )
    assert (done["verdict"], marks_of(done)) == ("proven", {})
    assert "Strength was not fully measured" in done.reasons
