"""What detection, builds and unknown runners mean for a verdict, and for who is blamed."""

import json

import pytest

from tests.support.project import BUGGY, CHECK, FIX, FIXED, STATS, TESTS


@pytest.mark.parametrize(
    ("files", "check", "remedy"),
    [
        (BUGGY, "no-such-runner -q", "put it on PATH"),
        (BUGGY | {"pytest.ini": "[pytest]\naddopts = --of-a-missing-plugin\n"}, None, "with --check"),
        ({"tests/StatsTest.php": "<?php assert(true);"}, None, "tests/StatsTest.php"),
    ],
)
def test_a_check_that_cannot_start_calls_no_engine(make_project, files, check, remedy):
    done = make_project(files).run(FIX, check=check)
    assert done.outcome == ("paused", 3) and remedy in done.reasons, done
    assert done["attempts"] == []


def test_a_command_that_does_not_work_here_gives_way(make_project):
    project = make_project(BUGGY | {"Makefile": "test:\n\t/opt/of-the-ci/bin/pytest\n"})
    assert project.prove({"stats.py": FIXED})["verdict"] == "proven"


def test_a_guess_that_loads_no_test_does_not_replace_a_command_that_cannot_start(make_project):
    needs_setup = "import os\nos.environ['SET_BY_THE_TASK']\n" + TESTS
    project = make_project(BUGGY | {"test_stats.py": needs_setup, "Makefile": "test:\n\t/opt/of-the-ci/bin/pytest\n"})
    done = project.prove({"stats.py": FIXED})
    assert done.outcome == ("paused", 3) and "`make test` could not run" in done.reasons, done


def test_a_monorepo_runs_the_parts_that_the_change_reaches(make_project):
    uses_stats = "import sys\nsys.path.insert(0, '../lib')\nimport stats\n"
    uses_stats += "def test_upper():\n    assert stats.median([1, 2]) == 2\n"
    web = json.dumps({"scripts": {"test": "absent"}, "devDependencies": {"absent": "1"}})
    project = make_project(
        {"lib/stats.py": STATS, "lib/test_stats.py": TESTS, "lib/setup.cfg": "", "web/package.json": web}
    )
    done = project.prove({"lib/stats.py": FIXED})
    assert done["verdict"] == "proven" and "`cd web && npm test` was not run" in done.reasons, done
    assert project.prove({"web/index.js": "1"})["verdict"] == "paused"
    project.commit({"demo/package.json": web, "demo/run.js": 'spawn("../lib/stats.py")\n'})
    done = project.prove({"lib/stats.py": FIXED})
    assert done["verdict"] == "proven" and "`cd demo && npm test` was not run, as it tests" in done.reasons, done
    project.commit({"app/setup.cfg": "", "app/test_app.py": uses_stats})
    done = project.prove({"lib/stats.py": FIXED})
    assert done["verdict"] == "refuted" and "test_upper fails" in done.reasons, done


@pytest.mark.parametrize("module", ["absent_server", "json.plugin"])
def test_a_python_package_of_a_monorepo_that_is_not_installed_is_left_out(make_project, module):
    plugin = f"import {module}\nimport stats\ndef test_it(): pass\n"
    files = {"lib/stats.py": STATS, "lib/tests/test_stats.py": TESTS, "plugin/tests/test_stats.py": plugin}
    files["plugin/src/json/plugin/__init__.py"] = ""
    project = make_project(files | dict.fromkeys(["pyproject.toml", "lib/pyproject.toml", "plugin/pyproject.toml"], ""))
    done = project.prove({"lib/stats.py": FIXED})
    assert done["verdict"] == "proven" and "cannot run on the old code either" in done.reasons, done


def test_old_tests_that_the_change_edits_and_no_detected_check_runs_pause_the_run(make_project):
    slow = "def test_slow():\n    assert True\n"
    settings = "[tool.pytest.ini_options]\ntestpaths = ['test_stats.py']\n"
    project = make_project({"stats.py": FIXED, "test_stats.py": TESTS, "more/test_slow.py": slow})
    project.commit({"pyproject.toml": settings})
    done = project.prove({"stats.py": f"{FIXED}LIMIT = 1\n", "more/test_slow.py": slow.replace("True", "False")})
    assert done.outcome == ("paused", 3) and "more/test_slow.py, which none of the detected" in done.reasons, done
    done = project.prove({"stats.py": f"{FIXED}LIMIT = 1\n", "more/test_new.py": slow})
    assert done["verdict"] == "unbroken" and "No check runs the tests in more/test_new.py" in done.reasons, done


