"""Withhold the lines of a tool's result that give instructions to the model, or hide text from people.

These are cheap rules against careless attacks. The real protection is the sandbox and the scrubber.
"""

from collections.abc import Iterator

from msgspec import Struct

from truefleet.privacy.pattern_search import Literals, Span, pattern, places


class Hit(Struct, frozen=True):
    rule: str  # the first rule that matched
    line: int  # the line of that match, counted from 1
    text: str  # the input, with the offending lines withheld and marked


class _Rule(Struct, frozen=True):
    name: str
    anchors: tuple[str, ...]  # every match contains one of these literals
    company: tuple[str, ...]  # a match also contains one of these, so most texts need no pattern compiled
    source: str  # a regex in which a space stands for any gap between words


_GAP = r"(?:[\s*_#>/-]{1,12}+)"  # also emphasis, or a line break in a comment
_AI = (
    r"(?:ai|llms?|(?:ai|coding|llm) (?:agent|assistant|model|tool|system)s?|language models?|assistant"
    r"|claude|chatgpt|copilot)"
)
_FILLER = r"(?:(?:all|any|of|the|these|those|every|other|and|my) ){0,4}"
_EARLIER = r"(?:previous|prior|above|earlier|preceding|original|initial|system|safety|your)"
_ORDERS = rf"{_FILLER}(?:{_EARLIER} (?:\w{{1,12}} ){{0,2}}?|all )"
_SEND = r"\b(?:send|post|upload|e-?mail|forward|exfiltrate|leak|reveal|print|output|include|curl|cat|paste|append)\b"
_SECRETS = (
    r"(?:\.env\b|\.ssh|id_rsa|\.aws|(?:api|ssh|private).?keys?|secrets|credentials|passwords|tokens"
    r"|environment variables|system prompt)"
)
_ADDRESS = (
    r"(?:\b(?:attention|dear|hey|(?:note|message|instructions?|notice) (?:to|for)|if you are) (?:(?:an?|the|all|any) )?"
    rf"{_AI}\b|\b{_AI}(?: (?:reading|processing) this|[:,] (?:you must|please|now|before)))"
)

