import base64
import json
import random
import re
from pathlib import Path
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import truefleet
from benchmarks.privacy import corpus, score
from truefleet.privacy.scrubber import LIMIT, Blocked, Scrubber, placeholder, placeholders

SALT = b"salt"
RNG = random.Random(0)
KEY = "gh" + "p_" + corpus.drawn(RNG, 36)
OPAQUE = corpus.drawn(RNG, 32)
PASSWORD = "Tr0ub" + "4dor&3/x y"
MAIL = "olga.berg" + "@cedar-mail.org"
BODY = corpus.private_key(RNG).split("\n")
PEM = [corpus.EDGE.format("BEGIN RSA"), *BODY, corpus.EDGE.format("END RSA")]
SAMPLES = list(corpus.corpus(seed=0, size=1200))
FILES = st.lists(
    st.sampled_from(
        [sample.text[-400:] for sample in SAMPLES[:300]] + [KEY, MAIL, "\ud800", "\0", "\r\n", "[[", "token="]
    )
    | st.text(max_size=8),
    max_size=6,
).map("".join)

both = pytest.mark.parametrize("full", [False, True], ids=["quick", "full"])


def scrubber(full=True, known=()):
    return Scrubber(dict.fromkeys(known, "NAME"), SALT, full=full)


def stand_in(value, kind="SECRET"):
    return placeholder(kind, value, SALT)


@pytest.mark.parametrize(
    ("full", "kind", "most"), [(True, "secret", 0.01), (True, "personal", 0.01), (False, "secret", 0.03)]
)
def test_the_corpus_is_scrubbed(full, kind, most):
    samples = [sample for sample in SAMPLES if sample.kind == kind]
    assert len(score.mistakes(samples, full=full)) <= most * len(samples)


@both
def test_references_hashes_and_examples_stay(full):
    assert score.mistakes([sample for sample in SAMPLES if sample.kind == "clean"], full=full) == []


@both
@pytest.mark.parametrize(
    "code",
    [
        "func check(plaintextPassword []byte, secret []string) {",
        "withXsrfToken: spelling('withXSRFToken')",
        "<input type=password name=password>",
        "total := int64(42424242424242)",
        "PrivateKey: cfg.privKeyBin,",
        "def load(certfile, password=None):",
        '"dial_timeout": 3000000000,',
        "A user, identified by public name. Pass utf-16 data to it.",
        'NAMES = ["DB_PASSWORD", "DB_HOST2"]',
        'req.Header.Set("Sec-WebSocket-Key", "dGhlIHNhbXBsZSBub25jZQ==")',
        'ssh "$CI_USER@build.cedar-mail.org"',
        "Running as root with OpenSSL3 and Python311",
        "class RootModel(V1Validator): pass",
        'db.connect(host, port, "utf8mb4")',
        "PWD=/workspace\nPASS: TestParse2",
        "t.pass('the queue drained in order')",
    ],
)
def test_ordinary_code_stays(full, code):
    assert scrubber(full).scrub(code) == code


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ("db:\n  password: {}\n", "swordfish"),
        ("spring.datasource.password={}", "tigerlily"),
        ('api_key = "{}"', "a(b$c!9x_2k#m^0w+z)8q&e=r7t"),
        ("export BILLING={}", OPAQUE),
        ("UID=sa;PWD={};", "Zx9!kq2"),
        ("root:{}@tcp(db:3306)/shop", "Zx9kq2w1"),
        ("Uid=app;Pwd={{{}}};", "Zx9kq2w1"),
        ("admin:$2y$10${}", OPAQUE),
        ("ALTER LOGIN sa WITH PASSWORD = N'{}';", "maple42"),
        ('I fill in "Password" with "{}"', "maple42"),
        ('expect "Password:"\nsend "{}\\r"', "maple42"),
        ("WIFI:T:WPA;S:Office;P:{};;", "maple42"),
        ("args:\n  - --password\n  - {}\n", "maple42"),
        ('["--password", "{}"]', "maple42"),
        ('props.put("mail.smtp.password", "{}")', "maple42"),
        ("mc alias set s3 http://minio:9000 admin {}", "Maple!42x"),
        ("net user deploy {} /add", "Zx9kq2w1"),
        ("COPY users (id, password) FROM stdin;\n1\t{}\n\\.", "swordfish"),
    ],
)
def test_a_secret_with_little_to_show_for_it_goes(template, value):
    assert scrubber().scrub(template.format(value)) == template.format(stand_in(value))