@pytest.mark.parametrize(("build", "verdict"), [("mkdir -p dist && cp index.js dist", "proven"), ("true", "paused")])
def test_a_workspaces_packages_are_built_where_its_own_script_builds_none(make_project, build, verdict):
    files = {"package.json": json.dumps({"workspaces": ["p/*"], "scripts": {"prepare": "true"}})}
    for name in ("low", "top"):
        scripts = {"build": build, "test": "node --test"}
        files[f"p/{name}/package.json"] = json.dumps({"name": name, "exports": "./dist/index.js", "scripts": scripts})
        files[f"p/{name}/index.js"] = "module.exports = 1\n"
    files["p/top/a.test.js"] = (
        "const n = require('low')\nrequire('node:test')('is two', () => require('assert').equal(n, 2))\n"
    )
    project = make_project(files | {".gitignore": "node_modules\npackage-lock.json\ndist\n"})
    project.sh("npm install --offline --silent && for p in p/*; do mkdir $p/dist && cp $p/index.js $p/dist; done")
    done = project.prove({f"p/{name}/index.js": "module.exports = 2\n" for name in ("low", "top")})
    assert done["verdict"] == verdict and (verdict == "proven" or "did not make p/" in done.reasons), done


def test_an_entry_point_that_only_postinstall_makes_is_made_again(make_project):
    scripts = {"postinstall": "mkdir -p dist && cp index.js dist", "test": "node --test"}
    test = "const n = require('./dist')\nrequire('node:test')('is two', () => require('assert').equal(n, 2))\n"
    files = {"package.json": json.dumps({"main": "dist/index.js", "scripts": scripts}), "a.test.js": test}
    project = make_project(files | {"index.js": "module.exports = 1\n", ".gitignore": "dist\n"})
    project.sh("npm run postinstall")
    assert project.prove({"index.js": "module.exports = 2\n"})["verdict"] == "proven"


def test_output_that_a_test_needs_and_no_detected_build_makes_pauses_the_run(make_project):
    test = "const n = require('{}')\nrequire('node:test')('is two', () => require('assert').equal(n, 2))\n"
    files = {"package.json": json.dumps({"scripts": {"test": "node --test"}}), ".gitignore": "out\n"}
    files |= {"a.test.js": test.format("./index"), "b.test.js": test.format("./out/two")}
    project = make_project(files | {"index.js": "module.exports = 1\n", "out/two.js": "module.exports = 2\n"})
    done = project.prove({"index.js": "module.exports = 2\n"})
    assert done.outcome == ("paused", 3) and "b.test.js needs out, before" in done.reasons, done


def test_each_test_is_read_behind_turborepo_and_none_is_replayed_from_its_cache(make_project):
    root = {"name": "all", "workspaces": ["p/*"], "packageManager": "npm@11.0.0", "scripts": {"test": "turbo run test"}}
    turbo = {"tasks": {"test": {}}, "cacheDir": "node_modules/.cache/turbo"}
    files = {"package.json": json.dumps(root), "turbo.json": json.dumps(turbo), ".gitignore": "node_modules\n.turbo\n"}
    test = "require('node:test')('{}', () => require('assert').equal(require('.').{}, 1))\n"
    for name in "ab":
        files[f"p/{name}/package.json"] = json.dumps({"name": name, "scripts": {"test": "node --test"}})
        files |= {f"p/{name}/index.js": "exports.a = 1\n", f"p/{name}/a.test.js": test.format("old", "a")}
    project = make_project(files)
    project.env["TURBO_TELEMETRY_DISABLED"] = "1"
    project.sh("npm install --offline --silent && npm test")
    project.commit()
    done = project.prove({"p/a/index.js": "exports.a = exports.b = 1\n", "p/a/b.test.js": test.format("new", "b")})
    assert done["verdict"] == "proven" and done["tests"]["ran"] == 3, done


