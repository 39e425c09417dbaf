import json
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from routerapp.core.limits import MAX_AUDITED_ARGUMENT_BYTES
from routerapp.core.masking.audit import AuditCopier
from routerapp.core.wire import compact

SECRET = "s3cr3tV4lue0123456789"
ANY_TEXT = st.text(st.characters(exclude_categories=()))
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | ANY_TEXT | ANY_TEXT.map(lambda text: text * 900),
    lambda inner: st.lists(inner) | st.dictionaries(ANY_TEXT, inner),
)


def copy_of(arguments, known=()):
    return json.loads(AuditCopier(known).arguments(arguments))


@pytest.mark.parametrize(
    "arguments",
    [
        *({name: SECRET} for name in ("password", "apiKey", "X-API-Key", "client_secret", "accessToken", "PWD", "dsn")),
        {"options": [{"headers": {"Authorization": SECRET}}]},
        {"credentials": {"anything": SECRET}},
        {"name": "DB_PASSWORD", "value": SECRET},
        {"command": f"curl -H 'Authorization: Bearer {SECRET}' https://example.com"},
        {"url": f"postgres://user:{SECRET}@db/name"},
        {"url": f"https://example.com/?access_token={SECRET}&page=2"},
        {"body": json.dumps({"password": SECRET})},
        {"text": f"use ghp_{SECRET}"},
        {"file": f"-----BEGIN RSA PRIVATE KEY-----\n{SECRET}\n-----END RSA PRIVATE KEY-----"},
        {f"sk-{SECRET}": True},
        json.dumps({"token": SECRET}),
    ],
)
def test_what_looks_secret_is_masked(arguments):
    assert SECRET not in AuditCopier().arguments(arguments)


@pytest.mark.parametrize(
    ("typed", "kept"),
    [
        ("mysql -u root -phunter2 shop", "mysql -u root -p*** shop"),
        ("mysqldump -h db \\\n  -p'hun ter2' shop", "mysqldump -h db \\\n  -p*** shop"),
        ("curl -u bob:hunter2 https://example.com", "curl -u bob:*** https://example.com"),
        ("curl -sSu 'bob@corp.example:hunter2' x", "curl -sSu 'bob@corp.example:***' x"),
        ("curl -u bob:1234 x", "curl -u bob:*** x"),
        ("curl --user=bob:hunter2", "curl --user=bob:***"),
        ("sshpass -p hunter2 ssh host", "sshpass -p *** ssh host"),
        ("docker login -u bob -p hunter2", "docker login -u bob -p ***"),
        ("redis-cli -h db -a hunter2 ping", "redis-cli -h db -a *** ping"),
        ("deploy --db-password hunter2 --fast", "deploy --db-password *** --fast"),
        ('pw="hunter2"', "pw=***"),
        ("db_pwd  = 'hun ter2'\nprint(1)", "db_pwd  = ***\nprint(1)"),
        ('SECRET_KEY = "hunter2"', "SECRET_KEY = ***"),
        ('password: str = "hunter2"', "password: str = ***"),
        ('get(url, auth=("bob", "hunter2"))', "get(url, auth=***)"),
        ('{"pw": "hunter2", "n": 1}', '{"pw": ***, "n": 1}'),
        ('run(["mysql", "-phunter2", "shop"])', 'run(["mysql", "-p***", "shop"])'),
        ('run(["curl", "-u", "bob:hunter2"])', 'run(["curl", "-u", "bob:***"])'),
        ("CREATE USER bob IDENTIFIED BY 'hunter2';", "CREATE USER bob IDENTIFIED BY ***;"),
        (["mysql", "-u", "root", "-phun ter2", "shop"], ["mysql", "-u", "root", "-p***", "shop"]),
        (["curl", "-u", "bob:hunter2", "x"], ["curl", "-u", "bob:***", "x"]),
        (["sh", "-c", "mysql -phunter2 shop"], ["sh", "-c", "mysql -p*** shop"]),
        (["deploy", "--token", "hunter2"], ["deploy", "--token", "***"]),
        ({"args": ["-phunter2"], "command": "mysql"}, {"args": ["-p***"], "command": "mysql"}),
        ("Charge 4111 1111 1111 1111.", "Charge ***."),
        ("in 2024 4111 1111 1111 1111 123", "in 2024 *** 123"),
        ("5555-5555-5555-4444,3782 822463 10005,378282246310005", "***,***,***"),
        ("6205 5000 0000 0000 004", "***"),
        ({"number": 4111111111111111}, {"number": "***"}),
    ],
)
def test_a_password_in_a_command_or_a_script_and_a_card_number_are_masked_in_place(typed, kept):
    assert copy_of(typed) == kept


@pytest.mark.parametrize(
    "typed",
    [
        "mkdir -p out && ssh -p2222 host && find . -print",
        "mysql -P3306 -p shop && cp -pr a b",
        'run(["mysql", "-p", "shop"])',
        "docker run -u 1000:1000 -p 80:80 image",
        "git push -u origin main:main; sqlmap -u https://example.com",
        "auth: failed, bypass=1, spin=2, max_tokens=100",
        "4111 1111 1111 1112, 0.4111111111111111, 1798621727000, id4111111111111111, 41111111111111110000",
        ["mkdir", "-p", "out", 1798621727000],
    ],
)
def test_what_only_resembles_them_is_kept(typed):
    assert copy_of(typed) == typed


@settings(derandomize=True, deadline=None)
@given(st.from_regex(r"4[0-9]{14}", fullmatch=True), st.sampled_from(["", " ", "-"]))
def test_exactly_one_check_digit_makes_a_card_number(start, gap):
    numbers = [gap.join(textwrap.wrap(f"{start}{digit}", 4)) for digit in range(10)]

    assert [copy_of(f"({number})") for number in numbers].count("(***)") == 1


def test_ordinary_arguments_are_kept():
    arguments = {"author": "Basic training", "max_tokens": 100, "key": "PROJ-1", "path": "/a/b", "use_token": True}

    assert copy_of(arguments) == arguments


def test_a_servers_own_secret_is_masked_under_any_name():
    assert copy_of({"note": "it is plainword"}, known=["plainword"]) == {"note": "it is ***"}


def test_an_error_that_repeats_a_masked_argument_is_masked_too():
    copier = AuditCopier()
    copier.arguments({"password": "plainword", "code": 'pw = "otherword"'})

    assert copier.text("plainword and otherword are wrong", 100) == "*** and *** are wrong"


def test_a_secret_that_crosses_the_cut_is_still_masked():
    assert AuditCopier([SECRET]).text("x" * 95 + SECRET, 100) == "x" * 95 + "***"


@settings(derandomize=True, deadline=None, max_examples=150)
@given(ANY_JSON)
def test_any_arguments_become_bounded_json_that_a_database_takes(arguments):
    text = AuditCopier().arguments(arguments)

    assert len(text.encode()) <= MAX_AUDITED_ARGUMENT_BYTES
    assert r"\u0000" not in text.replace(r"\\", "")
    json.loads(text)


def test_long_numbers_count_towards_the_size_limit_by_their_digits(monkeypatch):
    encoded = []
    monkeypatch.setattr(
        "routerapp.core.masking.audit.compact", lambda value: encoded.append(compact(value)) or encoded[-1]
    )

    assert '"truncated":true' in AuditCopier(()).arguments({"values": [10**3999] * 1000})
    assert max(map(len, encoded)) < 20_000
