import json
import sys
from pathlib import Path

import pytest

from tests.support.check_rooms import outcomes, room_with, write
from truefleet.proof.check import run_check
from truefleet.proof.detect.suites import detect, files_with_tests, find_suites
from truefleet.proof.languages import RUNNERS

PYTEST = "python -m pytest -q"
UNITTEST = ".venv/bin/python -m unittest discover -s ."
PY = {"tests/test_a.py": "def test_a(): pass"}
CASE = "import unittest\nclass T(unittest.TestCase):\n def test_a(self): pass"
BARE_VENV = {".venv/bin/python": ""}
VENV = BARE_VENV | {".venv/lib/python3.11/site-packages/pytest/__init__.py": ""}
ONLY_A_AND_SAMPLE = ["cd libs/a && npm test", "cd libs/a/sample && npm test"]
MEMBERS = {"pyproject.toml": ""} | {
    path: PY["tests/test_a.py"] * path.endswith(".py")
    for name in "ab"
    for path in (f"{name}/pyproject.toml", f"{name}/tests/test_a.py")
}
EACH_MEMBER = [f"cd {name} && {PYTEST} tests" for name in "ab"]
GO = {"go.mod": "module a", "a_test.go": ""}


def package(script: str) -> str:
    return json.dumps({"scripts": {"test": script}})


def workspace(script: str) -> dict[str, str]:
    root = json.dumps({"scripts": {"test": script}, "workspaces": ["libs/*"]})
    members = {f"libs/{name}/package.json": package("jest") for name in ("a", "b", "a/sample")}
    return {"package.json": root, "libs/untested/package.json": "{}"} | members


