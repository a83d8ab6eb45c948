"""Classify a file by its path alone."""

import posixpath
import re
import sys

from truefleet.core.grammars import GRAMMARS, suffix
from truefleet.proof.languages import LANGUAGES

CODE = {
    *GRAMMARS,
    *(ending for language in LANGUAGES for ending in language.suffixes),
    *("swift", "php", "pl", "lua", "ex", "exs", "dart", "sh", "bash", "sql"),
}
DATA = re.compile(r"\.(jsonl?|json5|ndjson|[ct]sv|txt|ya?ml|toml|xml|html|dat|bin|in|out|ok|ans|log|png|npy|pkl)$")
# Conventions that many languages share, and those of languages that have no module.
_TEST_FILES = (
    r"[^/]*[_-](tests?|unittest)\.\w+|test[_-][^/]*\.(sh|lua)|tests?\.sh|[^/]*_spec\.lua"
    r"|[^/]*Tests?\.(cs|php|swift)|[^/]*\.(bats|feature|t)"
)
TEST_FILE = re.compile(rf"(^|/)({'|'.join([_TEST_FILES, *(language.test_files for language in LANGUAGES)])})$")
# Such as xmltest.cpp. A product can have such a name too, so its content decides.
TEST_PROGRAM = re.compile(r"(?i)tests?\.(c|cc|cpp|cxx)$")
RECORDED = re.compile(r"\.(snap|ambr|golden|expected|approved|verified|stderr|stdout)(\.(?!py|[jt]s$|go|rs)\w+)?$")
TEST_FOLDER = re.compile(
    r"(^|/)(tests?|__(tests?|mocks|snapshots|fixtures)__|test[_-]?(data|suite|cases|files|fixtures)"
    r"|(unit|integration|e2e|functional|acceptance)[_-]?tests?|[^/]+\.\w*Tests?)/",
    re.IGNORECASE,
)
# Names that products use too, so the code around them decides.
DOUBTFUL_FOLDER = re.compile(
    r"(^|/)(testing|specs?|e2e|fixtures?|goldens?|snapshots?|expected|baselines?|mocks?|cassettes"
    r"|test[_-]?(utils?|helpers?|support|lib|kit))/"
)
DOUBTFUL_FILE = re.compile(r"(?i)(^|/)(test(ing)?[_-]?(utils?|helpers?|support|lib|setup)|setup[_-]?tests?)\.\w+$")
EXPECTATION = re.compile(r"(?i)expect|golden|baseline|answers?\b|cases\b|vectors\b|\bwant|\.(out|ok|ans)$")
SETTINGS = re.compile(
    r"(?i)config|settings|schema|migrat|openapi|swagger|manifest|locale|requirements|constraints|[.-]lock|change(s|log)"
    r"|license|readme|cmakelists|compose|(^|/)(\.|docs?/)|(package|deno|jsr|pom|cargo|pyproject)\.\w+$"
)
LIMIT = re.compile(r"(?i)floor|ceiling|threshold|budget|baseline|ratchet|(^|[/_.-])(min|max|limits?)($|[_.-])")
JUDGE_NAME = re.compile(r"(?i)(^|[/_.-]|run)(check(s|er)?|verify|validate|lint|grader?|accept\w*|eval\w*)($|[_.-])")
MAKEFILE = re.compile(r"(^|/)(GNUmakefile|[Mm]akefile|[^/]+\.mk|\.?[Jj]ustfile)$")
MANIFEST = re.compile(r"(^|/)(pyproject\.toml|Cargo\.toml|setup\.cfg|tox\.ini|package\.json)$")
IMPORT = re.compile(
    r"""^\s*(from|import|use|pub use|(pub )?mod|using|#include|(\w+ )?"[\w./-]+"$)|\b(require|import)\(|\bfrom ["']"""
)

# Files that a runner or its interpreter loads automatically.
_RUNNER_FILES = r"\.env\.test[\w.]*|phpunit\.xml[\w.]*|[^/]+\.runsettings"
_HOOK_FILES = "|".join([_RUNNER_FILES, *(language.runner_files for language in LANGUAGES)])
_READ_BY_NAME = r"pyproject\.toml|Cargo\.toml|setup\.cfg|tox\.ini|package\.json|GNUmakefile|[Mm]akefile"
# macOS serves `Pytest.ini` as `pytest.ini`. So case is ignored, and a manifest in another case counts as such a file.
HOOK = re.compile(rf"(^|/)((?i:{_HOOK_FILES})|(?!({_READ_BY_NAME})$)(?i:{_READ_BY_NAME}))$")
# Settings that count only where a check runs their tool. The key is searched for in the checks' commands.
TOOL_FILES = {
    **{tool: pattern for language in LANGUAGES for tool, pattern in language.tool_files.items()},
    "pre-commit": r"\.pre-commit-config\.yaml",
    "shellcheck": r"\.shellcheckrc",
    "task": r"Taskfile\.ya?ml",
    "arch check": r"architecture\.yaml|\.?ignore|\.fuseraftignore",
}
RUNNER_MODULES = {
    *("pytest", "_pytest", "py", "pluggy", "iniconfig", "packaging", "pygments", "exceptiongroup", "tomli"),
    *("unittest", "doctest", "xdist", "execnet", "hypothesis", "coverage", "nose2", "tox", "nox", "mock"),
    *("ruff", "mypy", "flake8", "pylint", "pyright", "black", "isort", "pytest_cov", "pytest_asyncio"),
}
# For `git grep`: wide enough to hold every path that `is_test` accepts in practice.
TEST_PATHSPECS = (":(icase)*test*", "*spec*", "*.bats")


def is_code(path: str) -> bool:
    return suffix(path) in CODE


def is_hidden(path: str) -> bool:
    """Tell whether a file is hidden. Such a file belongs to some tool, and is no part of the product."""
    return bool(re.search(r"(^|/)\.", path))


def is_test(path: str) -> bool:
    """Tell whether the name says that this is a test, or belongs to one."""
    return bool(TEST_FILE.search(path) or TEST_FOLDER.search(path) or RECORDED.search(path))


def is_testlike(path: str) -> bool:
    return is_test(path) or any(pattern.search(path) for pattern in (DOUBTFUL_FOLDER, DOUBTFUL_FILE, HOOK))


def describes(path: str) -> bool:
    """Tell whether the name is that of a file about the product, which a check would look at and not go by."""
    return bool(SETTINGS.search(path) or re.search(r"(?i)version|\.(md|rst)$", path)) and not LIMIT.search(path)


def stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def module_at(path: str, folder: str) -> str:
    """Return the top-level Python module that `path` provides when `folder` is on the import path."""
    found = re.fullmatch(r"(\w+)(\.py|\.[\w.-]*so|/__(init|main)__\.py)", posixpath.relpath(path, folder or "."))
    return found[1] if found else ""


def is_stdlib(module: str) -> bool:
    return module in sys.stdlib_module_names
