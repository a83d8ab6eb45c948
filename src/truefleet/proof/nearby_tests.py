"""Find the old tests that are likeliest to run the changed code, by the words that they share with the change."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path

from truefleet.core.grammars import language
from truefleet.proof.check_results import CheckRun, TestResult
from truefleet.proof.edited_tests import edited_functions
from truefleet.proof.languages import RUNNERS
from truefleet.proof.narrowing import Costs
from truefleet.proof.runners.base import read
from truefleet.proof.syntax_tree import decode, written_rows
from truefleet.proof.yardstick.import_graph import module_name
from truefleet.proof.yardstick.tree_reader import Files

MAX_TESTS = 500  # each costs some time that its runner does not report
_WORD = re.compile(r"[A-Z]?[a-z]{3,}")  # of a name in any case style


class NearbyTests:
    def __init__(self, files: Files, product: Collection[str], root: Path) -> None:
        self._root = root
        self._functions, self._modules = edited_functions(files, product), set(map(module_name, product))
        self._edited_words = _words(_edited_lines(files, product))

    def of(self, run: CheckRun, share: float) -> list[TestResult]:
        """Return the nearest of the passing tests of `run`, up to one file's loading and this `share` of its time."""
        passing = [test for test in run.tests if test.outcome == "passed" and test.file and test.runner in RUNNERS]
        clues = self._clues(passing)
        # A clue that fewer tests have counts for more.
        counts = Counter(clue for each in clues.values() for clue in each)
        scores = {name: sum(math.log(1 + len(clues) / counts[clue]) for clue in each) for name, each in clues.items()}
        costs, chosen = Costs(run), []
        budget = share + costs.per_file
        for test in sorted(passing, key=lambda test: -scores[test.id]):
            if scores[test.id] and costs.share(test) <= budget:
                budget -= costs.take(test)
                chosen.append(test)
        return chosen[:MAX_TESTS]

    def _clues(self, tests: Collection[TestResult]) -> dict[str, list[tuple[str, str]]]:
        """Return what the id of each test, and its file, have in common with the change."""
        function, module = _any_name(self._functions), _any_name(self._modules)
        name_words = _words([*self._functions, *self._modules])
        of_file = {}
        for file in {test.file for test in tests}:
            source = read(self._root / file).lower()
            of_file[file] = [
                *(("function in the file", name) for name in set(function.findall(source))),
                *(("module in the file", name) for name in set(module.findall(source))),
                *(("module in the file's name", name) for name in set(module.findall(Path(file).stem.lower()))),
            ]
        return {
            test.id: [
                *of_file[test.file],
                *(("function in the id", name) for name in set(function.findall(test.id.lower()))),
                *(("word of a name", word) for word in name_words & words),
                *(("word of an edited line", word) for word in self._edited_words & words),
            ]
            for test in tests
            for words in [_words([test.id])]
        }


def _edited_lines(files: Files, paths: Collection[str]) -> Iterable[str]:
    """Yield the lines of source code that the change wrote or removed."""
    for path in filter(language, paths):
        before, after = files.before(path) or b"", files.after(path) or b""
        for old, new in ((before, after), (after, before)):
            lines = new.split(b"\n")
            yield from (decode(lines[row]) for row in written_rows(old, new))


def _words(texts: Iterable[str]) -> set[str]:
    return {word.lower() for text in texts for word in _WORD.findall(text)}


def _any_name(names: Collection[str]) -> re.Pattern[str]:
    """Match any of `names` in lower-case text, also at the end of a name such as `test_NAME` or `TestName`."""
    alternatives = "|".join(re.escape(name.strip("_").lower()) for name in names if name.strip("_"))
    return re.compile(rf"(?:{alternatives})(?![a-z])" if alternatives else "(?!)")
