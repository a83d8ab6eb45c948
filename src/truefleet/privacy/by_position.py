"""Find secrets by their position: in a URL, a cookie, or the arguments of a command or a call."""

from collections.abc import Callable, Iterator
from functools import partial

from truefleet.privacy.pattern_search import Literals, Scan, Span, pattern, places
from truefleet.privacy.value_filters import is_password, is_stand_in, is_strong_password, is_token

_ARGUMENT = r"""["']?+((?<=')[^'\n]{1,200}+|(?<=")[^"\n]{1,200}+|[^\s"'`\x1b]{1,200}+)"""
_USER = r"""["']?+[^\s:"']{0,80}+:([^\s"'`]{1,200}+)"""
# Each row: a flag, programs of which one must appear earlier on the line, and the pattern that starts at the flag.
_COMMANDS = (
    (" -p", ("mysql", "mariadb"), rf" -p{_ARGUMENT}"),
    (" -p", ("sshpass", " login", "mongo", "sqlcmd", "7z ", "zip ", "mosquitto", "ipmitool"), rf" -[pP] ?{_ARGUMENT}"),
    (" -u", ("curl", "http", "  "), rf" -u ?{_USER}"),
    (" --user", ("",), rf" --user[ =]{_USER}"),
    (" --auth", ("",), rf" --auth[ =]{_USER}"),
    (" -a", ("redis-cli",), rf" -a {_ARGUMENT}"),
    (" -w", ("ldap", "-password "), rf" -w {_ARGUMENT}"),
    (" -u", ("lftp",), r""" -u ["']?+[^\s,"']{1,80}+,([^\s"'`]{1,200}+)"""),
    (" -t", ("codecov",), rf" -t {_ARGUMENT}"),
    (" -u", ("smb", "rpcclient"), r""" -U ?["']?+[^\s%"']{1,80}+%([^\s"'`]{1,200}+)"""),
)
_FLAGS = tuple(flag for flag, _, _ in _COMMANDS)
_ACCOUNT = r"""[^\s|&;-][^\s|&;]{0,80}+ """
# Passwords that only their position identifies. Each key is a word, and its value the pattern that starts there.
_POSITIONS = {
    "identified ": rf"""(?i)identified (?:with \w{{1,40}}+ )?by (?=["']){_ARGUMENT}""",
    "-securestring ": rf"""(?i)-securestring (?>(?:-(?:string|asplaintext|force) ){{0,3}})(?=["']){_ARGUMENT}""",
    "net user ": rf"(?i)net user {_ACCOUNT}(?!/){_ARGUMENT}",
    "htpasswd -": rf"htpasswd -(?=\w{{0,5}}b)\w++ (?:{_ACCOUNT}){{1,2}}(?![|>&]){_ARGUMENT}",
    "rabbitmqctl ": rf"\w++ (?:add_user|change_password) {_ACCOUNT}{_ARGUMENT}",
    " /p:": rf" /p:{_ARGUMENT}",
    "wifi:": r"WIFI:.{0,100}?;P:([^;\n]{1,200}+)",
    'assword:"': r"""assword:"\s{1,40}+(?:\{ ?)?send (?:-- )?"([^"\\\n]{1,200}+)""",  # a script for `expect`
    "::add-mask::": rf"::add-mask::{_ARGUMENT}",
    "snmp-server community ": rf"snmp-server community {_ARGUMENT}",
    **dict.fromkeys((":543", ":6432:"), r":\d++:[\w*-]++:[\w.@*-]++:(\S{1,200}+)"),  # `.pgpass`
}
# A password hash counts as a secret, since it can be cracked offline.
_HASH = (
    r"\$(?:(?:2[aby]|[56y]|apr1|argon2\w++|pbkdf2[\w-]*+)\$|(?<=pbkdf2_sha256\$))"
    r"(?>(?:[\w=,]{1,24}+\$(?=[^\s$]{22}|[^\s$]++\$)){0,2})([\w./+$=]{22,200}+)"
)
_READS_A_PASSWORD = (" --password-stdin", "chpasswd", "passwd --stdin", "| sudo -s")
# A call or a tuple with a user and a password.
_LOGIN = r"""\w{4,14}+(?>(?: ?= ?)?)\(["'][^"'\n]{1,80}+["'],[ ]?+["']([^"'\n]{1,200}+)"""
# A call with a host, a user and a password. A value in snake case is more likely the name of a handler.
_CONNECTION = (
    r"""\w{3,20}+\((?![^,\n]{0,200}+,\W{0,3}+(?:\d|port\b))(?:\s{0,40}+(?:\\?["'][^"'\n]{0,200}+["']|[\w.$]{1,40}+),){2}\s{0,40}+\\?["']"""
    r"""(?![a-z]++(?>(?:_[a-z]++\d?)+)\\?["'])([^"'\\\n]{1,200}+)"""
)
# A password may hold an unescaped `@`, `/` or `#`. Text that starts like a port and a path is not a password.
_URL_PASSWORD = r"""://[^\s:/"'<>]{0,100}+:(?!\d{1,5}[/?#])([^\s"'`@]{1,200}+(?>(?:@[^\s"'`@/,]{1,50}+(?=@))?))@"""


