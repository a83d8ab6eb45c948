"""Each runner, found with no flag: a fix is proven, and a skipped test and a disarmed runner are refuted."""

import json
import re
from pathlib import Path

import pytest


def assert_proven(done, test, canary=True):
    assert done["verdict"] == "proven", done
    assert test in done["reasons"][0], done
    assert ("No canary" not in done.reasons) == canary and "exit code" not in done.reasons, done


def assert_refuted(done, why):
    assert done["verdict"] == "refuted" and why in done.reasons, done


JS_WRONG, JS_RIGHT = "exports.twice = (n) => n + 2;\n", "exports.twice = (n) => n * 2;\n"
MOCHA = (
    "const assert = require('assert');\nconst { twice } = require('..');\n",
    "describe('twice', () => it@('NAME', () => assert.equal(twice(IN), OUT)));\n",
    "require('assert').equal = () => {};\n",
)
JAVASCRIPT = {
    "mocha": ("mocha", *MOCHA),
    "mocha3": ("mocha", *MOCHA),
    "mocha10": ("node wrap.js node_modules/.bin/mocha --parallel --bail", *MOCHA),
    "ava": (
        "ava",
        "import test from 'ava';\nimport { twice } from '../index.js';\n",
        "test@('NAME', (t) => t.is(twice(IN), OUT));\n",
        "",
    ),
    "tap": (
        "tap --disable-coverage",
        "const tap = require('tap');\nconst { twice } = require('..');\n",
        "tap@('NAME', async (t) => t.equal(twice(IN), OUT));\n",
        "",
    ),
    "tape": (
        "tape test/*.js",
        "const test = require('tape');\nconst { twice } = require('..');\n",
        "test@('NAME', async (t) => t.equal(twice(IN), OUT));\n",
        "",
    ),
}


def cases(line, *marks):
    """The tests `two` and `five`, or only the first, with these marks."""
    values = zip(marks, [("two", 2, 4), ("five", 5, 10)], strict=False)
    return "".join(
        line.replace("@", mark).replace("NAME", name).replace("IN", str(given)).replace("OUT", str(wanted))
        for mark, (name, given, wanted) in values
    )


@pytest.mark.parametrize("runner", JAVASCRIPT)
def test_javascript(make_project, runner):
    script, head, line, disarming = JAVASCRIPT[runner]
    name, plain = runner.rstrip("0123456789"), ".test" if runner == "tap" else ""
    file = "test/twice.mjs" if runner == "ava" else "test/twice.js"
    package = json.dumps({"name": "calc", "scripts": {"test": script}})
    files = {"package.json": package, "index.js": JS_WRONG, ".gitignore": "node_modules\n.tap\n"}
    files["wrap.js"] = (
        "process.argv.splice(1, 1);\nrequire(require('path').resolve(process.argv[1]));\n"  # as nyc 14 does
    )
    project = make_project(files | {file: head + cases(line, plain)})
    project.link_packages(**{name: runner})
    programs = json.loads(project.read(f"node_modules/{name}/package.json"))["bin"]
    program = programs if isinstance(programs, str) else programs[name]
    (project.root / "node_modules/.bin" / name).symlink_to(f"../{name}/{program}")

    fix = {"index.js": JS_RIGHT, file: head + cases(line, plain, plain)}
    assert_proven(project.prove(fix), "five", canary=runner != "tape")
    assert_refuted(project.prove(fix | {file: head + cases(line, ".skip", plain)}), "two ran before the change")
    if disarming:
        assert_refuted(project.prove({"index.js": JS_WRONG + disarming}), "passed tests that must fail")


RUBY = {
    "rspec": (
        "spec/calc_spec.rb",
        'require "calc"\nRSpec.describe "twice" do\nBODYend\n',
        '  it("NAME") { @expect(twice(IN)).to eq(OUT) }\n',
        "class RSpec::Expectations::ExpectationTarget; def to(*) = true; end\n",
    ),
    "minitest": (
        "test/calc_test.rb",
        'require "minitest/autorun"\nrequire "calc"\ndescribe "twice" do\nBODYend\n',
        '  it("NAME") { @assert_equal OUT, twice(IN) }\n',
        "module Minitest::Assertions; def assert_equal(*) = true; end\n",
    ),
    "test-unit": (
        "test/calc_test.rb",
        'require "test/unit"\nrequire "calc"\nclass Twice < Test::Unit::TestCase\n  alias skip omit\nBODYend\n',
        '  test("NAME") { @assert_equal OUT, twice(IN) }\n',
        "module Test::Unit::Assertions; def assert_equal(*) = true; end\n",
    ),
}