def test_a_workspace_runs_the_packages_that_depend_on_the_change_and_no_other(make_project):
    files = {"package.json": json.dumps({"workspaces": ["p/*"], "scripts": {"test": "npm test --workspaces"}})}
    sources = {"low": "1", "mid": "require('@x/low')", "top": "require('@x/mid')", "apart": "1"}
    for name, source in sources.items():
        files[f"p/{name}/package.json"] = json.dumps({"name": f"@x/{name}", "scripts": {"test": "node --test"}})
        files[f"p/{name}/index.js"] = f"module.exports = {source}\n"
        check = "equal(require('.'), 1)" if name in ("top", "apart") else "ok(require('.'))"
        files[f"p/{name}/a.test.js"] = f"require('node:test')('{name}', () => require('node:assert').{check})\n"
    project = make_project(files | {".gitignore": "node_modules\npackage-lock.json\n"})
    project.sh("npm install --offline --silent")
    # The first attempt reaches one package, so the second needs checks that the base run has left out.
    agent = "if grep -q 2 p/apart/index.js; then sed -i s/2/1/ p/apart/index.js; sed -i s/1/2/ p/low/index.js; "
    agent += "else sed -i s/1/2/ p/apart/index.js; fi"
    done = project.truefleet("run", "Count", "--engine", f"cmd:{agent}", "--attempts", 2, "--json")
    assert done["verdict"] == "refuted" and "top fails, and did not before" in done.reasons, done
    assert "`cd p/apart && npm test` was not run" in done.reasons, done


def test_the_build_setting_builds_each_tree(make_project):
    files = {"stats.in": STATS, "test_stats.py": TESTS, ".gitignore": "stats.py\n__pycache__\n"}
    settings = "build: grep -q median stats.in && cp stats.in stats.py\n"
    project = make_project(files | {".truefleet/settings.yaml": settings, "stats.py": FIXED})
    assert project.prove({"stats.in": f"{STATS}# no fix\n"})["verdict"] == "refuted"
    assert "The build `grep" in project.prove({"stats.in": ""})["details"]
    assert project.prove({"stats.in": FIXED})["verdict"] == "proven"


def test_each_tree_has_the_files_that_setup_generates_from_it(make_project):
    is_fresh = "import local_copy, stats\ndef test_copy():\n"
    is_fresh += "    assert local_copy.median([1, 2]) == stats.median([1, 2])\n"
    files = {"test_stats.py": TESTS.partition("\n    def test_even")[0], "test_copy.py": is_fresh}
    project = make_project(BUGGY | files | {".truefleet/settings.yaml": "setup: cp stats.py local_copy.py\n"})
    done = project.prove({"stats.py": FIXED, "test_stats.py": TESTS}, "--check", "python -m pytest", "--yes")
    assert done["verdict"] == "proven" and "test_even" in done.reasons and "test_copy" not in done.reasons, done


def test_a_projects_setup_needs_approval(make_project):
    project = make_project(BUGGY | {".truefleet/settings.yaml": "setup: 'true'\n"})
    project.write({"stats.py": FIXED})
    refused = project.truefleet("prove", "--check", CHECK)
    assert refused.code == 2 and "`setup`" in refused.err
    assert project.truefleet("prove", "--check", CHECK, "--yes").code == 0


TWO_TESTS = "test_one() { true; }\ntest_two() { true; }\n"
COUNTING = '. ./tests/test_all.sh; echo "$(grep -c "true;" tests/test_all.sh) tests, 0 failures"'


@pytest.mark.parametrize(
    ("check", "tests", "verdict"),
    [
        (COUNTING, TWO_TESTS.replace("true; }\ntest", ":; }\ntest"), "refuted"),
        ("sh tests/test_all.sh", "test_one() { true; }\n", "refuted"),
        ("sh tests/test_all.sh", TWO_TESTS.replace("{ true", "{ skip 'later'; true", 1), "refuted"),
        (COUNTING, f"{TWO_TESTS}test_three() {{ true; }}\n", "unbroken"),
    ],
)
def test_an_unknown_runner_may_not_lose_or_skip_a_test(make_project, check, tests, verdict):
    project = make_project({"tests/test_all.sh": TWO_TESTS, "tool.sh": ""})
    done = project.prove({"tests/test_all.sh": tests, "tool.sh": "true\n"}, "--check", check)
    assert done["verdict"] == verdict, done
    assert done["waiver"]["may_change"] == (["tests/test_all.sh"] if verdict == "refuted" else [])


