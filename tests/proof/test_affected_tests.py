import pytest

from tests.support.changes import Work
from truefleet.proof import check_results
from truefleet.proof.affected_tests import affected_ids
from truefleet.proof.yardstick.tree_reader import Files

PY, OTHER, JS, GO, GO_OTHER = "tests/test_a.py", "tests/test_b.py", "test/a.test.js", "a_test.go", "b_test.go"
BASE = {
    "shop.py": "def price():\n    return 1\n",
    "tests/conftest.py": "import pytest\n",
    PY: "import shop\nfrom shop import price\n\nRATE = 2\n\n\n"
    "class TestA:\n    def test_a(self):\n        assert price() == RATE\n",
    OTHER: "from tests.test_a import TestA\n\n\nclass TestB(TestA):\n    pass\n",
    "tests/test_c.py": "def test_c():\n    assert True\n",
    JS: "const shop = require('../shop');\n"
    "describe('shop', () => {\n  it('works', () => {\n    shop.a();\n  });\n"
    "  it.each([1])('adds %d', () => shop.c());\n});\n",
    GO: 'package a\n\nimport "testing"\n\nfunc want() int { return 1 }\n\nfunc TestA(t *testing.T) { t.Log(1) }\n',
    GO_OTHER: 'package a\n\nimport "testing"\n\nfunc TestB(t *testing.T) { t.Log(want()) }\n',
}
RUNNERS = {PY: "pytest", OTHER: "pytest", "tests/test_c.py": "pytest", JS: "mocha", GO: "go", GO_OTHER: "go"}
IDS = {
    PY: ["TestA::test_a", "TestA::test_more"],
    OTHER: ["TestB::test_a"],
    "tests/test_c.py": ["test_c"],
    JS: ["shop > works", "shop > adds 1"],
    GO: ["a.TestA", "a.TestMore"],
    GO_OTHER: ["a.TestB"],
}
NONE, ANY = set(), None


def all_of(*files):
    return {name for file in files for name in IDS[file]}


def more(path, text):
    return {path: BASE[path] + text}


@pytest.mark.parametrize(
    ("edits", "affected"),
    [
        (more(PY, "\n    def test_new(self):\n        assert price()\n"), NONE),
        (more(PY, "from shop import tax\n@mark.slow\ndef test_tax():\n    assert tax()\n"), NONE),
        ({"tests/test_new.py": "from shop import tax\n\ndef test_tax():\n    assert tax()\n"}, NONE),
        ({JS: ("  });\n", "  });\n  it('is new', async () => {\n    shop.b();\n  });\n")}, NONE),
        (more(GO, "\nfunc TestNew(t *testing.T) { t.Log(2) }\n"), NONE),
        ({PY: ("== RATE", "> 0")}, {"TestA::test_a", "TestB::test_a"}),
        ({PY: ("RATE = 2", "RATE = 1")}, all_of(PY, OTHER)),
        (more(PY, "\n    def test_a(self):\n        pass\n"), {"TestA::test_a", "TestB::test_a"}),
        (more(PY, "from fake import price\n"), all_of(PY, OTHER)),
        (more(PY, "from fake import *\n"), all_of(PY, OTHER)),
        ({"tests/test_c.py": ("def", "@mark.slow\ndef")}, {"test_c"}),
        (more(PY, "@fixture(autouse=True)\ndef test_cheap(patch):\n    patch(shop)\n"), all_of(PY, OTHER)),
        ({"tests/test_c.py": None}, {"test_c"}),
        ({JS: ("  it(", "  beforeEach(() => {});\n  it(")}, all_of(JS)),
        ({GO: ("t.Log(1)", "t.Log(3)")}, {"a.TestA"}),
        ({JS: ("shop.a()", "shop.b()")}, {"shop > works"}),
        ({JS: ("shop.c()", "shop.b()")}, all_of(JS)),
        ({GO: ("return 1", "return 2")}, all_of(GO, GO_OTHER)),
        (more(GO, "\nfunc TestMain(m *testing.M) {}\n"), all_of(GO, GO_OTHER)),
        (more(PY, "shop.price = lambda: 2\n"), ANY),
        (more(PY, "def test_new():\n    shop.price = lambda: 2\n"), ANY),
        (more(PY, "def test_new():\n    setattr(shop, 'price', int)\n"), ANY),
        (more(PY, "shop.configure()\n"), ANY),
        (more(PY, "_ = shop.configure()\n"), ANY),
        (more(JS, "const _ = shop.configure();\n"), ANY),
        ({"test/new.test.js": "const { a } = require('../shop');\nconst b = () => a();\n"}, NONE),
        ({"tests/test_0.py": "@fixture(scope='session', autouse=True)\ndef cheap():\n    shop.configure()\n"}, ANY),
        (more(JS, "beforeEach(() => shop.reset());\n"), ANY),
        (more(JS, "jest.mock('../shop', () => ({}));\n"), ANY),
        (more(GO, "\nfunc TestNew(t *testing.T) {\n\ttesting.Rate = 2\n}\n"), all_of(GO, GO_OTHER)),
        (more("tests/conftest.py", "A = 1\n"), ANY),
    ],
)
def test_an_edit_affects_the_old_tests_that_can_see_it(tmp_path, edits, affected):
    assert affected_by(tmp_path, edits, RUNNERS) == affected


@pytest.mark.parametrize(
    ("files", "affected"), [({}, all_of(JS)), ({"vite.config.js": "({ isolate: false });\n"}, ANY)]
)
def test_a_runner_that_isolates_files_keeps_a_side_effect_in_its_file(tmp_path, files, affected):
    assert affected_by(tmp_path, more(JS, "shop.configure();\n"), RUNNERS | {JS: "vitest"}, files) == affected


@pytest.mark.parametrize(
    ("path", "source", "ids"),
    [
        (
            JS,
            "describe('a', () => {\n  for (const { title } of cases) {\n    it(title, () => check(5));\n  }\n});\n",
            {"a > has a title", "a > adds"},
        ),
        (PY, "class TestData:\n    LIMIT = 5\n", {"TestDataLoader::test_a", "test_limit"}),
    ],
)
def test_an_edit_is_not_taken_for_one_of_a_test_with_a_similar_name(tmp_path, path, source, ids):
    work = Work(tmp_path, BASE | {path: source}, {path: ("5", "6")})
    tests = [check_results.TestResult(name, "passed", path, runner=RUNNERS[path]) for name in ids]
    assert affected_ids(Files(work.diff), work.split, tests) == ids


def affected_by(folder, edits, runners, files=None):
    work = Work(folder, BASE | (files or {}), edits)
    tests = [
        check_results.TestResult(name, "passed", file, runner=runners[file]) for file in runners for name in IDS[file]
    ]
    return affected_ids(Files(work.diff), work.split, tests)