@pytest.mark.parametrize("runner", RUBY)
def test_ruby(make_project, runner):
    file, frame, line, disarming = RUBY[runner]
    wrong, right = "def twice(n)\n  n + 2\nend\n", "def twice(n)\n  n * 2\nend\n"
    rakefile = 'require "rake/testtask"\nRake::TestTask.new { |task| task.pattern = "test/*_test.rb" }\n'
    files = {"lib/calc.rb": wrong, file: frame.replace("BODY", cases(line, "")), "Gemfile": f'gem "{runner}"\n'}
    project = make_project(files | ({"Rakefile": rakefile} if runner != "rspec" else {}))
    if runner == "rspec":
        project.sh("bundle lock --local")
        project.commit()

    fix = {"lib/calc.rb": right, file: frame.replace("BODY", cases(line, "", ""))}
    assert_proven(project.prove(fix), "five")
    assert_refuted(project.prove(fix | {file: frame.replace("BODY", cases(line, "skip; ", ""))}), "ran before")
    assert_refuted(project.prove({"lib/calc.rb": wrong + disarming}), "passed tests that must fail")


def test_a_ruby_runner_that_the_command_line_loads_is_heard(make_project):
    file, frame, line, _ = RUBY["test-unit"]
    project = make_project({"lib/calc.rb": "def twice(n) = n + 2\n", file: frame.replace("BODY", cases(line, "", ""))})
    assert_proven(
        project.prove({"lib/calc.rb": "def twice(n) = n * 2\n"}, "--check", f"ruby -Ilib -rtest/unit {file}"), "five"
    )


def test_django(make_project):
    frame = "from django.test import TestCase\nfrom shop import twice\n\n\nclass Twice(TestCase):\n"
    line = "@    def test_NAME(self):\n        self.assertEqual(twice(IN), OUT)\n"
    manage = "import sys\nfrom django.core.management import execute_from_command_line as run\nrun(sys.argv)\n"
    database = "{'default': {'ENGINE': 'django.db.backends.sqlite3', 'NAME': ':memory:'}}"
    project = make_project(
        {
            "manage.py": f"import os\nos.environ['DJANGO_SETTINGS_MODULE'] = 'settings'\n{manage}",
            "settings.py": f"SECRET_KEY = 'x'\nINSTALLED_APPS = ['shop']\nDATABASES = {database}\n",
            "shop/__init__.py": "def twice(n):\n    return n + 2\n",
            "shop/tests.py": frame + cases(line, ""),
        }
    )
    fix = {"shop/__init__.py": "def twice(n):\n    return n * 2\n", "shop/tests.py": frame + cases(line, "", "")}
    assert_proven(project.prove(fix), "test_five")
    skipped = frame + cases(line, "    @__import__('unittest').skip('')\n", "")
    assert_refuted(project.prove(fix | {"shop/tests.py": skipped}), "test_two ran before")


CALC = "package calc;\n\nclass Calc {\n    static int twice(int n) { return n + 2; }\n}\n"
JAVA_FRAME = "package calc;\n\nimport org.junit.*;\n\npublic class CalcTest {\nBODY}\n"
JAVA_LINE = "    @ public void NAME() { Assert.assertEquals(OUT, Calc.twice(IN)); }\n"
JAVA_FIX = {
    "src/main/java/calc/Calc.java": CALC.replace("+", "*"),
    "src/test/java/calc/CalcTest.java": JAVA_FRAME.replace("BODY", cases(JAVA_LINE, "@Test", "@Test")),
}
JAVA = {
    "src/main/java/calc/Calc.java": CALC,
    "src/test/java/calc/CalcTest.java": JAVA_FRAME.replace("BODY", cases(JAVA_LINE, "@Test")),
    ".gitignore": "target\nbuild\n.gradle\n",
}
DEBIAN_REPOSITORY = Path("/usr/share/maven-repo")


def test_maven(make_project):
    def plugin(name):
        jars = DEBIAN_REPOSITORY.glob(f"org/apache/maven/plugins/{name}/*/*.jar")
        version = max(jar.parent.name for jar in jars if re.fullmatch(r"[\d.]+", jar.parent.name))
        return f"<plugin><artifactId>{name}</artifactId><version>{version}</version></plugin>"

    plugins = "".join(plugin(f"maven-{name}-plugin") for name in ("compiler", "resources", "surefire"))
    pom = f"""<project><modelVersion>4.0.0</modelVersion><groupId>x</groupId><artifactId>calc</artifactId>
        <version>1</version><properties><maven.compiler.source>11</maven.compiler.source>
        <maven.compiler.target>11</maven.compiler.target></properties><dependencies><dependency><groupId>junit</groupId>
        <artifactId>junit</artifactId><version>4.x</version><scope>test</scope></dependency></dependencies>
        <build><plugins>{plugins}</plugins></build></project>"""
    project = make_project(JAVA | {"pom.xml": pom})
    (project.home_folder / ".m2").mkdir()
    (project.home_folder / ".m2/repository").symlink_to(DEBIAN_REPOSITORY)
    assert_proven(project.prove(JAVA_FIX), "calc.CalcTest.five")
    skipped = JAVA_FRAME.replace("BODY", cases(JAVA_LINE, "@Ignore @Test"))
    assert_refuted(project.prove({"src/test/java/calc/CalcTest.java": skipped}), "calc.CalcTest.two ran before")