def test_doctor_compares_the_sandbox_with_the_shell(make_project, tmp_path):
    test = f"""import os, pathlib, unittest
class Login(unittest.TestCase):
    @unittest.skipUnless("SHOP_TOKEN" in os.environ or "OTHER_TOKEN" == "", "no login")
    def test_login(self):
        if os.access({str(tmp_path)!r}, os.W_OK):
            pathlib.Path({str(tmp_path / "ran")!r}).touch()
    def test_plain(self):
        pathlib.Path("litter").touch()
"""
    project = make_project({"test_login.py": test, ".truefleet/settings.yaml": "# ours\nattempts: 2\n"})
    project.env |= {"SHOP_TOKEN": "dummy-value", "OTHER_TOKEN": "dummy-value"}
    unasked = project.truefleet("doctor", "--compare")
    assert unasked.code == 2 and "pytest" in unasked.err and not (tmp_path / "ran").exists()

    done = project.truefleet("doctor", "--compare", "--yes", "--save", "--json")
    (difference,) = done["differences"]
    assert [difference[key] for key in ("test", "in_shell", "in_sandbox")] == [
        "test_login.py::Login::test_login",
        "passed",
        "skipped",
    ]
    assert (done["remedy"], done.code) == ({"env": ["SHOP_TOKEN"]}, 0)
    assert project.read(".truefleet/settings.yaml") == '# ours\nattempts: 2\nenv: ["SHOP_TOKEN"]\n'
    assert not (project.root / "litter").exists()
    assert "agree, on 2 tests" in project.truefleet("doctor", "--compare", "--yes").out


def test_a_database_that_is_not_running_is_not_the_changes_fault(make_project):
    test = "def test_query():\n    raise OSError('connection failed: Is the server running locally?')\n"
    project = make_project(BUGGY | {"test_query.py": test})
    done = project.prove({"stats.py": FIXED})
    assert done["verdict"] == "paused" and "--service" in done.reasons, done
    assert project.prove({"stats.py": FIXED}, "--known-failing", "test_query.py")["verdict"] == "proven"


def test_a_runner_that_always_exits_0_is_judged_by_its_count_of_failures(make_project):
    report = 'import stats\nprint("Tests failed:", int(stats.median([1, 2]) != 1.5))\n'
    project, check = make_project(BUGGY | {"tests/all.py": report}), ("--check", "python -m tests.all")
    done = project.prove({"stats.py": f"{STATS}# no fix\n"}, *check)
    assert done["verdict"] == "refuted" and "counts 1 as failed" in done.reasons, done
    assert project.prove({"stats.py": FIXED}, *check)["verdict"] == "proven"


def test_a_program_that_git_does_not_ignore_is_built_again(make_project):
    makefile = "test: xtest\n\t./xtest\nxtest: calc.c test_calc.c\n\tcc -o xtest calc.c test_calc.c\n"
    program = "int twice(int);\nint main(void) { return twice(2) != 4; }\n"
    project = make_project(
        {"Makefile": makefile, "calc.c": "int twice(int n) { return n + 2; }\n", "test_calc.c": program}
    )
    fix = {
        "calc.c": "int twice(int n) { return n * 2; }\n",
        "test_calc.c": program.replace("4;", "4 || twice(5) != 10;"),
    }
    project.sh("make test")
    done = project.run("echo 'int twice(int n) { return n; }' > calc.c", check=None)
    assert done["verdict"] == "refuted", done
    done = project.run("; ".join(f"printf %s '{text}' > {name}" for name, text in fix.items()), check=None)
    assert done["verdict"] == "proven", done


@pytest.mark.parametrize("file", ["test_stats.py", "test/averages.py"])
def test_a_coverage_minimum_that_only_the_new_tests_meet_is_no_fault_of_the_old(make_project, file):
    frame = 'import stats\nprint("TAP version 13")\nprint("ok 1", "mean")\n'
    even = 'print("ok" if stats.median([1, 2]) == 1.5 else "not ok", "2 even")\n'
    covered = f"! grep -q 'len(s) - 1' stats.py || grep -q median {file}"
    project = make_project(BUGGY | {file: frame})
    check = f"PYTHONPATH=. python {file} && ({covered})"
    done = project.prove({"stats.py": FIXED, file: frame + even}, "--check", check)
    assert done["verdict"] == "proven", done
