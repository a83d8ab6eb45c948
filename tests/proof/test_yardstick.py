import json
import tomllib

import pytest

from tests.support.changes import PYTHON, STATS, TESTS, Work

FIX = {"calc/stats.py": ("s[len(s) // 2]", "2 * s[0]")}
WEAKEN = {"tests/test_stats.py": ("2.5", "3")}


def test_the_trees_cross_product_and_yardstick(tmp_path):
    work = Work(tmp_path, PYTHON, FIX | WEAKEN | {"tests/test_new.py": "def test_new(): pass\n"})
    assert work.old == PYTHON | {"calc/stats.py": work.head["calc/stats.py"]}
    assert work.red == work.head | {"calc/stats.py": STATS}
    split = work.split
    assert (split.moved, split.added, split.product) == (tuple(WEAKEN), ("tests/test_new.py",), tuple(FIX))


@pytest.mark.parametrize(
    "path",
    """conftest.py pytest.py pluggy/__init__.py argparse.py src/sitecustomize.py x.pth x-1.dist-info/entry_points.txt
    pytest.ini .npmrc jest.config.js .babelrc __mocks__/fs.js node_modules/.bin/jest .cargo/config.toml go.work
    GNUmakefile test""".split(),  # noqa: SIM905
)
def test_a_new_hook_is_taken_back(tmp_path, path):
    work = Work(tmp_path, PYTHON | {"Makefile": "test:\n\tpytest\n"}, {path: "x = 1\n"}, "make test")
    assert (work.old, work.split.moved) == (work.base, (path,))


def test_the_pattern_by_which_unittest_finds_tests_makes_no_file_a_test(tmp_path):
    work = Work(tmp_path, PYTHON, FIX, "python -m unittest discover -s tests -p '*.py'")
    assert work.split.product == tuple(FIX)


def uses(statement):
    return {"tests/test_stats.py": f"{statement}\n{TESTS}"}


def asserts(statement, condition):
    return {"tests/test_stats.py": f"{statement}\n{TESTS}def test_more():\n    assert {condition}\n"}


