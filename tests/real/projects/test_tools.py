"""Each package manager and task runner: the project's own way to test is found with no flag."""

import contextlib
import json

import pytest

from tests.real.projects.conftest import INSTALLED
from tests.support.check_rooms import room_with
from tests.support.counter import Counter
from truefleet.proof.check import run_alone, run_check

WRONG, RIGHT = "def twice(n):\n    return n + 2\n", "def twice(n):\n    return n * 2\n"
TEST = "from calc import twice\n\n\ndef test_five():\n    assert twice(5) == 10\n"
PROJECT = '[project]\nname = "calc"\nversion = "1"\nrequires-python = ">=3.9"\n'
# Plain pytest finds no test here: only the project's own command does.
FILES = {
    "calc.py": WRONG,
    "checks/verify_calc.py": f"import only_in_the_environment\n{TEST}",
    ".gitignore": ".venv\n.tox\n.nox\n__pycache__\n.pdm-python\n",
}
OWN = "pytest checks/verify_calc.py"
WORKFLOW = "on: push\njobs:\n  test:\n    runs-on: ubuntu-latest\n    steps:\n      - run: {}\n"
CI = ".github/workflows/ci.yml"
VENV = "python -m venv --without-pip .venv"
# By tool: its files, the user's set-up, and a command that prints where the environment is.
PYTHON = {
    "uv": (
        {"pyproject.toml": PROJECT, CI: WORKFLOW.format(f"uv run --frozen {OWN}")},
        "uv sync -q --offline",
        "echo .venv",
    ),
    "poetry": (
        {"pyproject.toml": f"{PROJECT}[tool.poetry]\npackage-mode = false\n", CI: WORKFLOW.format(f"poetry run {OWN}")},
        "env -u VIRTUAL_ENV poetry install -q",
        "poetry env info --path",
    ),
    "pdm": (
        {"pyproject.toml": f'{PROJECT}[tool.pdm.scripts]\ntest = "{OWN} {{args}}"\n'},
        "pdm config venv.in_project false; pdm venv create -q --name own; pdm use -q --venv own",
        "dirname $(dirname $(cat .pdm-python))",
    ),
    "hatch": (
        {"pyproject.toml": f'{PROJECT}[tool.hatch.envs.default]\ndetached = true\nscripts.test = "{OWN}"\n'},
        "hatch -q env create",
        "hatch env find",
    ),
    "tox": (
        {"tox.ini": "[tox]\nno_package = true\n[testenv]\ncommands = pytest {posargs:checks/verify_calc.py}\n"},
        "tox -qq -e py --notest",
        "echo .tox/py",
    ),
    "nox": (
        {"noxfile.py": f"import nox\n@nox.session\ndef tests(s):\n    s.run{tuple(OWN.split())}\n"},
        "nox --install-only",
        "echo .nox/tests",
    ),
    "conda": (
        {"environment.yml": "name: calc\n", CI: WORKFLOW.format(f"conda run -n calc {OWN}")},
        "micromamba create -qy --offline -r ~/mamba -n calc; python -m venv --without-pip ~/mamba/envs/calc",
        "echo ~/mamba/envs/calc",
    ),
    "mise": (
        {"mise.toml": f'[tasks.test]\nrun = ".venv/bin/python -m {OWN}"\n'},
        f"mise trust -q; {VENV}",
        "echo .venv",
    ),
}


@pytest.mark.parametrize("tool", PYTHON)
def test_python(make_project, tool):
    files, set_up, where = PYTHON[tool]
    project = make_project(FILES | files)
    project.env |= {"PDM_CHECK_UPDATE": "0", "MISE_OFFLINE": "1", "VIRTUALENV_NO_PERIODIC_UPDATE": "1"}
    project.sh(set_up)
    environment = project.sh(where)
    project.lend_packages(environment)
    project.commit()
    done = project.prove({"calc.py": RIGHT})
    assert done["verdict"] == "proven" and "verify_calc.py::test_five" in done.reasons, done


def test_each_test_is_read_behind_tox_itself(make_project):
    _, set_up, where = PYTHON["tox"]
    settings = f"[tox]\nno_package = true\n[testenv]\nset_env = PYTHONPATH = .\ncommands = python -m {OWN}\n"
    project = make_project(FILES | {"tox.ini": settings})
    project.env["VIRTUALENV_NO_PERIODIC_UPDATE"] = "1"
    project.sh(set_up)
    project.lend_packages(project.sh(where))
    project.commit()
    done = project.prove({"calc.py": RIGHT}, "--check", "tox -e py")
    assert done["verdict"] == "proven" and "verify_calc.py::test_five" in done.reasons, done
    assert done["strength"]["mutants"] and "No canary" not in done.reasons, done


