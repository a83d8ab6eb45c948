"""List the languages that we can parse, and load each grammar when a file first needs it."""

from __future__ import annotations

import functools
import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Language, Parser

# Suffix to grammar.
GRAMMARS = {
    **dict.fromkeys(("py", "pyi"), "python"),
    **dict.fromkeys(("js", "jsx", "mjs", "cjs"), "javascript"),
    **dict.fromkeys(("ts", "mts", "cts"), "typescript"),
    "tsx": "tsx",
    "go": "go",
    "rs": "rust",
    "java": "java",
    "cs": "c_sharp",
}
LARGEST = 600_000  # bytes; a larger file is generated, and would take seconds to walk


def suffix(path: str) -> str:
    name = path.rpartition("/")[2]
    return name.rpartition(".")[2] if "." in name else ""


def language(path: str) -> str:
    """Return the file's language, or "" if we cannot parse it. TypeScript counts as JavaScript."""
    grammar = GRAMMARS.get(suffix(path), "")
    return "javascript" if grammar in ("typescript", "tsx") else grammar


def parser(grammar: str) -> Parser:
    """Return a new parser, since two threads cannot share one."""
    from tree_sitter import Parser

    return Parser(_load(grammar))


@functools.cache
def _load(grammar: str) -> Language:
    from tree_sitter import Language

    if grammar in ("typescript", "tsx"):
        return Language(getattr(importlib.import_module("tree_sitter_typescript"), f"language_{grammar}")())
    return Language(importlib.import_module(f"tree_sitter_{grammar}").language())
