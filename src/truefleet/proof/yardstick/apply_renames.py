"""Apply the product's renames to an old test.

The new test shows where a name was replaced, which distinguishes `cache.get` from `dict.get`. The product's diff shows
whether that replacement is a rename. Nothing else is taken from the new test.
"""

import difflib
import posixpath
import re
from collections.abc import Iterator

from truefleet.core.grammars import language
from truefleet.proof.syntax_tree import STRINGS, alike, ancestors, decode, encode, parse
from truefleet.proof.yardstick.importpath import with_new_pythonpath
from truefleet.proof.yardstick.imports import Binding, imports, reference
from truefleet.proof.yardstick.mixed_files import splice
from truefleet.proof.yardstick.renames import Renames

TOKEN = re.compile(rb"(?:\.\.?/)*[\w$]+(?:(?:[./]|::|(?<=[a-z])-(?=[a-z]))[\w$]+)*|[^\s,'\"]")
SEGMENT = re.compile(rb"[\w$-]+")
TITLE = re.compile(rb"""\b(describe|it|test|suite|Run)(\.\w+)*\(\s*["'`][^"'`]*$""")
LOOKS_UP = re.compile(rb"(?i)patch|attr\(|mock|spy|stub|require|import|>>>|^\s*\.\.\. ")
KEYWORD = re.compile(rb"=[^=]")
Edit = tuple[int, int, bytes]


def with_renames(path: str, old: bytes, new: bytes, renames: Renames) -> bytes:
    if not renames or not new or b"\0" in old:
        return old
    if not language(path):
        old = with_new_pythonpath(path, old, new, renames)
    renamed = splice(old, _respellings(path, old, new, renames))
    return splice(renamed, _reimports(path, renamed, new, renames))


def same(path: str, old: bytes, new: bytes) -> bool:
    """Return whether two versions differ only in layout, comments, import order and the removal of unused imports."""
    if old == new:
        return True
    before, after = parse(path, old), parse(path, new)
    if not before or not after or after.has_error:
        return False
    had, has = (
        {node: each for node, each in imports(path, root).items() if _is_outer(node.parent.type if node.parent else "")}
        for root in (before, after)
    )
    if not alike(before, after, {*had, *has}):
        return False
    was, now = ([binding.key for each in found.values() for binding in each] for found in (had, has))
    # Of two imports with one name, the last counts.
    last = [{local: ref for ref, local in keys if local != "*"} for keys in (was, now)]
    words = set(re.findall(r"\w+", decode(splice(new, [(*node.byte_range, b"") for node in has]))))
    dropped = {local.partition(".")[0] for ref, local in set(was) - set(now)}
    return set(now) <= set(was) and last[1].items() <= last[0].items() and not dropped & (words | {"*", "_", "."})


def _is_outer(parent: str) -> bool:
    return parent in ("module", "program", "source_file", "declaration_list")


def relocate(source: bytes, origin: str, path: str) -> bytes:
    """Return a JavaScript file's text as it would be at `path`, with its relative imports adjusted."""
    if language(path) != "javascript" or (folder := posixpath.dirname(origin)) == posixpath.dirname(path):
        return source

    def repoint(found: re.Match[bytes]) -> bytes:
        target = posixpath.relpath(posixpath.join("/", folder, decode(found[0])), "/" + posixpath.dirname(path))
        return encode(target if target.startswith(".") else f"./{target}")

    return re.sub(rb"""(?<=["'])\.\.?/[^"'\n]*""", repoint, source)


def _respellings(path: str, old: bytes, new: bytes, renames: Renames) -> Iterator[Edit]:
    root = parse(path, old)
    statements = [node.byte_range for node in imports(path, root)] if root else []
    variables = set(re.findall(r"(?m)(?:^\s*|\b(?:let|const|var) )(\w+) *:?= ", decode(old)))
    done = -1
    for token, replacement in _replaced(old, new, renames):
        was, now, at = decode(token[0]), decode(replacement), token.start()
        is_keyword = (was, now) in renames.keywords and KEYWORD.match(old, token.end())
        if at == done or not (is_keyword or renames.follows(reference(was, path), reference(now, path))):
            continue
        if not is_keyword and now in variables and old[at - 1 : at] != b".":
            continue  # the new name would collide with one of the test's own variables
        if any(start <= at < end for start, end in statements):
            continue
        node = root and root.descendant_for_byte_range(at, token.end())
        if node and any(each.type in STRINGS for each in (node, *ancestors(node))):
            # A test's title is its id, and a plain word may be an expected value.
            lead = old[max(0, old.rfind(b"\n", 0, max(0, old.rfind(b"\n", 0, at)))) : at]
            if TITLE.search(lead) or (
                was.isalpha() and was.islower() and not LOOKS_UP.search(lead.rpartition(b"\n")[2])
            ):
                continue
        done = at
        yield at, token.end(), replacement