@pytest.fixture(autouse=True)
def our_python(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")


@pytest.mark.parametrize(
    ("files", "checks"),
    [
        ({"README.md": "", "testing.py": "x = 1", "node_modules/a/test_a.py": "def test_a(): pass"}, []),
        (PY, [PYTEST]),
        (PY | VENV, [f".venv/bin/{PYTEST}"]),
        (PY | BARE_VENV, [f".venv/bin/{PYTEST}"]),
        ({"test_a.py": CASE}, [PYTEST]),
        ({"test_a.py": "def test_a(): pass\ndef load_tests(*_): pass"} | BARE_VENV, [UNITTEST]),
        ({"test_a.py": CASE} | BARE_VENV, [UNITTEST]),
        ({"pyproject.toml": "[tool.pytest.ini_options]\npython_files = 'check_*.py'"}, [PYTEST]),
        ({"manage.py": "", "shop/tests.py": CASE}, ["python manage.py test"]),
        ({"test_data.py": "print(1)", "tests/aid.py": ""}, []),
        ({"api/pyproject.toml": "", "api/test_a.py": CASE, "api/.venv/bin/python": ""}, [f"cd api && {UNITTEST}"]),
        (PY | {"docs/requirements.txt": ""}, [PYTEST]),
        (MEMBERS, EACH_MEMBER),
        (
            {"a/__init__.py": "", "a/tests/__init__.py": "", "a/tests/cache.py": CASE} | BARE_VENV,
            [".venv/bin/python -m unittest discover -s a/tests -t . -p '[!_]*.py'"],
        ),
        (MEMBERS | PY, [*EACH_MEMBER, f"{PYTEST} --ignore=a --ignore=b"]),
        (MEMBERS | {"pytest.ini": "[pytest]\naddopts = --import-mode=importlib"}, [PYTEST]),
        ({"package.json": package("jest")}, ["npm test"]),
        ({"package.json": package("jest"), "pnpm-lock.yaml": ""}, ["pnpm test"]),
        ({"package.json": package("jest"), "bun.lock": ""}, ["bun run test"]),
        ({"package.json": package('echo "Error: no test specified" && exit 1')}, []),
        ({"package.json": "{"}, []),
        *[
            (workspace(script), ["cd libs/a && npm test", "cd libs/b && npm test"])
            for script in ("lerna run test", "npm run test --workspaces --if-present", "yarn workspaces run test")
        ],
        (workspace("pnpm -r test") | {"pnpm-workspace.yaml": "packages: ['**', '!libs/b']"}, ONLY_A_AND_SAMPLE),
        (workspace("lerna run test --scope a"), ["npm test"]),
        (workspace("lerna run build && lerna run test"), ["npm test"]),
        (workspace("lerna run test") | {"nx.json": "{}"}, ["npm test"]),
        ({"package.json": package("jest"), "a/package.json": package("jest")}, ["npm test"]),
        (PY | {"my web/package.json": package("jest"), "yarn.lock": ""}, [PYTEST, "cd 'my web' && yarn test"]),
        (PY | {"package.json": package("pytest")}, ["npm test"]),
        (
            BARE_VENV
            | MEMBERS
            | {f"{name}/tests/{file}": CASE for name in "ab" for file in ("test_a.py", "__init__.py")},
            [f"cd {name} && ../{UNITTEST}" for name in "ab"],
        ),
        (
            BARE_VENV | {"setup.py": "", "tests/site/manage.py": "", "tests/site/app/tests.py": CASE},
            ["cd tests/site && ../../.venv/bin/python manage.py test"],
        ),
        (BARE_VENV | {"test_a.py": f"{CASE}\ndef test_suite(): pass"}, [UNITTEST]),
        ({"Cargo.toml": "[workspace]", "a/Cargo.toml": ""}, ["cargo test --workspace --no-fail-fast"]),
        (GO | {"tools/go.mod": ""}, ["go test ./...", "cd tools && go test ./..."]),
        (
            GO | {"Makefile": "test:\n\tgo test .\n", "v2/go.mod": "", "_examples/go.mod": ""},
            ["make test", "cd v2 && go test ./..."],
        ),
        ({"Makefile": "check: a.out\n\t./a.out\n"}, ["make check"]),
        ({"Makefile": "test := 1\nall:\n\ttrue\n"}, []),
        (PY | GO | {"Makefile": "RUN = pytest\ntest: unit\nunit:\n\t$(RUN) -q\n"}, ["make test", "go test ./..."]),
        (PY | {"Makefile": "test:\n\t./run.sh\n", "run.sh": "pytest"}, ["make test"]),
        (PY | {"Makefile": "test:\n\techo none yet\n"}, ["make test", PYTEST]),
        (PY | {"Makefile": "test: .venv/ok\n\tpytest\n.venv/ok:\n\t$(BIN)/pip install .\n"}, [PYTEST]),
        (PY | {"Makefile": "test:\n\tpytest\nsetup:\n\tpip install .\n"}, ["make test"]),
        ({"Makefile": "test:\n\tjest\n", "package.json": package("make test")}, ["make test"]),
    ],
)
def test_each_suite_is_found_once(tmp_path, files, checks):
    assert detect(write(tmp_path, files), tmp_path) == checks


def test_a_subfolder_has_its_own_checks_or_those_above(tmp_path):
    write(tmp_path, VENV | {"api/test_a.py": CASE, "docs/index.md": ""})
    assert detect(tmp_path / "api", tmp_path) == [f"../.venv/bin/{PYTEST}"]
    assert detect(tmp_path / "docs", tmp_path) == [f"cd .. && .venv/bin/{PYTEST}"]


def test_no_code_of_the_project_is_run(tmp_path, monkeypatch):
    trap = f"open({str(tmp_path / 'ran')!r}, 'w')"
    monkeypatch.chdir(write(tmp_path, PY | {"pytest.py": trap, "sitecustomize.py": trap, "conftest.py": trap}))
    monkeypatch.setenv("PYTHONPATH", ".")
    assert detect(tmp_path, tmp_path) == [PYTEST]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("has_pytest", [True, False])
@pytest.mark.parametrize("names", [["tests/test_a.py", "tests/deep/b_test.py", "shop/tests.py"], ["tests/sums.py"]])
async def test_the_checks_really_find_the_tests(tmp_path, has_pytest, names):
    room = room_with(tmp_path, dict.fromkeys(names, CASE) | {"shop/__init__.py": ""})
    if not has_pytest:
        (room.root / ".venv/bin").mkdir(parents=True)
        (room.root / ".venv/bin/python").symlink_to(Path(sys.executable).resolve())
    runs = [await run_check(check, room, 60) for check in detect(room.root, room.root)]
    assert all(set(outcomes(run).values()) == {"passed"} for run in runs)
    assert sorted(test.file for run in runs for test in run.tests) == sorted(names)
    assert runs[0].runners == ("pytest" if has_pytest else "unittest",)


def workflow(*steps, **job):
    steps = [step if isinstance(step, dict) else {"run": step} for step in steps]
    return {".github/workflows/ci.yml": json.dumps({"on": "push", "jobs": {"test": {"steps": steps, **job}}})}


OWN = f"{PYTEST} -c conf/pytest.ini"


@pytest.mark.parametrize(
    ("files", "check"),
    [
        (workflow("pip install pytest", "uv run --with x pytest -v --cov=a -c conf/pytest.ini"), OWN),
        (workflow("coverage run --branch -m pytest -c conf/pytest.ini -k ${{ matrix.part }}"), OWN),
        (workflow("pytest", env={"MODE": "strict", "DB_HOST": "ci", "API": "https://ci"}), f"MODE=strict {PYTEST}"),
        (workflow({"run": "pytest -m fast", "working-directory": "tests"}), f"cd tests && {PYTEST} -m fast"),
        (workflow("./ci/go.sh") | {"ci/go.sh": "set -e\n${PREFIX}pytest -c conf/pytest.ini $@"}, OWN),
        ({".gitlab-ci.yml": "unit:\n  script:\n    - pytest -c conf/pytest.ini\n"}, OWN),
        ({"tox.ini": "[testenv]\ncommands =\n  old: nose\n  pytest -c conf/pytest.ini {posargs}\n"}, OWN),
        ({"tox.ini": "[testenv]\nchangedir = {envtmpdir}\ncommands = pytest -c conf/pytest.ini\n"}, OWN),
        ({"tox.ini": "[testenv]\nchangedir =\n  {toxinidir}/tests/\ncommands = pytest\n"}, f"cd tests && {PYTEST}"),
        ({"tox.toml": "env_run_base.commands = [['pytest', '-c', 'conf/pytest.ini', {replace = 'posargs'}]]"}, OWN),
        ({"noxfile.py": "def tests(s):\n    s.run('pytest', '-c', 'conf/pytest.ini', *s.posargs)\n"}, OWN),
        ({"pyproject.toml": "[tool.poe.tasks]\ntest = {cmd = 'pytest -c conf/pytest.ini'}"}, OWN),
        ({"Makefile": "test:\n\tuv sync\n\t@uv run pytest -c conf/pytest.ini $(ARGS)\n"}, OWN),
        ({"Makefile": "all = test\n$(all):\n\tpytest\n"}, "make test"),
        (workflow("python -m tests") | {"tests/__main__.py": ""}, "python -m tests"),
        (workflow("python -m app.tests") | {"app/tests.py": ""}, "python -m app.tests"),
        (workflow("python runtests.py") | {"runtests.py": ""}, "python runtests.py"),
        ({".github/workflows/ci.yml": "on: [", "tox.ini": "commands", "noxfile.py": "def"}, PYTEST),
    ],
)
def test_the_projects_own_command_comes_first(tmp_path, files, check):
    assert detect(write(tmp_path, PY | files), tmp_path) == [check]


@pytest.mark.parametrize(
    ("files", "check"),
    [
        (GO | workflow("go test -race -tags sql ./..."), "go test -tags=sql ./..."),
        (
            {"Cargo.toml": ""} | workflow("cargo test", "cargo test --all-features"),
            "cargo test --no-fail-fast --all-features",
        ),
        ({"package.json": json.dumps({"scripts": {"test": "jest --watch", "test:ci": "jest"}})}, "npm run test:ci"),
        ({"package.json": json.dumps({"scripts": {"test": "vitest watch src"}})}, "npm exec --no -c 'vitest run src'"),
        ({"package.json": json.dumps({"scripts": {"test": "jest --watchAll -i"}})}, "npm exec --no -c 'jest -i'"),
        ({"package.json": json.dumps({"scripts": {"test": "mocha --watch-ignore dist"}})}, "npm test"),
        ({"package.json": json.dumps({"scripts": {"snap": "jest -u", "verify": "jest"}})}, "npm run verify"),
        ({"Gemfile": "", "Gemfile.lock": "", "spec/a_spec.rb": ""}, "bundle exec rspec"),
        (
            {"tests/parser.rb": "class ParserTest < Minitest::Test\nend\n", "lib/parser.rb": ""},
            """ruby -Ilib -Itest -Ispec -e 'Dir["{tests}/*.rb"].sort.each { |file| require "./" + file }'""",
        ),
        ({"pom.xml": "", "mvnw": "", "a/pom.xml": ""}, "./mvnw -B -o test"),
        ({"Makefile": "test:\n\t./t\n", "tests/tools/report.py": "from lib import TestCase\n"}, "make test"),
    ],
)
def test_other_languages(tmp_path, files, check):
    assert detect(write(tmp_path, files), tmp_path) == [check]


@pytest.mark.parametrize(("folder", "is_left_out"), [("scripts", True), ("examples/a", True), ("cmd/a", False)])
def test_go_has_a_second_command_without_samples_that_may_not_build(tmp_path, folder, is_left_out):
    programs = dict.fromkeys([f"{folder}/a.go", f"{folder}/b.go"], "package main\nfunc main() {}\n")
    (suite,) = find_suites(write(tmp_path, GO | programs | {"lib/b.go": "", "testdata/c.go": ""}), tmp_path)
    assert suite.commands == ["go test ./...", *["go test . ./lib/..."] * is_left_out]


def test_tests_are_known_by_their_folder_too(tmp_path):
    files = {"tests/parser.lua": "assert(parse('a'))", "tests/data.lua": "return {}", "parser.lua": "assert(a)"}
    assert files_with_tests(write(tmp_path, files)) == [Path("tests/parser.lua")]


async def test_the_runner_of_the_how_to_works(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/extending.md").read_text()
    exec(page.split("```python\n")[1].split("```")[0], example := {})
    monkeypatch.setitem(RUNNERS, "tinytest", example["TinyTest"]())
    run = await run_check("printf 'tinytest 1.0\\nPASS adds\\nSKIP divides\\n'", room_with(tmp_path, {}), 60)
    assert outcomes(run) == {"adds": "passed", "divides": "skipped"}
