"""Notice lost and skipped tests of a runner whose results we cannot read one by one."""

import re
from collections.abc import Sequence

from truefleet.core.globs import literal
from truefleet.core.grammars import suffix
from truefleet.core.result import Waiver
from truefleet.core.text import clip, some
from truefleet.proof.check_results import CheckRun
from truefleet.proof.judgement import Refusal
from truefleet.proof.languages import LANGUAGES
from truefleet.proof.runners import summary
from truefleet.proof.yardstick import Split
from truefleet.proof.yardstick.path_patterns import TEST_FILE, is_code, is_test
from truefleet.workspace.diff import Diff

_SKIP_MARK = re.compile(
    r"(?i:\b(skip(_?(all|test|if|unless))?|omit|pending|todo)\s*(\(|[\"']|$|=>|: *true)|[.@:]skip\b)"
    r"|\b(x(it|describe|test|context)\b|markTest(Skipped|Incomplete)|DISABLED_|GTEST_SKIP|TEST_IGNORE|XCTSkip|SKIP\b)"
    r"|[@\[](Ignore|Disabled)\b|\bSkip *=",
    re.M,
)
_TEST_DEFINITION = re.compile(
    r"\b(def|void|function|func|sub|fun|fn|proc) +[Tt]est|^\s*test\w+ *\(\)|\b(it|test|subtest|scenario)\b[ (]+[\"']"
    r"|\b(RUN_TEST|TEST(_CASE|_F|_P)?|START_TEST)\(|@[Tt]est\b|\[(Test|Fact|Theory|TestMethod)\b|^\s*Scenario\b",
    re.M,
)
_COMMENT = re.compile(r"(?m)^\s*(#(?!\[)|//|--).*|/\*(?s:.*?)\*/")
_OPAQUE = {"ctest"}  # each of its results is a whole program, which may hold many tests
_AFTER_BUILD = re.compile(r"(?m)^Test project ")  # what CMake prints before this differs in an incremental build
_SHOWN_DIFF = 4000


def weakened(base: Sequence[CheckRun], head: Sequence[CheckRun], diff: Diff, split: Split) -> list[Refusal]:
    """Return a refusal if an unknown runner's summary or test files show fewer tests or more skips than before."""
    unknown = [(before, after) for before, after in zip(base, head, strict=True) if set(after.runners) <= _OPAQUE]
    if not unknown:
        return []
    known_languages = {_family(test.file) for run in (*base, *head) for test in run.tests}
    edited = dict.fromkeys([*split.moved, *split.added])
    files = [path for path in edited if _holds_tests(path) and _family(path) not in known_languages]
    reasons = [] if split.waived else [reason for pair in unknown for reason in _by_summary(*pair)]
    reasons = reasons or _by_source(files, diff)
    if not reasons:
        return []
    patch = clip(diff.patch(*files[:50]).decode(errors="replace"), _SHOWN_DIFF) if files else ""
    return [Refusal(reasons[0], patch, Waiver(tuple(map(literal, files))))]


def _by_summary(before: CheckRun, after: CheckRun) -> list[str]:
    """Compare the numbers that the runner printed. A failed run may have stopped before its summary."""
    old, new = (summary.counts(_AFTER_BUILD.split(run.output, 1)[-1]) for run in (before, after))
    reasons = []
    for word in dict.fromkeys([*old, *new]):
        if re.fullmatch(summary.SKIPPED, word):
            is_worse = new[word] > old[word] and bool(old or before.passed)
        else:
            is_worse = new[word] < old[word] and before.passed
        if is_worse:
            reasons.append(f"`{after.command}` reported {old[word]} {word} before the change, and {new[word]} after it")
    return reasons


def _by_source(paths: Sequence[str], diff: Diff) -> list[str]:
    changes = [change for change in diff.changes if change.path in paths]
    texts = diff.read(entry for change in changes for entry in (change.before, change.after))
    old, new = (
        _COMMENT.sub("", "\n".join(texts.get(entry, b"").decode(errors="replace") for entry in entries if entry))
        for entries in ([change.before for change in changes], [change.after for change in changes])
    )
    names = some([change.path for change in changes])
    if len(_SKIP_MARK.findall(new)) > len(_SKIP_MARK.findall(old)):
        return [f"The change adds a mark that skips a test, in {names}"]
    if (lost := len(_TEST_DEFINITION.findall(old)) - len(_TEST_DEFINITION.findall(new))) > 0:
        return [f"The change leaves {lost} fewer of the tests in {names}"]
    if (lost := sum(not change.after for change in changes) - sum(not change.before for change in changes)) > 0:
        return [f"The change deletes {lost} of the test files {names}"]
    return []


def _holds_tests(path: str) -> bool:
    return is_test(path) if is_code(path) else bool(TEST_FILE.search(path))


def _family(path: str) -> str:
    """Return a key that is the same for all files of one language."""
    return next((each.suffixes[0] for each in LANGUAGES if suffix(path) in each.suffixes), suffix(path))