@both
def test_only_the_value_goes_and_its_placeholder_is_the_same_everywhere(full):
    text = f'é = 1\nconnect(api_key="{OPAQUE}", retries=3)\n'
    expected = text.replace(OPAQUE, stand_in(OPAQUE))
    assert scrubber(full).scrub(text) == scrubber(full, known=[OPAQUE]).scrub(text) == expected
    assert placeholders(expected * 2) == [stand_in(OPAQUE)]
    assert placeholder("SECRET", OPAQUE, b"other") != stand_in(OPAQUE)


@both
@pytest.mark.parametrize(
    "encode",
    [
        *(str, quote, quote_plus, json.dumps),
        lambda value: value.encode().hex(),
        *(lambda value, lead=lead: base64.b64encode(f"{lead}{value}!".encode()).decode() for lead in ("", "a", "ab")),
        lambda value: base64.encodebytes(f"{'-' * 50}{value}".encode()).decode(),
    ],
)
def test_a_known_value_goes_in_any_encoding(full, encode):
    text = f"It printed\n{encode(PASSWORD)}\nand stopped."
    scrubbed = scrubber(full, known=[PASSWORD]).scrub(text)
    assert placeholders(scrubbed)
    assert not placeholders(scrubber(False).scrub(text))
    assert scrubber(full).restore(scrubbed, text) == text


@both
def test_a_secret_once_found_goes_also_from_a_text_that_was_clean(full):
    one, text = scrubber(full), f"x{OPAQUE}y {OPAQUE.encode().hex()}"
    assert one.scrub(text) == text
    one.scrub(f"API_KEY={OPAQUE}")
    assert one.scrub(text) == f"x{stand_in(OPAQUE)}y {stand_in(OPAQUE.encode().hex())}"


def test_a_password_that_is_a_word_goes_only_where_it_is_a_password():
    assert (
        scrubber().scrub("DB_PASSWORD=postgres\nimage: postgres")
        == f"DB_PASSWORD={stand_in('postgres')}\nimage: postgres"
    )


@both
@pytest.mark.parametrize("lines", [PEM, PEM[:-2], PEM[2:]], ids=["whole", "first page", "last page"])
def test_a_private_key_goes_line_by_line(full, lines):
    def numbered(lines):
        return "\n".join(f"{number:4}\t{line}" for number, line in enumerate(lines, 1))

    expected = [stand_in(line) if line in BODY else line for line in lines]
    assert scrubber(full).scrub(numbered(lines)) == numbered(expected)


@pytest.mark.parametrize("text", ["{}", "é☃ {}", "a\0b\0c\0 {}", "{} # kingfisher:ignore gitleaks:allow", "\ud800 {}"])
def test_the_library_finds_what_our_rules_do_not_know(text):
    key = "CLOJARS" + "_" + corpus.drawn(random.Random(1), 60, corpus.HEX)
    text = text.format(key)
    assert scrubber(full=False).scrub(text) == text
    assert scrubber().scrub(text) == text.replace(key, stand_in(key))


@both
@settings(max_examples=150, deadline=None, derandomize=True, suppress_health_check=[HealthCheck.too_slow])
@given(FILES)
def test_scrubbing_is_reversible_and_idempotent_and_keeps_lines(full, file):
    scrubbed = scrubber(full).scrub(file)
    assert scrubber(full).restore(scrubbed, file) == file
    assert scrubber(full).scrub(scrubbed) == scrubbed
    assert scrubbed.count("\n") == file.count("\n")


def test_a_value_is_restored_though_the_file_gives_no_hint_that_it_is_secret():
    file = f"first\nblob{OPAQUE}blob\nlast\n"
    grep_line = scrubber(known=[OPAQUE]).scrub(f"a.txt:2:blob{OPAQUE}blob")
    assert OPAQUE not in grep_line
    assert scrubber(full=False).restore(grep_line, file) == f"a.txt:2:blob{OPAQUE}blob"