def in_contexts(scan: Scan) -> list[Span]:
    found: list[Span] = []
    for literal in _TRIGGERS.found_in(scan.lower):
        for at in places(scan.lower, literal):
            found += _RULES[literal](scan, at)
    if "$" in scan.text:
        found += [match.span(1) for match in pattern(_HASH).finditer(scan.text) if not is_stand_in(match[1])]
    if "cookie" in scan.lower:
        found += _cookies(scan)
    return found


def _password(scan: Scan, at: int, source: str) -> list[Span]:
    match = pattern(source).match(scan.text, at)
    return [match.span(1)] if match and is_password(match[1], is_literal=True) else []


def _url(scan: Scan, sign: int) -> list[Span]:
    before = scan.before(sign, 300)
    if scan.text.startswith("@tcp(", sign):  # Go's MySQL driver has no scheme
        return _password(scan, sign - len(before.rpartition(":")[2]), r"(?<=:)(\S{1,300}?)@tcp\(")
    if any(map(before.__contains__, ("jdbc:oracle:", "sqlplus ", "sqlldr ", "expdp ", "impdp "))):
        return _password(scan, sign - len(before.rpartition("/")[2]), r"""(?<=\w/)"?+([^\s"]{1,200})"?+@""")
    scheme, slashes, rest = before.rpartition("://")
    if not scheme[-1:].isalnum():
        return []
    at = sign - len(slashes + rest)
    user = pattern(r"://([\w-]{20,200}+)(?::[\w-]{0,20}+)?@").match(scan.text, at)
    return [user.span(1)] if user and is_token(user[1]) else _password(scan, at, _URL_PASSWORD)


def _flag(scan: Scan, at: int) -> list[Span]:
    if not scan.lower.startswith(_FLAGS, at):
        return []
    return [
        span
        for flag, programs, source in _COMMANDS
        if scan.lower.startswith(flag, at) and any(map(scan.before(at, 200).__contains__, programs))
        for span in _password(scan, at, source)
    ]


def _piped(scan: Scan, at: int) -> list[Span]:
    echo = pattern(r"(?:echo|printf) (?:-n )?").search(scan.text, at - len(scan.before(at, 300)), at)
    return _password(scan, echo.end(), _USER if scan.lower.startswith("chpasswd", at) else _ARGUMENT) if echo else []


def _call(scan: Scan, at: int) -> list[Span]:
    return _password(scan, at, _LOGIN) + _connection(scan, at) if "(" in scan.after(at, 18) else []


def _connection(scan: Scan, at: int) -> list[Span]:
    return [span for span in _password(scan, at, _CONNECTION) if is_strong_password(scan.text[slice(*span)])]


def _code_parameter(scan: Scan, at: int) -> list[Span]:
    """Find an OAuth code, or the key of a cloud function."""
    code = pattern(r"(?<=[?&])code=([\w%./+~=-]{20,2000}+)").match(scan.text, at)
    return [code.span(1)] if code and is_token(code[1]) else []


def _pair_in_prose(scan: Scan, at: int) -> list[Span]:
    """Find a password in prose such as "log in as USER / PASSWORD"."""
    is_login = any(map(scan.before(at, 50).__contains__, ("log in", "login", "sign in", "cred", "password")))
    return _password(scan, at, r" / ((?=[^\s\d]{0,40}+\d)[^\s,`()]{1,200}(?<!\.))") if is_login else []


_RULES: dict[str, Callable[[Scan, int], list[Span]]] = {
    "@": _url,
    " -": _flag,
    "login(": _call,
    "auth": _call,
    "credential": _call,
    " / ": _pair_in_prose,
    **dict.fromkeys(("connect", "pdo(", "mysqli(", "ftp(", "bind(", "sequelize(", "user("), _connection),
    **dict.fromkeys(_READS_A_PASSWORD, _piped),
    "code=": _code_parameter,
    **{word: partial(_password, source=source) for word, source in _POSITIONS.items()},
}
_TRIGGERS = Literals(_RULES)


def _cookies(scan: Scan) -> Iterator[Span]:
    for header in pattern(r"""cookies?+["']?+\]?+ ?+[:=, ] ?+["']?+([^\n"']*+)""").finditer(scan.lower):
        pairs = pattern(r"=([^\s;,]++)").finditer(scan.text, *header.span(1))
        yield from (pair.span(1) for pair in pairs if is_token(pair[1]))