def _replaced(old: bytes, new: bytes, renames: Renames) -> Iterator[tuple[re.Match[bytes], bytes]]:
    """Yield each renamed name in the old text, with each name that may have replaced it."""
    pairs = [*renames.words, *renames.keywords, *((was[-1], now[-1]) for was, now in renames.moves if was and now)]
    old_names, new_names = ({encode(pair[side]) for pair in pairs} for side in (0, 1))
    old_lines, new_lines = old.splitlines(keepends=True), new.splitlines(keepends=True)
    for action, i1, i2, j1, j2 in difflib.SequenceMatcher(None, old_lines, new_lines).get_opcodes():
        start = sum(map(len, old_lines[:i1]))
        tokens = (
            list(TOKEN.finditer(old, start, start + sum(map(len, old_lines[i1:i2])))) if action == "replace" else []
        )
        new_tokens = TOKEN.findall(b"".join(new_lines[j1:j2])) if tokens else []
        names = dict.fromkeys(each for each in new_tokens if new_names.intersection(SEGMENT.findall(each)))
        if not names:
            continue
        matcher = difflib.SequenceMatcher(None, [token[0] for token in tokens], new_tokens, autojunk=len(tokens) > 1500)
        for action, a1, a2, b1, b2 in matcher.get_opcodes():
            for token in tokens[a1:a2] if action != "equal" else ():
                if old_names.intersection(SEGMENT.findall(token[0])):
                    # Added tests can throw the alignment off, so the rest of the hunk is tried too.
                    candidates = dict.fromkeys([*new_tokens[b1:b2], *([] if token[0] in names else names)])
                    yield from ((token, each) for each in candidates if each in names and each != token[0])


def _reimports(path: str, old: bytes, new: bytes, renames: Renames) -> Iterator[Edit]:
    before, after = parse(path, old), parse(path, new)
    if not before or not after:
        return
    statements = imports(path, before)
    offered = {binding.key: binding for each in imports(path, after).values() for binding in each}
    had = {binding.key for each in statements.values() for binding in each}
    fresh = [binding for key, binding in offered.items() if key not in had]
    body = decode(splice(old, [(*node.byte_range, b"") for node in statements]))
    used = set(re.findall(r"[\w$]+", body))

    def follower(binding: Binding) -> Binding:
        if binding.key in offered:
            return binding
        followers = [each for each in fresh if each.ref != binding.ref and renames.follows(binding.ref, each.ref)]
        return next(iter(sorted(followers, key=lambda each: each.local not in used)), binding)

    result = {node: [follower(binding) for binding in bindings] for node, bindings in statements.items()}
    bound = {binding.local for bindings in result.values() for binding in bindings}
    needed = [
        each
        for each in fresh
        if each.local not in bound - {"*"}
        and renames.leads_to(each.ref[: -1 if each.local == "*" else None])
        and (each.local == "*" or re.search(rf"(?<![\w.]){re.escape(each.local)}\b", body))
        and not any(each in bindings for bindings in result.values())
    ]
    # A Rust file's tests have their imports last, inside their own module.
    host = list(result)[-1 if language(path) == "rust" else 0] if result else None
    for node, bindings in result.items():
        if node == host:
            bindings += needed
        if bindings != statements[node]:
            # Drop an import that the new test lacks and the old test no longer uses, since its target may be gone.
            kept = [each.statement for each in bindings if each.key in offered or each.local.partition(".")[0] in used]
            yield *node.byte_range, encode(("; " if language(path) in ("python", "go") else " ").join(kept))