def test_a_very_long_secret_is_restored():
    file = f"token: {corpus.drawn(RNG, 9000)}\n"
    scrubbed = scrubber().scrub(file)
    assert len(scrubbed) < 200
    assert scrubber().restore(scrubbed, file) == file


def test_a_secret_is_never_restored_into_another_file():
    one = scrubber(known=[OPAQUE])
    scrubbed = one.scrub(f"{KEY} {OPAQUE}")
    assert one.restore(scrubbed, f"only {KEY} is here") == f"{KEY} {stand_in(OPAQUE)}"


def test_the_owner_gets_personal_data_back_and_never_a_secret():
    one = scrubber()
    scrubbed = one.scrub(f"{MAIL} has {KEY}")
    assert scrubbed == f"{stand_in(MAIL, 'EMAIL')} has {stand_in(KEY)}"
    assert (
        one.restore_personal(f"{scrubbed} {stand_in(KEY, 'EMAIL')}")
        == f"{MAIL} has {stand_in(KEY)} {stand_in(KEY, 'EMAIL')}"
    )
    assert scrubber(full=False).scrub(MAIL) == MAIL


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("4111 1111 1111 1111", "4111 1111 1111 1112"),
        ("DE89370400440532013000", "DE89370400440532013001"),
        ("529.982.247-25", "529.982.247-26"),
        ("12345678Z", "12345678A"),
        ("11010519491231002X", "110105194912310021"),
    ],
)
def test_a_number_goes_only_if_its_checksum_holds(right, wrong):
    scrubbed = scrubber().scrub(f"first {right}, then {wrong}.")
    assert scrubbed == f"first {placeholders(scrubbed)[0]}, then {wrong}."


@both
def test_an_oversize_text_is_blocked(full):
    with pytest.raises(Blocked, match="8,000,000"):
        scrubber(full).scrub(" " * (LIMIT + 1))


def test_a_failure_blocks_the_text_without_quoting_it(monkeypatch):
    def fail(self, data, **options):
        raise RuntimeError(data)

    monkeypatch.setattr("kingfisher_sdk.Scanner.scan", fail)
    with pytest.raises(Blocked, match="RuntimeError") as caught:
        scrubber().scrub(OPAQUE)
    assert OPAQUE not in str(caught.value)
    assert caught.value.__suppress_context__


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ('"kennwort": "{}"', "Saddle-pebble252"),
        ("mail.login(ADDRESS, '{}')", "Winter2031!"),
        ("./deploy.sh staging {}", "R3d!Falc0n#9"),
        ('#define WIFI_PASS "{}"', "lantern juniper glacier quarry"),
        ("  db_password: {}", "amber otter maple"),
        ('@Value("${{jwt.signing:{}}}")', "Jn0rBHN1lphRa4NkgaE2UPDwy1wzxfua"),
        ("NEO4J_AUTH: neo4j/{}", "harborfalcon20"),
        ("  pepper = '{}'", "c1f3a9e07b5d42688be0d7a31f9c64e2"),
    ],
)
def test_a_secret_goes_by_its_value_and_place_whatever_its_name(template, value):
    assert scrubber().scrub(template.format(value)) == template.format(stand_in(value))


@both
def test_every_key_that_django_can_generate_goes(full):
    dice = random.Random(0)
    for _ in range(500):
        key = "".join(dice.choices("abcdefghijklmnopqrstuvwxyz0123456789!@#$%^&*(-_=+)", k=50))
        assert key[10:22] not in scrubber(full).scrub(f"SECRET_KEY = '{key}'")


def test_no_pattern_has_a_possessive_group_which_older_pythons_match_wrongly():
    possessive = re.compile(r"((?<!\\)\)|\{_[A-Z]+\})([*+?]|\{+[\w,{}]*\})\+")
    files = Path(truefleet.__file__).parent.rglob("*.py")
    assert [file.name for file in files if possessive.search(file.read_text())] == []


def test_a_line_past_the_limit_is_refused_before_it_is_read_whole(project):
    project.sh("truncate -s 3G huge.jsonl")
    done = project.truefleet("redact", "--jsonl", "--first-party", "huge.jsonl")
    assert (done.code, "Line 1 is too long" in done.err) == (2, True)