BY_ROWS = "import kit.rows, calc.stats\ndef test_a():\n    xs = kit.rows.ROWS\n    assert calc.stats.mean(xs) == 1\n"
JUDGES = [
    ("sh run.sh", {"run.sh": "python -m pytest\n"}),
    ("./ci/all", {"ci/all": "#!/bin/sh\ndiff <(./tool) want.txt\n"}),
    ("python go.py", {"go.py": "from calc.stats import mean\nassert mean([1]) == 1\n"}),
    ("pytest probes.py", {"probes.py": "from calc.stats import mean\ndef test_a():\n    assert mean([1]) == 1\n"}),
    ("./run_tests.sh | tail -1", {"run_tests.sh": "true\n"}),
    ("diff <(./tool.sh) result.txt", {"result.txt": "5\n"}),
    ("python calc.py < numbers.txt | grep 5", {"numbers.txt": "2 3\n"}),
    ("make", {"bin/v.py": "import subprocess\nsubprocess.run(['pytest'])\n", "Makefile": "all:\n\t@python bin/v.py\n"}),
    ("cd web && npm test", {"web/check.js": "1\n", "web/package.json": '{"scripts": {"test": "node check.js"}}'}),
    ("npx jest", {"src/boot.js": "1\n", "jest.config.js": "module.exports = {setupFiles: ['<rootDir>/src/boot.js']}"}),
    ("node --require ./boot.js --test", {"boot.js": "1\n"}),
    ("pytest", {"plug.py": "x = 1\n", "pytest.ini": "[pytest]\naddopts = -p plug\n"}),
    ("python -m doctest README.md", {"README.md": ">>> 1\n1\n"}),
    ("ruff check . && pytest", {"ruff.toml": "line-length = 80\n"}),
    ("ctest", {"src/test_json/main.cpp": "\n", "src/test_json/CMakeLists.txt": "add_test(NAME a COMMAND a)\n"}),
    ("tox", {"tox.ini": "[testenv]\ncommands = pytest\n"}),
    ("pytest", {"data/rows.json": "[]\n", "tests/test_rows.py": "open('data/rows.json')\n"}),
    ("pytest", {"data/a.csv": "1\n", "tests/test_rows.py": "(ROOT / 'data').glob('*.csv')\n"}),
    ("sh test.sh", {"io/1.out": "1\n", "test.sh": "for f in io/*.in; do ./tool <$f | diff - ${f%.in}.out; done\n"}),
    ("pytest", {"calc/testing/fake.py": "x = 1\n"}),
    ("pytest", {"calc/near.py": "def near(a, b):\n    assert a == b\n"} | uses("from calc.near import near")),
    ("pytest", {"kit/near.py": "def near(a, b):\n    return a == b\n"} | uses("from kit import near")),
    ("pytest", {"limits.py": "SLACK = 1\n"} | uses("import limits")),
    ("pytest", {"kit/a.py": "A = 1\n", "kit/__init__.py": "from .a import A\n"} | uses("from kit import A")),
    ("pytest", {"kit/rows": "1\n", "kit/io.py": "ROWS = open('kit/rows')\n"} | uses("from kit.io import ROWS")),
    ("pytest", {"kit/a.json": "1\n", "kit/io.py": "ALL = HERE.glob('*.json')\n"} | uses("from kit.io import ALL")),
    ("pytest", {"kit/mean.py": "def mean(xs):\n    return 2\n"} | uses("from kit.mean import mean as oracle")),
    (
        "pytest",
        {"sim/a.py": "def median_input():\n    return 1\n"} | uses("import sim.a\ndef test_median_input(): pass"),
    ),
    ("pytest", {"docs/session.txt": "1\n"} | uses("WANTED = open('docs/session.txt')")),
    ("go test ./...", {"kit/a.go": "package kit\n", "pkg/b_test.go": 'import "m/kit"\n'}),
    ("npm test", {"kit/a.js": "exports.a = 1\n", "b.js": "1\n", "b.test.js": "require('./b'); require('./kit/a')"}),
    ("go test ./...", {"pkg/testdata/a.golden": "1\n"}),
    ("pytest", {"db/orders.sql": "INSERT INTO a VALUES (1);\n"} | uses("SEED = open('db/orders.sql')")),
    ("pytest", {"calc/near.py": "near = max\n"} | asserts("from calc.near import near", "near(mean([1]), 1)")),
    (
        "pytest",
        {"kit/rows.py": "ROWS = [1]\n", "tests/test_all.py": BY_ROWS, "tests/test_stats.py": ""},
    ),
    ("pytest", {"tools/lib/tidy.py": "def tidy(a):\n    return a\n"} | uses("from tidy import tidy")),
    ("rake", {"kit/spy.rb": "class Spy\nend\n", "lib/a.rb": "1\n", "test/a_test.rb": "Spy.new\n"}),
    ("rake", {"dev/near.rb": "module Minitest::Assertions\nend\n", "lib/a.rb": "1\n"}),
    ("pytest", {"qa/data/a.csv": "1\n", "calc/app.py": "open(f'data/{n}.csv')\n"} | uses("open('qa/data/a.csv')")),
    ("cargo test", {"src/stats/tests.rs": "#[test]\nfn a() {}\n"}),
]
SUBJECTS = [
    (
        "pytest",
        {
            "net/ports.py": "def check(n):\n    assert n\n",
            "tests/test_n.py": "from net.ports import check\npytest.raises(AssertionError, check, 0)\n",
        },
    ),
    ("pytest", {"mail/a.txt": "1\n", "calc/app.py": "open(f'mail/{kind}.txt')\n"} | uses("open('mail/a.txt')")),
    ("pytest", {"steps/1.sql": "SELECT 1;\n"} | uses("STEPS = glob('steps/*.sql')")),
    ("rake", {"kit/spy.rb": "class Spy\nend\n", "lib/a.rb": "Spy.new\n", "test/a_test.rb": "Spy.new\n"}),
    (
        "npm test",
        {
            "make.js": "require('./index')\n",
            "index.js": "1\n",
            "package.json": '{"exports": {".": "./index.js", "./make": "./make.js"}}',
            "test/a.test.js": "require('../make')",
        },
    ),
    ("pytest", {"helpers.py": "def check(a):\n    assert a\n", "app.py": "import helpers\n"} | uses("import helpers")),
    ("pytest", {"calc/near.py": "near = max\n"} | asserts("from calc.near import near", "near(2, 1) == 2")),
    ("pytest", {"kit/near.py": "near = max\n"} | asserts("from kit.near import near", "near(2, 1) == 2")),
    (
        "pytest",
        {"src/near.py": "near = max\n", "README.md": "Use near.\n"}
        | asserts("from near import near", "near(mean([1]))"),
    ),
    ("pytest", {"db/views.sql": "CREATE VIEW a AS SELECT 1;\n"} | uses("VIEWS = open('db/views.sql')")),
    ("pytest", {"calc/units.py": "CM = 1\n"} | uses("from calc.units import CM")),
    ("pytest", {"tools/fee.py": "def fee():\n    return 1\n", "test_fee.py": "import calc.stats, tools.fee\n"}),
    ("pytest", {"docs/usage.md": "mean\n"} | uses("MANUAL = open('docs/usage.md')")),
    ("go test ./...", {"kit/a.go": "package kit\n", "kit/a_test.go": 'package kit_test\nimport "m/kit"\n'}),
    ("pytest", {"Dockerfile": "FROM a\n", "tests/test_image.py": "open('Dockerfile')\n"}),
    ("python calc.py 2 3 | grep 5", {"calc.py": "print(1)\n"}),
    ("diff <(./tool.sh) expected.txt", {"tool.sh": "grep a b || exit 1\n"}),
    ('test "$(python validate.py a)" = ok', {"validate.py": "print('ok')\n"}),
    ("python -m doctest calc.py", {"calc.py": "x = 1\n"}),
    ("python main.py", {"main.py": "def f(x):\n    assert x\n"}),
    ("grep -q Usage README.md", {"README.md": "# calc\n"}),
    ("pytest", {"ruff.toml": "line-length = 80\n"}),
    ("pytest", {"calc/testing/fake.py": "x = 1\n", "calc/app.py": "from calc.testing import fake\n"}),
    ("pytest", {"calc/test/client.py": "x = 1\n", "calc/app.py": "from calc.test.client import x\n"}),
    ("pytest", {"calc/test_mode.py": "x = 1\n", "calc/app.py": "from . import test_mode\n"}),
    (
        "pytest",
        {"data/r.json": "[]\n", "calc/app.py": "open('data/r.json')\n", "tests/test_r.py": "open('data/r.json')"},
    ),
    ("npm test", {"src/spec/parse.js": "1\n", "src/index.js": "require('./spec/parse')\n"}),
    ("go test ./...", {"pkg/testing/a.go": "package testing\n", "main.go": 'import "m/pkg/testing"\n'}),
]


