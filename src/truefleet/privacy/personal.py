"""Find personal data with a fixed form: e-mail addresses, and numbers with a valid checksum or a label."""

from collections.abc import Callable, Iterator
from itertools import islice

from truefleet.privacy.pattern_search import CLASSES, Found, Scan, pattern, places
from truefleet.privacy.table_columns import cells

_NOT_AN_ADDRESS = (
    r"(?:git|no-?reply|user(?:name)?|you|name|email|foo|test)@"
    r"|.*[@.](?:example\.\w+|example|test|invalid|localhost|local|(?:your)?domain\.\w+|openssh\.com|libssh\.org)$"
    r"|.*\.(?:png|jpe?g|gif|svg|webp|js|mjs|ts|css|json|py|rb|go|rs|md|txt|html|ya?ml|service|socket|patch|tgz|gz|zip)$"
)
_NUMBER = (
    r"[\d+(](?<![\w+].)(?<!\d[.-].)"
    r"(?=(?:[ ./()+-]{0,2}+\d){6})(?!\d{3}-\d\d-\d\d[T ]\d\d:)"  # seven digits, and no timestamp
    r"[\d()+]*+(?>(?:[ ./-]{1,2}+[\d(][\d()]*+){0,8})"
)
_CARD = r"(?:4|5[1-5]|2[2-7]|35|6[0245])"
_NORTH_AMERICAN = r"(?:1[ .-])?(?:\([2-9]\d\d\) ?\d{3}[ .-]|[2-9]\d\d([.-])\d{3}\1)\d{4}(?![.-]?\d)"
_PHONE_LABEL = (
    r"(?:(?:phone|mobile|(?<![a-z])(?:tel|fax|whatsapp|telefon|handy|msisdn))(?:.?(?:number|no|nr))?(?: is)?"
    r"(?:;[\w=,;]{1,24})?\W{1,6}"  # a vCard's parameters come between
    r"|\b(?:call|reach|ring|text|cell)(?: (?:me|us|him|her|them|at|on)){0,2}:? )$"
)
_ID_LABEL = (
    r"(?<![a-z])(?:ssn|social.(?:security|insurance)|passport|national.?(?:id|insurance)|tax.?id|aadhaar|nhs|bsn|pesel"
    r"|driv\w{2,4}.{0,3}licen[cs]e|personnummer|steuer.?id|cpf|sin|dob|birth.?(?:date)?)(?:.?(?:number|no|id))?"
    r"""(?>(?: is| value|[\s"':=#.>]){1,6})$"""
)
_BIRTHDAY = (
    r"(?<![a-z])(?:birth.?(?:date|day)?|dob|born)(?: is| on)?\W{1,6}+"
    r"((?:\d\d?\w{0,2}[ .-]{1,2}[a-z]{3,9}|[a-z]{3,9}\.? \d\d?\w{0,2}),?[ -](?:19|20)\d\d)"
)
_COLUMNS = ("phone", "mobile", "tel", "fax", "ssn", "social", "passport", "national", "tax", "licen", "dob", "birth")
# How the codes start, with `A` for a capital and `0` for a digit.
_CODES = ("AA00", "AA 00", "A00000", "0000000A", "0000000-A", "0" * 17)


def personal(scan: Scan) -> list[Found]:
    return [*_emails(scan), *_numbers(scan), *_codes(scan), *_birthdays(scan), *_in_columns(scan)]


def _emails(scan: Scan) -> Iterator[Found]:
    for at in places(scan.lower, "@", "%40"):
        before = scan.before(at, 200)
        domain = pattern(r"(?:@|%40)((?:[a-z\d-]{1,63}+\.){1,6}[a-z]{2,12}+)(?![\w(-]|:[\w~/])").match(scan.lower, at)
        # Read backwards from the `@`. Use the original text, since non-ASCII letters are `?` in the lower-case one.
        local = domain and pattern(r"(?>(?:[\w.+-]|[^\x00-\xbf\u2000-\uffff]|'(?=[oO]\b)){1,64})").match(
            scan.text[at - len(before) : at][::-1]
        )
        if not domain or not local or pattern(r"://[^\s/\"',]*+$|\b(?:ssh|scp|rsync) ").search(before):
            continue
        name = local[0][::-1].lstrip(".+-")
        if before[: -len(name)].endswith("$"):
            continue
        name = name[1:] if before[: -len(name)].endswith("\\") else name
        if name and not pattern(_NOT_AN_ADDRESS).match(f"{name.lower()}@{domain[1]}"):
            yield (at - len(name), domain.end()), "EMAIL"