def test_flake8_does_not_lint_the_projects_environment(make_project):
    files = {"calc.py": WRONG, "test_calc.py": TEST, ".flake8": "[flake8]\nselect = F\n", ".gitignore": ".venv\n"}
    project = make_project(files)
    project.sh("python -m venv --without-pip .venv && echo 'import os' > .venv/unused.py")
    project.lend_packages(".venv")
    done = project.prove({"calc.py": f"import os\n{RIGHT}"})
    assert done["verdict"] == "refuted" and "flake8" in done.reasons, done


async def test_only_a_whole_run_of_pytest_measures_coverage(tmp_path):
    room = room_with(tmp_path, {"test_a.py": "def test_is_measured(cov):\n    assert cov\n"})
    whole = await run_check(f"{INSTALLED}/python/bin/pytest -p pytest_cov.plugin --cov=.", room, 60)
    alone = await run_alone(whole, room, 60)
    assert [test.outcome for run in (whole, alone) for test in run.tests] == ["passed", "failed"]


def test_a_linter_counts_only_if_it_passes_on_the_old_code(make_project):
    project = make_project({"calc.py": WRONG, "test_calc.py": TEST, "ruff.toml": 'fix = true\nlint.select = ["F"]\n'})
    done = project.prove({"calc.py": f"import os\n{RIGHT}"})
    assert done["verdict"] == "refuted" and "ruff check" in done.reasons, done
    project.commit({"old.py": "import sys\n"})
    assert project.prove({"calc.py": RIGHT})["verdict"] == "proven"


@pytest.mark.parametrize("manager", ["npm", "pnpm", "yarn"])
def test_a_workspace_is_built_from_the_tree_that_is_judged(make_project, manager):
    def package(name, **fields):
        return json.dumps({"name": name, "version": "1.0.0", "private": True} | fields)

    test = "require('node:test')('doubles', () => require('assert').equal(require('lib').twice(5), 10));\n"
    version = "workspace:*" if manager == "pnpm" else "1.0.0"
    project = make_project(
        {
            "package.json": package(
                "root", workspaces=["packages/*"], scripts={"test": "node --test packages/app/*.test.js"}
            ),
            "pnpm-workspace.yaml": "packages: [packages/*]\n",
            "packages/lib/package.json": package(
                "lib", main="out-js/index.js", scripts={"build": "cp -r src/. out-js"}
            ),
            "packages/lib/src/index.js": "exports.twice = (n) => n * 2;\n",
            "packages/app/package.json": package("app", dependencies={"lib": version}),
            "packages/app/twice.test.js": test,
            ".gitignore": "node_modules\nout-js\n",
        }
    )
    project.sh(f"{manager} install --offline --silent && (cd packages/lib && {manager} run build) && {manager} test")
    project.commit()
    done = project.prove({"packages/lib/src/index.js": "exports.twice = (n) => n * 3;\n"})
    assert done["verdict"] == "refuted" and "doubles fails, and did not before" in done.reasons, done
    assert f"{manager} test" in project.truefleet("show", done["run"], "--format", "md").out


def test_a_package_with_no_build_of_its_own_is_built_by_the_workspace(make_project):
    scripts = {"build": "cp lib/index.js lib/build.js", "test": "node --test twice.test.js"}
    test = "require('node:test')('doubles', () => require('assert').equal(require('./lib').twice(5), 10));\n"
    project = make_project(
        {
            "package.json": json.dumps({"scripts": scripts}),
            "lib/package.json": json.dumps({"main": "build.js"}),
            "lib/index.js": "exports.twice = (n) => n * 2;\n",
            "twice.test.js": test,
            ".gitignore": "build.js\n",
        }
    )
    project.sh("npm run build && npm test")
    done = project.prove({"lib/index.js": "exports.twice = (n) => n * 3;\n"})
    assert done["verdict"] == "refuted" and "doubles fails, and did not before" in done.reasons, done


def count_builds(make_project, step, sandbox="bubblewrap"):
    """Prove a fix and a new test, and return how often a source that no probe or mutant changed was built."""
    with contextlib.closing(Counter()) as counter:
        count = f"bash -c ': </dev/tcp/127.0.0.1/{counter.port}'"
        build = f"cp src.js out.js && {step} && if [ $(wc -c <src.js) -lt 21 ]; then {count}; fi"
        package = json.dumps({"main": "out.js", "scripts": {"build": build, "test": "node --test"}})
        old = "require('node:test')('loads', () => { require('.'); });\n"
        files = {"package.json": package, "src.js": "module.exports = 1;\n", "a.test.js": old}
        ignored = {".gitignore": "node_modules\nout.js\n", "out.js": "", "node_modules/a/a.js": ""}
        test = "require('node:test')('two', () => require('assert').equal(require('.'), 2));\n"
        change = {"src.js": "module.exports = 2;\n", "a.test.js": old + test}
        done = make_project(files | ignored, sandbox).prove(change, "--service", counter.port)
        assert done["verdict"] == "proven", done
        return counter.take()