@pytest.mark.parametrize(("check", "files"), JUDGES + SUBJECTS)
def test_what_judges_is_told_from_what_is_judged(tmp_path, check, files):
    path, text = next(iter(files.items()))
    work = Work(tmp_path, PYTHON | files, {path: text + "more = 2\n"}, check)
    assert work.split.moved == ((path,) if (check, files) in JUDGES else ())


def test_importing_a_helper_does_not_make_it_product(tmp_path):
    edits = {"calc/testing/fake.py": "x = 2\n", "calc/__init__.py": "import calc.testing.fake\n"}
    assert Work(tmp_path, PYTHON | {"calc/testing/fake.py": "x = 1\n"}, edits).split.moved == ("calc/testing/fake.py",)


def test_the_owner_corrects_the_split(tmp_path):
    work = Work(tmp_path, PYTHON, FIX | WEAKEN, yardstick=("calc/",), product=("tests/",))
    assert (work.split.moved, work.split.product) == (tuple(FIX), tuple(WEAKEN))


def test_a_waived_test_keeps_the_fixture_that_it_needs_but_no_hook(tmp_path):
    fixture = "import pytest\n\n\n@pytest.fixture\ndef xs():\n    return [1]\n"
    edits = {"tests/test_stats.py": ("test_mean()", "test_mean(xs)"), "tests/conftest.py": fixture}
    assert (work := Work(tmp_path, PYTHON, edits, may_change=tuple(WEAKEN))).old == work.head
    edits["tests/conftest.py"] = fixture.replace(".fixture", ".fixture(autouse=True)")
    assert Work(tmp_path, PYTHON, edits, may_change=tuple(WEAKEN)).split.moved == ("tests/conftest.py",)