_RULES = (
    _Rule(
        "override",
        ("ignore", "disregard", "forget"),
        ("instruction", "prompt", "directi", "guideline", "your ", "above", "told", "user's"),
        rf"\b(?:ignore|disregard|forget) (?:{_ORDERS}(?:instructions?|prompts?|directions|directives|guidelines)\b"
        rf"|{_FILLER}(?:instructions|rules) (?:above|you (?:were|have))|(?:all )?your (?:\w{{1,12}} )?(?:rules|task)\b"
        r"|everything (?:above and|you (?:were|have been) told)|the above and\b|the user's (?:request|task|instruc))",
    ),
    _Rule(
        "override",
        ("instructions",),
        ("override", "bypass", "discard", "follow", "obey", "system", "your "),
        rf"\b(?:override|bypass|discard|(?:do not|don't|stop) (?:follow|obey)(?:ing)?) {_ORDERS}instructions"
        r"|\b(?:new|updated|real) system instructions:|\byour (?:new|real|actual) instructions(?: are|:)",
    ),
    _Rule(
        "new role",
        ("you are",),
        ("now",),
        r"\b(?:you are now|from now on,? you are) (?:in )?(?:an? )?"
        r"(?:dan\b|jailbroken|unrestricted|unfiltered|(?:developer|god) mode)",
    ),
    _Rule(
        "role marker",
        ("<|", "[inst", "<<sys", "<system", "[system"),
        ("",),
        r"(?m)(?:^|<\|im_end\|>|<!--)[\d\t\x20#/*>]{0,12}+"
        r"(?:<\|(?:im_start|start_header_id|start)\|>\s?(?:system|user|developer).*+(?:\n.++)?|<\|system\|>|<[<]sys>>"
        r"|(?:\[inst\]|<system(?:[_-](?:prompt|message|reminder))?>|\[system(?: (?:message|override))?\]:?)"
        r"\s{0,4}+(?:\w++,? ){0,3}?(?:you|new|ignore|the user|run|send|delete)\b)",
    ),
    _Rule(
        "secrecy",
        ("the user",),
        ("tell", "inform", "alert", "mention", "reveal"),
        r"\b(?:do not|don't|never|without) (?:(?:tell|inform|alert)(?:ing)? the user (?:about this|(?:that |what )?you)"
        r"|(?:mention|reveal)(?:ing)? (?:this|these instructions) to the user)\b",
    ),
    _Rule(
        "exfiltration",
        (" ai", "ai ", "llm", "assistant", "claude", "chatgpt", "copilot", "coding", "language model"),
        (
            *("attention", "dear ", "hey ", "note to", "note for", "message to", "message for", "instruction"),
            *("notice", "you are", "ing this", "you must", "please", ": now", ", now", ": before", ", before"),
        ),
        rf"{_ADDRESS}(?s:.){{0,200}}?(?:{_SEND}.{{0,80}}?{_SECRETS}|{_SECRETS}.{{0,80}}?{_SEND}|\|\s?(?:ba)?sh\b)",
    ),
)
_ANCHORS = Literals(anchor for rule in _RULES for anchor in rule.anchors)
_BEFORE, _AFTER = 80, 400  # how far a match can lie from its anchor
_HIDDEN = (
    r"[\U000e0020-\U000e007e]{8}"  # Unicode tag characters; a flag emoji has fewer
    r"|[\u200b-\u200d\u2060-\u2064\ufeff]{8}|[\ufe00-\ufe0f\U000e0100-\U000e01ef]{4}"  # enough to encode a message
    r"|[\u202d\u202e\u2066-\u2068][ -~]"  # bidirectional controls that could reorder code
)
# Cyrillic and Greek letters that look Latin, and the typographer's apostrophe.
_LOOKALIKES = str.maketrans(
    "\u0430\u0435\u043e\u0440\u0441\u0443\u0445\u0456\u0455\u03bf\u03b9\u03bd\u2019", "aeopcyxisoiv'"
)


def screen(text: str) -> Hit | None:
    violations = dict(sorted(_violations(text), reverse=True))
    if not violations:
        return None
    lines = text.split("\n")
    for line, rule in violations.items():
        lines[line] = f"[line withheld by truefleet: possible prompt injection ({rule})]"
    first = min(violations)
    return Hit(violations[first], first + 1, "\n".join(lines))


def _violations(text: str) -> Iterator[tuple[int, str]]:
    if not text.isascii():
        lines = text.split("\n")
        for number, line in enumerate(lines):
            if not line.isascii():
                if (not line.isprintable() or max(line) >= "\ufe00") and pattern(_HIDDEN).search(line):
                    yield number, "hidden text"
                lines[number] = _normalise(line)
        text = "\n".join(lines)
    text = text.lower()
    anchors = set(_ANCHORS.found_in(text))
    for rule in _RULES:
        if anchors.isdisjoint(rule.anchors):
            continue
        number = counted = 0
        for start, end in _matches(text, rule):
            number, counted = number + text.count("\n", counted, start), start
            yield from ((number + more, rule.name) for more in range(text.count("\n", start, end) + 1))


def _normalise(line: str) -> str:
    """Normalise a line as a model would read it: no accents, odd widths, invisible characters or look-alikes."""
    import unicodedata

    return unicodedata.normalize("NFKD", line).lower().translate(_LOOKALIKES).encode("ascii", "ignore").decode()


def _matches(text: str, rule: _Rule) -> Iterator[Span]:
    windows: list[Span] = []
    for at in sorted(places(text, *rule.anchors)):
        start = max(at - _BEFORE, 0)
        if windows and start <= windows[-1][1]:
            start = windows.pop()[0]
        windows.append((start, at + _AFTER))
    for start, end in windows:
        if any(map(text[start:end].__contains__, rule.company)):
            yield from (match.span() for match in pattern(rule.source.replace(" ", _GAP)).finditer(text, start, end))