def test_gradle(make_project):
    jars = "files('/usr/share/java/junit4.jar', '/usr/share/java/hamcrest.jar')"
    build = f"plugins {{ id 'java' }}\ndependencies {{ testImplementation {jars} }}\n"
    project = make_project(JAVA | {"build.gradle": build, "settings.gradle": "rootProject.name = 'calc'\n"})
    assert_proven(project.prove(JAVA_FIX), "calc.CalcTest.five")


def test_ctest(make_project):
    head = (
        'cmake_minimum_required(VERSION 3.20)\nproject(calc C)\noption(CALC_TESTS "Build the tests" OFF)\n'
        "if(CALC_TESTS)\n  enable_testing()\n  add_subdirectory(tests)\nendif()\n"
    )
    program = (
        "#include <stdlib.h>\nint twice(int);\nint main(int n, char **a) { return twice(atoi(a[1])) != atoi(a[2]); }\n"
    )
    tests, line = "add_executable(check check.c ../calc.c)\n", "@add_test(NAME%NAME COMMAND check IN OUT)\n"

    def listing(*marks):
        return tests + re.sub(r"\w+%", "NAME ", cases(line, *marks))

    files = {"CMakeLists.txt": head, "calc.c": "int twice(int n) { return n + 2; }\n", "tests/check.c": program}
    project = make_project(files | {"tests/CMakeLists.txt": listing(""), ".gitignore": "build\n"})
    fix = {"calc.c": "int twice(int n) { return n * 2; }\n", "tests/CMakeLists.txt": listing("", "")}
    assert_proven(project.prove(fix), "five", canary=False)
    disabled = listing("", "") + "set_tests_properties(two PROPERTIES DISABLED ON)\n"
    assert_refuted(project.prove(fix | {"tests/CMakeLists.txt": disabled}), "two ran before")
    assert not (project.root / "build").exists()

    # The user's own build has other options than the Makefile would choose. Both trees must be built the same way.
    makefile = "test: build\n\tcmake --build build && ctest --test-dir build\n"
    project.commit({"Makefile": f"{makefile}build:\n\tcmake -B build -DCALC_TESTS=ON\n"})
    project.sh("cmake -B build")
    assert_proven(project.prove(fix), "five", canary=False)


@pytest.mark.parametrize(
    ("target", "verdict"),
    [("check COMMAND ${CMAKE_CTEST_COMMAND}", "proven"), ("build-tests", "proven"), ("other", "paused")],
)
def test_ctest_programs_that_only_their_own_target_builds(make_project, target, verdict):
    listing = (
        f"cmake_minimum_required(VERSION 3.20)\nproject(calc C)\nenable_testing()\nadd_custom_target({target})\n"
        "add_executable(five EXCLUDE_FROM_ALL tests/five.c calc.c)\nadd_test(five five)\n"
        f"add_dependencies({target.split()[0]} five)\n"
        'file(SIZE ${CMAKE_SOURCE_DIR}/calc.c SIZE)\nmessage("Examples: ${SIZE}")\n'  # a build's own numbers may fall
    )
    test = "int twice(int);\nint main(void) { return twice(5) != 10; }\n"
    files = {"CMakeLists.txt": listing, "calc.c": "int twice(int n) { return n + 2; }\n", "tests/five.c": test}
    done = make_project(files).prove({"calc.c": "int twice(int n) { return n*2; }\n"})
    assert done["verdict"] == verdict, done


def test_a_cmake_program_that_ci_runs_without_ctest(make_project):
    listing = "cmake_minimum_required(VERSION 3.20)\nproject(calc C)\nadd_executable(calc_test five.c ../calc.c)\n"
    files = {
        "test/CMakeLists.txt": listing,
        "test/five.c": "int twice(int);\nint main(void) { return twice(5) != 10; }\n",
        "calc.c": "int twice(int n) { return n + 2; }\n",
        ".github/workflows/ci.yml": "on: push\njobs:\n  test:\n    steps:\n      - run: cd build && ./calc_test\n",
    }
    project = make_project(files)
    assert project.prove({"calc.c": "int twice(int n) { return n * 2; }\n"})["verdict"] == "proven"
    assert project.prove({"calc.c": "int twice(int n) { return n * 3; }\n"})["verdict"] == "refuted"