def test_trees_that_differ_only_in_files_that_the_build_does_not_read_share_a_build(make_project):
    assert count_builds(make_project, "true") == 2
    assert count_builds(make_project, "cat a.test.js") == 4


def test_a_build_that_writes_to_the_dependencies_is_kept_only_where_they_have_an_overlay(make_project):
    step = "cp src.js node_modules/made.js"
    assert count_builds(make_project, step) == 2 < count_builds(make_project, step, "landlock")


def test_a_kept_build_deletes_from_the_dependencies_what_the_build_deleted(make_project):
    install = "rm -r node_modules/own node_modules/gone.js && mkdir node_modules/own && cp src.js node_modules/own"
    scripts = {"build": f"touch out.js && {install}", "test": "node --test"}
    old = """const assert = require('assert'), fs = require('fs'), test = require('node:test');
test('is fresh', () => assert.deepEqual(fs.readdirSync('node_modules', {recursive: true}), ['own', 'own/src.js']));
"""
    project = make_project(
        {
            "package.json": json.dumps({"main": "out.js", "scripts": scripts}),
            "src.js": "module.exports = 1;\n",
            "a.test.js": old,
            ".gitignore": "node_modules\nout.js\n",
        }
        | dict.fromkeys(["out.js", "node_modules/own/stale.js", "node_modules/gone.js"], "")
    )
    test = "test('two', () => assert.equal(require('own/src'), 2));\n"
    done = project.prove({"src.js": "module.exports = 2;\n", "a.test.js": old + test})
    assert done["verdict"] == "proven" and "two failed without" in done.reasons, done
    assert "is fresh" not in done.reasons


EXTENSION = """#include <Python.h>
static PyObject *twice(PyObject *self, PyObject *n) { return PyLong_FromLong(PyLong_AsLong(n) + 2); }
static PyMethodDef methods[] = {{"twice", twice, METH_O, 0}, {0}};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "calc", 0, -1, methods};
PyMODINIT_FUNC PyInit_calc(void) { return PyModule_Create(&module); }
"""
SETUP = 'from setuptools import *\nsetup(name="calc", py_modules=[], ext_modules=[Extension("calc", ["calc.c"])])\n'


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
@pytest.mark.parametrize("build", ["setup.py -q build_ext -i", "-m pip install -q --no-index --no-build-isolation ."])
def test_a_c_extension_is_never_the_users_old_one(make_project, sandbox, build):
    ignored = "*.so\nbuild\n.venv\n__pycache__\n*.egg-info\n"
    project = make_project(
        {"calc.c": EXTENSION, "setup.py": SETUP, "test_calc.py": TEST, ".gitignore": ignored}, sandbox
    )
    project.sh(VENV)
    project.lend_packages(".venv")
    project.sh(f".venv/bin/python {build}")
    done = project.prove({"calc.c": EXTENSION.replace("+ 2", "* 2")})
    assert done["verdict"] == "proven", done
    assert project.sh(".venv/bin/python -c 'import calc; print(calc.twice(5))'") == "7"


def test_a_library_that_an_extension_links_to_is_built_first(make_project):
    setup = SETUP.replace("py_modules=[]", 'py_modules=[], libraries=[("doubled", {"sources": ["doubled.c"]})]')
    files = {"calc.c": "long doubled(long);\n" + EXTENSION.replace("PyLong_AsLong(n) + 2", "doubled(PyLong_AsLong(n))")}
    files |= {"doubled.c": "long doubled(long n) { return n + 2; }\n", "setup.py": setup, "test_calc.py": TEST}
    project = make_project(files | {".gitignore": "*.so\nbuild\n.venv\n__pycache__\n"})
    project.sh(VENV)
    project.lend_packages(".venv")
    project.sh(".venv/bin/python setup.py -q build_clib build_ext -i")
    done = project.prove({"doubled.c": "long doubled(long n) { return n * 2; }\n"})
    assert done["verdict"] == "proven", done


@pytest.mark.parametrize("sources", ['[Extension("calc", ["calc.c"])]', 'cythonize("calc.pyx")'])
def test_c_code_that_cython_made_is_made_again(make_project, sources):
    setup = (
        f"from setuptools import *\nfrom Cython.Build import cythonize\nsetup(py_modules=[], ext_modules={sources})\n"
    )
    ignored = "*.so\n*.c\nbuild\n.venv\n__pycache__\n"
    project = make_project({"calc.pyx": RIGHT, "setup.py": setup, "test_calc.py": TEST, ".gitignore": ignored})
    project.sh(VENV)
    project.lend_packages(".venv")
    project.sh(".venv/bin/python -m cython calc.pyx && CFLAGS=-O0 .venv/bin/python setup.py -q build_ext -i")
    done = project.prove({"calc.pyx": WRONG})
    assert done["verdict"] == "refuted" and "test_five fails, and did not before" in done.reasons, done
