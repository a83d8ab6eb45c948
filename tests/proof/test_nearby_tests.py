from tests.support.changes import Work
from truefleet.proof import check_results
from truefleet.proof.nearby_tests import NearbyTests
from truefleet.proof.yardstick.tree_reader import Files

SOURCE = "def render(row, options):\n    return options.delimiter.join(row)\n"


def test_the_tests_that_share_rare_words_with_the_change_come_first_within_the_budget(tmp_path):
    work = Work(tmp_path, {"table.py": SOURCE}, {"table.py": ("join(row)", "join(map(str, row))")})
    names = ["test_options_empty", "test_options_quote", "test_options_delimiter", "test_unrelated"]
    tests = tuple(check_results.TestResult(name, "passed", "test_a.py", "", "pytest", 1) for name in names)
    run = check_results.CheckRun("pytest", 0, 4, "", tests=tests)
    nearby = NearbyTests(Files(work.diff), ["table.py"], tmp_path)
    assert [test.id for test in nearby.of(run, 0.5)] == ["test_options_delimiter", "test_options_empty"]
    assert len(nearby.of(run, 1)) == 3
