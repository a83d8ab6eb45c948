"""Find secrets by the name beside them, in any syntax: `NAME=v`, `"name": "v"`, `<name>v<`, `--name v`."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Literal

from truefleet.privacy.pattern_search import Literals, Scan, Span, pattern, places
from truefleet.privacy.secret_false_positives import is_public
from truefleet.privacy.table_columns import cells
from truefleet.privacy.value_filters import is_password, is_strong_password, is_token, is_typed_key

SecretKind = Literal["password", "token"]

_COLUMNS = ("pass", "pw", "secret", "token", "key")
_STEMS = Literals((*_COLUMNS, "auth", "cred", "bearer", "sig", "sess", "salt", "psk", "_pat", "login=", "appid="))
_PASSWORD_ENDS = ("password", "passwd", "passphrase", "passcode", "secret", "pwd", "passwort", "bindpw", "rootpw")
_PASSWORD_WORDS = {"pass", "pw", "psk", "requirepass", "masterauth", "storepass", "keypass", "sshpass", "dbpass"}
_TOKEN_ENDS = ("token", "key", "auth", "authorization", "credential", "credentials", "sessionid", "sessid")
_TOKEN_WORDS = {
    *("cred", "creds", "bearer", "sig", "signature", "session", "salt", "pat", "keys", "tokens", "secrets", "login"),
    "appid",
}
# Names such as `cache_key` and `next_page_token` are not secrets.
_HARMLESS = {
    *("public", "pub", "publishable", "cache", "primary", "foreign", "idempotency", "partition", "sort", "row", "page"),
    *("next", "continuation", "object", "s3", "host", "site", "gpg", "dedup", "routing", "cursor", "pagination"),
    *("socket", "websocket"),
}
# `password_file` and `token_url` are about a secret, and do not hold one.
_ABOUT = {
    *("file", "path", "dir", "url", "uri", "name", "id", "ids", "type", "length", "size", "field", "label", "hash"),
    *("digest", "sha", "sha1", "sha256", "md5", "fingerprint", "checksum", "arn", "ref", "version", "chars", "regex"),
}
_QUALIFIERS = {"prod", "production", "staging", "dev", "live", "old", "new", "value", "plain", "b64", "base64", "admin"}

_JUDGED = 200  # only this many characters of a value are examined
_QUOTE = r"""(?:\\{0,3}+["'`])"""
_TYPE = r"(?:[ ]?+:[ ]?+[\w&'.\[\]<>|? ]{1,30}+|[ ](?:string|\[\]byte)[ ]|\[\d*+\][ ]*+)"
_SIGN = r"(?:=>|:=|\?=|<-|={1,3}+|:(?!:))"
# The text between a name and its value.
_LINK = rf"""(?x)
    (?>{_QUOTE}?)
    (?>(?:</\w{{1,20}}+>|,|[ ]\{{ (?>(?:\s{{1,40}}+(?:type|description|sensitive)[ ].{{0,200}}+){{0,3}}) )?)
    (?>(?: \s{{1,40}}+ "?[Tt]ype"?+ [:=][ ]?+ "?\w{{1,20}}+"?+ ,?+ )?)
    \s{{1,40}}+ (?>(?:{_QUOTE}|<)?) (?:(?:[A-Z][a-z]{{1,12}})?Value|value|default|string) (?>{_QUOTE}?) [ ]?+[=:>][ ]*+
  | (?P<argument> {_QUOTE} ,\s{{0,40}}+ (?={_QUOTE}) )
  | [\\"'\]]{{1,4}}+ \)\.(?:type|fill|send_?[kK]eys|set_?[vV]alue)\( (?={_QUOTE})
  | (?P<fallback> (?>{_QUOTE}?) [\])]?+ [ ](?:\|\||\?[?:]|or|with)[ ] (?={_QUOTE}) )
  | (?>(?:{_QUOTE}|\*\*)?) \]?+ (?: {_TYPE}= | [ \t]{{0,40}}+{_SIGN} ) (?>(?:\*\*(?=[ ]))?) [ \t]{{0,40}}+
    (?>(?: [|>][-+]?+\r?\n[ ]{{1,40}}+ | [(\[]?+\s{{0,40}}+(?={_QUOTE}) )?)
  | \( (?={_QUOTE})
  | (?P<item> \r?\n[ ]{{0,40}}+-[ ] )
  | (?P<element> (?>{_QUOTE}?) > (?>(?:<!\[CDATA\[)?) )
  | (?P<loose> `?+ (?:[ ](?:for|of|on|to)(?:[ ][\w.@'-]{{1,30}}+){{1,4}}?)?
      (?: [ ](?:is|was|to|as)(?:[ ](?:now|still|set[ ]to))?:?+ | : | [ ]++\| )[ ]++ | [ \t]{{1,40}}+ )
"""
_SCHEME = r"(?:(?i:bearer|basic|token|bot|apikey|api-key|ssws|key|splunk|negotiate|ntlm)[ ])"
_NEXT_SETTING = r"[ ]?+[\w-]{1,30}+(?>(?:[ ]\w{1,20}+)?)="
_VALUE = rf"""(?x)
    (?>(?:[bruN@]|\w{{1,20}}+\()?) (?P<quote>{_QUOTE}) (?>{_SCHEME}?)
    (?P<quoted>(?>(?:(?!(?P=quote))(?:\\.|.)){{1,{_JUDGED}}}))
  | (?>{_SCHEME}?)
    (?P<bare>(?>(?: [^\s"'`<&;,\\\0\x1b] | [&;,](?!{_NEXT_SETTING}) | <(?!/) | \\(?![nr"'\s]) ){{1,{_JUDGED}}}))
"""


@lru_cache(maxsize=4096)
def _kind_of(name: str) -> SecretKind | None:
    """Return the kind of secret that a variable of this name would hold, if any."""
    words = [word.lower() for word in pattern(r"[A-Z]?[a-z]++\d*+|[A-Z]+\d*+(?![a-z])").findall(name)]
    if not words or words[-1] in _ABOUT:
        return None
    for at, word in reversed(list(enumerate(word.rstrip("0123456789") for word in words))):
        if word in _PASSWORD_WORDS or word.endswith(_PASSWORD_ENDS):
            return "password" if _QUALIFIERS.issuperset(words[at + 1 :]) or words[at + 1 :] == ["key"] else "token"
        if word in _TOKEN_WORDS or word.endswith(_TOKEN_ENDS):
            if at and words[at - 1] in _HARMLESS:
                return None
            if not at or words[at - 1] != "secret":
                return "token"
    return None


def named(scan: Scan) -> Iterator[Span]:
    done = 0
    for at in sorted(places(scan.lower, *_STEMS.found_in(scan.lower))):
        if at < done:
            continue
        start, done = scan.word(at)
        name = scan.text[start:done]
        if (kind := _kind_of(name)) and (span := _value(scan, start, done, kind)):
            yield span
            done = span[1]
            # a Terraform plan shows "old" -> "new"
            if successor := pattern(r'" [-=]> "([^"\n]{6,200}+)"').match(scan.text, done):
                yield successor.span(1)


def in_columns(scan: Scan) -> Iterator[Span]:
    for name, (start, end), is_data in cells(scan, _COLUMNS):
        value, kind = scan.text[start:end], _kind_of(name)
        if is_password(value, is_literal=is_data) if kind == "password" else kind and name != "key" and is_token(value):
            yield start, end


def _value(scan: Scan, start: int, end: int, kind: SecretKind) -> Span | None:
    text = scan.text
    # Most mentions are followed by nothing like a value, and need no pattern compiled.
    if text[end : end + 1] in ".),;" or not (link := pattern(_LINK).match(text, end)):
        return None
    if not (match := pattern(_VALUE).match(text, link.end())):
        return None
    group = "quoted" if match["quote"] else "bare"
    value = match["quoted"] or _trimmed(match["bare"])
    if (
        kind == "password"
        and not (match["quote"] or link["loose"])
        and (phrase := _bare_phrase(scan, start, match.start(group)))
    ):
        return phrase
    if len(value) < (6 if kind == "password" else 12):
        return None
    if link["element"] and not text.startswith("</", match.end()) and len(value) < _JUDGED:
        return None
    name = text[start:end]
    if (link["item"] and not name.startswith("--")) or _is_something_else(name, value, scan.before(start, 24)):
        return None
    if link[0] == "=" and text[start - 1 : start] == ";" and pattern(r"\{.*\}").fullmatch(value):  # ODBC's quotes
        return (link.end() + 1, link.end() + len(value) - 1) if is_password(value[1:-1], is_literal=False) else None
    is_verb = (name.lower() in ("pass", "secret") and link[0].isspace()) or (name == "PASS" and ":" in link[0])
    if name == "pass" and link[0] == "(" and pattern(r"\bt\.$").search(scan.before(start, 3)):
        is_verb = True  # an assertion of tape or AVA, with its message
    is_listed = (
        link["argument"] and name[0] != "-" and not pattern(r"""\( ?\\?["'][\w#.]*+$""").search(scan.before(start, 40))
    )
    if kind == "token" or is_verb or is_listed:
        is_secret = is_token(value, 12 if len(name) > 5 else 16) or (bool(match["quote"]) and is_typed_key(value))
    elif link["fallback"]:
        is_secret = is_strong_password(value)
    elif match["quote"]:
        is_secret = is_password(value, is_literal=not link["loose"])
    else:
        # Shells, properties files and YAML need no quotes, so even a plain word is a value there.
        is_setting = link[0] == "=" and (name.isupper() or "-" in name or scan.before(start, 40).count(".") > 1)
        is_entry = link[0] == ": " and not scan.before(start, 40).strip() and not scan.after(match.end(), 2).strip()
        is_plain = value == match["bare"] and not pattern(r"[.(\[<]").search(value)
        is_word = len(value) >= 8 and value.isalpha() and value.islower()
        is_literal = bool(link["element"]) or (is_plain and (is_setting or (is_entry and is_word)))
        is_secret = is_password(value, is_literal=is_literal)
    if not is_secret or is_public(scan, match.start(group)):
        return None
    rest = pattern(r"""[^\s"'`<&;,\\]*+""").match(text, match.end()) if len(match[group]) >= _JUDGED else None
    return match.start(group), rest.end() if rest else match.start(group) + len(value)


def _bare_phrase(scan: Scan, name: int, start: int) -> Span | None:
    """Return the span of the rest of the line, if a config file gives an unquoted password with spaces there."""
    phrase = pattern(r"(?m)[\w!@$%^&*'-]++(?: [\w!@$%^&*'-]++){2,9}(?=\r?$|</)").match(scan.text, start)
    is_entry = not pattern(r"[^\w.< -]|\w ").search(scan.before(name, 60))
    is_code = phrase and pattern(r"\b(?:if|or|and|await|new|as|not)\b|\w_\w").search(phrase[0])
    return phrase.span() if phrase and is_entry and not is_code and is_password(phrase[0], is_literal=True) else None


def _is_something_else(name: str, value: str, before: str) -> bool:
    """Return whether the value is the working folder, a shell's unset-variable error, or a cache key."""
    return (
        (name.endswith("PWD") and value.startswith("/"))
        or (before.endswith("${") and value.startswith("?"))
        or (name == "key" and "cache " in before)
    )


def _trimmed(value: str) -> str:
    """Strip the surrounding punctuation from a value."""
    value = value.removesuffix("]]>").rstrip(",;.:")
    while value[-1:] in (")", "]", "}") and not value.endswith("]]") and "([{"[")]}".index(value[-1])] not in value:
        value = value[:-1].rstrip(",;")
    return value