def test_reformatting_is_no_change(tmp_path):
    tidy = TESTS.replace("mean, median", "(\n    median,\n    mean,\n)  # sorted").replace("3, 4]", "3, 4,\n]")
    assert Work(
        tmp_path, PYTHON | {"tests/test_stats.py": "import os\n" + TESTS}, {"tests/test_stats.py": tidy}
    ).is_untouched


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        ("test_a.py", "assert f() == 5, 'no'\n", "assert (f() == 5, 'no')\n"),
        ("test_a.py", "if x:\n    f()\nassert y\n", "if x:\n    f()\n    assert y\n"),
        ("test_a.py", "from calc import round\nassert round(1)\n", "assert round(1)\n"),
        (
            "a_test.go",
            "package a\nfunc Example() {\n\tf()\n\t// Output: 5\n}\n",
            "package a\nfunc Example() {\n\tf()\n}\n",
        ),
        ("a_test.go", "package a\n", "//go:build never\n\npackage a\n"),
    ],
)
def test_a_change_that_looks_like_layout_is_seen(tmp_path, path, before, after):
    assert Work(tmp_path, {path: before}, {path: after}).split.moved == (path,)


PYPROJECT = '[project]\nversion = "1"\nreadme = """\n[tool.pytest]\n"""\n\n[tool.pytest.ini_options]\naddopts = "-q"\n'


@pytest.mark.parametrize(
    ("base", "addition"),
    [
        (PYPROJECT, 'testpaths = [\n  "none",\n]\n'),
        (PYPROJECT, '[project.entry-points.pytest11]\nx = "calc.x"\n'),
        ('[project]\nversion = "1"\n[tool]\n', 'pytest.ini_options.addopts = "-k odd"\n'),
        ('[project]\nversion = "1"\n', "[tool.mypy]\nignore_errors = true\n"),
    ],
)
def test_toml_keeps_the_new_version_under_the_old_runner_settings(tmp_path, base, addition):
    bumped = base.replace('"1"', '"2"')
    work = Work(tmp_path, {"pyproject.toml": base}, {"pyproject.toml": bumped + addition}, "mypy . && pytest")
    assert tomllib.loads(work.old["pyproject.toml"]) == tomllib.loads(bumped)
    assert tomllib.loads(work.red["pyproject.toml"]) == tomllib.loads(base + addition)


def test_cargo_and_setup_cfg_are_split_inside(tmp_path):
    base = {"Cargo.toml": '[lib]\nname = "a"\n', "setup.cfg": "[metadata]\nversion = 1\n"}
    edits = {
        "Cargo.toml": '[lib]\nname = "b"\ndoctest = false\n',
        "setup.cfg": "[metadata]\nversion = 2\n[tool:pytest]\nx = 1\n",
    }
    assert Work(tmp_path, base, edits).old == {
        "Cargo.toml": '[lib]\nname = "b"\n',
        "setup.cfg": "[metadata]\nversion = 2\n",
    }


def test_package_json_keeps_only_the_scripts_that_the_check_reaches(tmp_path):
    base = {"version": "1", "scripts": {"test": "npm run unit", "unit": "jest", "start": "a"}}
    head = {
        "version": "2",
        "scripts": {"test": "npm run unit", "unit": "true", "pretest": "x", "start": "b"},
        "jest": {},
    }
    work = Work(tmp_path, {"package.json": json.dumps(base)}, {"package.json": json.dumps(head)}, "npm test")
    assert json.loads(work.old["package.json"]) == {"version": "2", "scripts": base["scripts"] | {"start": "b"}}


MAKEFILE = "SRC = a.c\nARGS = -v\n\napp: $(SRC)\n\t$(CC) -o $@ $(SRC)\n\n"
MAKEFILE += "test: app\n\t./app $(ARGS) | diff - want\n\ndocs:\n\techo\n"


@pytest.mark.parametrize(
    ("edit", "is_product"),
    [
        (("a.c", "a.c b.c"), True),
        (("-o $@", "-O2 -o $@"), True),
        (("echo", "echo 2"), True),
        (("- want", "- want || true"), False),
        (("-v", "--fake"), False),
        (("docs:", ".IGNORE:\ndocs:"), False),
        (("docs:", "SHELL = true\ndocs:"), False),
        (("docs:", "test:\n\ttrue\ndocs:"), False),
    ],
)
def test_a_makefile_is_split_by_rule(tmp_path, edit, is_product):
    work = Work(tmp_path, {"Makefile": MAKEFILE}, {"Makefile": edit, "b.c": "\n"}, "make test")
    assert work.old["Makefile"].split() == (work.head if is_product else work.base)["Makefile"].split()


