"""Find the test files that a change wrote and that no check ran."""

import re
from collections.abc import Sequence

from truefleet.core.grammars import language
from truefleet.proof.check_results import CheckRun
from truefleet.proof.syntax_tree import decode
from truefleet.proof.yardstick import path_patterns
from truefleet.proof.yardstick.classify import TITLED_TEST
from truefleet.proof.yardstick.tree_reader import Files

_DEFINES_TEST = re.compile(rf"(?m)^\s*((async )?def test|func Test|@Test\b|{TITLED_TEST})")


def unrun_files(files: Files, paths: Sequence[str], head: Sequence[CheckRun]) -> list[str]:
    """Return those of `paths` that define tests, and that the checks neither reported nor loaded.

    Only a language in which the checks reported other files is judged. A compiled test file is known by its stem.
    """
    reported = {test.file for run in head for test in run.tests}
    languages = set(filter(None, map(language, reported)))
    seen = {path_patterns.stem(each) for each in reported | {path for run in head for _, path in run.opened}}
    return [
        path
        for path in paths
        if path_patterns.TEST_FILE.search(path)
        and language(path) in languages
        and path_patterns.stem(path) not in seen
        and _DEFINES_TEST.search(decode(files.after(path) or b""))
    ]