def _numbers(scan: Scan) -> Iterator[Found]:
    for match in pattern(_NUMBER).finditer(scan.text):
        start, end = match.span()
        # The number may follow others in the same run, as in a row of a table.
        done = start
        for at in (start, *(start + space + 1 for space in places(match[0], " "))):
            if at >= done and end - at >= 7 and (found := _number(scan, at, min(end, at + 40))):
                yield found
                done = found[0][1]


def _number(scan: Scan, start: int, end: int) -> Found | None:
    for kind, source, is_valid in _NUMBERS:
        match = pattern(source).match(scan.text, start, end)
        if match and not pattern(r"\w|[.-]\d").match(scan.text, match.end()) and is_valid(_digits(match[0])):
            is_plain = kind == "CARD" and match[0].isdigit()
            if not (
                is_plain
                and pattern(r"(?:\bid|_id|_ns|time|stamp|seed|size|bytes|order)\W{0,4}$").search(scan.before(start, 16))
            ):
                return match.span(), kind
    number = scan.text[start:end]
    if number[0] in "+(" and (length := _international(number)):
        return (start, start + length), "PHONE"
    if pattern(_ID_LABEL).search(scan.before(start, 40)):
        return (start, end), "ID"
    is_date = pattern(r"\d{4}-\d\d-\d\d|\d+\.\d+$|\d{1,3}(?:\.\d{1,3}){3}$").match(number)
    if not is_date and 7 <= len(_digits(number)) <= 15 and pattern(_PHONE_LABEL).search(scan.before(start, 32)):
        return (start, start + len(number.rstrip("()"))), "PHONE"
    return None


def _international(number: str) -> int:
    """Return the length of the phone number that `number` starts with, or 0."""
    if "+" not in number[:2] or pattern(r"\+\d+\.\d+$").match(number):
        return 0
    import phonenumbers

    for group in reversed(list(pattern(r"\d++").finditer(number))):
        if 8 <= len(_digits(head := number[: group.end()])) <= 16:
            try:
                parsed = phonenumbers.parse(head)
            except phonenumbers.NumberParseException:
                return 0
            # A number that is formatted as a phone number counts even if its range is not in use.
            is_formatted = not head[1:].isdigit() or len(head) > 11
            reason = phonenumbers.is_possible_number_with_reason(parsed)
            if reason == phonenumbers.ValidationResult.IS_POSSIBLE and (
                is_formatted or phonenumbers.is_valid_number(parsed)
            ):
                return len(head)
    return 0


def _codes(scan: Scan) -> Iterator[Found]:
    text = scan.text
    for at in {scan.word(at)[0] for at in places(scan.ascii.translate(CLASSES).decode(), *_CODES)}:
        if iban := pattern(r"[A-Z]{2}\d\d(?:[ -]?[A-Z\d]{4}){2,7}(?:[ -]?[A-Z\d]{1,3})?\b").match(text, at):
            ends = [group.end() for group in pattern(r"\w++").finditer(text, *iban.span())]
            yield from islice((((at, end), "IBAN") for end in reversed(ends) if _is_iban(text[at:end])), 1)
        if code := pattern(r"[A-Z\d][A-Z\d -]{5,17}(?<=\w)\b").match(text, at):
            for source, is_valid in _NATIONAL:
                if (match := pattern(source).match(text, at)) and is_valid(match[0]):
                    yield match.span(), "ID"
            if pattern(_ID_LABEL).search(scan.before(at, 40)):
                yield code.span(), "ID"


def _birthdays(scan: Scan) -> Iterator[Found]:
    """Find birth dates that spell out the month. Numeric ones are found by `_numbers`."""
    for at in places(scan.lower, "birth", "dob", "born"):
        if date := pattern(_BIRTHDAY).match(scan.lower, at):
            yield date.span(1), "ID"