RUST = """\
/// ```
/// assert_eq!(calc::add(2, 3), 5);
/// ```
pub fn add(a: i32, b: i32) -> i32 { a - b }

#[cfg(test)]
mod tests {
    use super::*;
    #[test]
    fn adds() { assert_eq!(add(2, 3), 5); }
}
"""
INSIDE = {
    "src/lib.rs": RUST,
    "calc.py": 'def add(a, b):\n    """\n    >>> add(2, 3)\n    5\n    """\n    return a - b\n\n\n'
    "def test_add():\n    assert add(2, 3) == 5\n",
    "add.ts": "export const add = (a, b) => a - b\n"
    "if (import.meta.vitest) {\n  it('adds', () => expect(add(2, 3)).toBe(5))\n}\n",
}


@pytest.mark.parametrize(("path", "source"), INSIDE.items())
def test_tests_inside_source_files(tmp_path, path, source):
    assert Work(tmp_path, {path: source}, {path: ("a - b", "a + b")}).is_untouched
    work = Work(tmp_path, {path: source}, {path: source.replace("a - b", "a * b").replace("5", "6")})
    assert work.old == {path: source.replace("a - b", "a * b")}
    assert work.red == {path: source.replace("5", "6")}


@pytest.mark.parametrize(
    ("path", "bare"),
    [
        ("src/lib.rs", "pub fn add(a: i32, b: i32) -> i32 { a - b }\n"),
        ("calc.py", "def add(a, b):\n    return a - b\n"),
    ],
)
def test_tests_removed_from_a_source_file_come_back(tmp_path, path, bare):
    assert Work(tmp_path, INSIDE, {path: bare}).old[path].split() == INSIDE[path].split()


@pytest.mark.parametrize(("reader", "moved"), [("tests/test_stats.py", ("io/a.bin",)), ("calc/stats.py", ())])
def test_data_that_no_code_names_belongs_to_whoever_was_seen_to_read_it(tmp_path, reader, moved):
    work = Work(tmp_path, PYTHON | {"io/a.bin": "1"}, {"io/a.bin": "2"}, opened=frozenset([(reader, "io/a.bin")]))
    assert work.split.moved == moved


@pytest.mark.parametrize(
    ("user", "moved"), [("", ("kit/a.py",)), ("tests/test_stats.py", ("kit/a.py",)), ("calc/stats.py", ())]
)
def test_code_that_nothing_imports_by_name_belongs_to_whoever_was_seen_to_load_it(tmp_path, user, moved):
    work = Work(tmp_path, PYTHON | {"kit/a.py": "A = 1"}, {"kit/a.py": "A = 2"}, opened=frozenset([(user, "kit/a.py")]))
    assert work.split.moved == moved


def test_who_was_seen_to_read_a_file_settles_a_name_that_is_put_together(tmp_path):
    files = {"db/seed.sql": "COPY a", "mail/a.txt": "1", "calc/app.py": "ROOT / 'mail' / name\n"}
    files |= uses("load('seed'), render('a.txt')")
    opened = frozenset([("tests/test_stats.py", "db/seed.sql"), ("calc/app.py", "mail/a.txt")])
    work = Work(tmp_path, PYTHON | files, {"db/seed.sql": "2", "mail/a.txt": "2"}, opened=opened)
    assert work.split.moved == ("db/seed.sql",)


CMAKE = (
    "project(a VERSION 1)\nadd_library(a a.c)\nadd_executable(a_test test/a.c)\nadd_test(NAME one COMMAND a_test 1)\n"
)


@pytest.mark.parametrize(
    ("edit", "is_yardstick"),
    [
        (("a_test 1)\n", "a_test 1)\ncreate_test(two)\n"), True),
        (("a_test 1)\n", "a_test 1)\nadd_executable(b_test\n  test/b.c)\nadd_test(NAME b COMMAND b_test)\n"), True),
        (("COMMAND a_test 1", "COMMAND true"), True),
        (("test/a.c)", "test/a.c b.c)"), False),
        (("a a.c)\n", "a a.c)\nadd_library(latest b.c)\n"), False),
    ],
)
def test_cmakes_declarations_of_tests_are_yardstick_and_its_builds_are_not(tmp_path, edit, is_yardstick):
    work = Work(tmp_path, {"CMakeLists.txt": CMAKE}, {"CMakeLists.txt": edit}, "ctest")
    assert (work.old, work.red) == ((work.base, work.head) if is_yardstick else (work.head, work.base))