def _in_columns(scan: Scan) -> Iterator[Found]:
    for name, span, _ in cells(scan, _COLUMNS):
        value = scan.text[slice(*span)]
        if len(value) <= 24 and len(_digits(value)) >= 6:
            for label, kind in ((_PHONE_LABEL, "PHONE"), (_ID_LABEL, "ID")):
                if pattern(label).search(f"{name.lower()}: "):
                    yield span, kind


def _digits(text: str) -> str:
    return "".join(filter(str.isdigit, text))


def _is_luhn(digits: str) -> bool:
    return sum(sum(divmod(int(digit) * (1 + at % 2), 10)) for at, digit in enumerate(reversed(digits))) % 10 == 0


def _is_iban(text: str) -> bool:
    code = text.replace(" ", "").replace("-", "")
    return 15 <= len(code) <= 34 and int("".join(str(int(each, 36)) for each in code[4:] + code[:4])) % 97 == 1


def _is_cpf(digits: str) -> bool:
    return all(
        sum(int(digits[at]) * (size + 1 - at) for at in range(size)) * 10 % 11 % 10 == int(digits[size])
        for size in (9, 10)
    )


def _is_dni(code: str) -> bool:
    number = _digits(code.translate(str.maketrans("XYZ", "012"))[:8])
    return "TRWAGMYFPDXBNJZSQVHLCKE"[int(number) % 23] == code[-1]


def _is_chinese_id(code: str) -> bool:
    return sum((10 if each == "X" else int(each)) * 2 ** (17 - at) for at, each in enumerate(code)) % 11 == 1


_NUMBERS: tuple[tuple[str, str, Callable[[str], bool]], ...] = (
    ("CARD", rf"(?={_CARD})\d{{4}}([ .-]?)\d{{4}}\1\d{{4}}\1\d{{4}}(?:\1\d{{3}})?", _is_luhn),
    ("CARD", rf"(?={_CARD})\d{{4}}([ -])\d{{4}}\1\d{{4}}\1\d{{4}}", _is_luhn),  # the security code may follow
    ("CARD", r"3[04678]\d\d([ -]?)(?:\d{6}\1\d{4,5}|\d{4}\1\d{4}\1\d{2,3})", _is_luhn),  # Amex, Diners
    ("ID", r"(?!000|666|9)\d{3}([ -])(?!00)\d\d\1(?!0000)\d{4}", bool),  # United States
    ("ID", r"\d{3}\.\d{3}\.\d{3}-\d\d", _is_cpf),  # Brazil
    ("ID", r"[12] \d\d \d\d \d\d \d{3} \d{3} \d\d", lambda code: 97 - int(code[:13]) % 97 == int(code[13:])),  # France
    ("ID", r"\d\d[01]\d[0-3]\d-\d{4}", _is_luhn),  # Sweden
    ("PHONE", _NORTH_AMERICAN, bool),
    ("PHONE", r"(?<!\d )(?<!  )[2-9]\d\d [2-9]\d\d \d{4}(?! \d)", bool),  # the same, unless among other numbers
    ("PHONE", r"0[1-9]([ .])\d\d(?:\1\d\d){3}|0[1-9]\d{1,2} \d{3,4} \d{4}|07\d{3} \d{6}", bool),  # France, Britain
)
_NATIONAL: tuple[tuple[str, Callable[[str], bool]], ...] = (
    (r"[A-CEGHJ-PR-TW-Z][A-CEGHJ-NPR-TW-Z]( ?)\d\d\1\d\d\1\d\d\1[A-D]\b", bool),  # Britain
    (r"[\dXYZ]\d{7}-?[A-Z]\b", _is_dni),  # Spain
    (r"[A-Z]{6}\d\d[A-EHLMPR-T][0-7]\d[A-Z]\d{3}[A-Z]\b", bool),  # Italy
    (r"[1-8]\d{5}(?:19|20)\d\d[01]\d[0-3]\d{4}[\dX]\b", _is_chinese_id),
)
