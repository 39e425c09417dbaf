import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from routerapp.core.limits import MAX_AUDITED_ARGUMENT_BYTES
from routerapp.core.masking import Masker
from routerapp.core.wire import compact

SECRET = "s3cr3tV4lue0123456789"
ANY_TEXT = st.text(st.characters(exclude_categories=()))
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | ANY_TEXT | ANY_TEXT.map(lambda text: text * 900),
    lambda inner: st.lists(inner) | st.dictionaries(ANY_TEXT, inner),
)


def copy_of(arguments, known=()):
    return json.loads(Masker(known).arguments(arguments))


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
    assert SECRET not in Masker().arguments(arguments)


def test_ordinary_arguments_are_kept():
    arguments = {"author": "Basic training", "max_tokens": 100, "key": "PROJ-1", "path": "/a/b", "use_token": True}

    assert copy_of(arguments) == arguments


def test_a_servers_own_secret_is_masked_under_any_name():
    assert copy_of({"note": "it is plainword"}, known=["plainword"]) == {"note": "it is ***"}


def test_an_error_that_repeats_a_masked_argument_is_masked_too():
    masker = Masker()
    masker.arguments({"password": "plainword"})

    assert masker.text("plainword is wrong", 100) == "*** is wrong"


def test_a_secret_that_crosses_the_cut_is_still_masked():
    assert Masker([SECRET]).text("x" * 95 + SECRET, 100) == "x" * 95 + "***"


@settings(derandomize=True, deadline=None, max_examples=150)
@given(ANY_JSON)
def test_any_arguments_become_bounded_json_that_a_database_takes(arguments):
    text = Masker().arguments(arguments)

    assert len(text.encode()) <= MAX_AUDITED_ARGUMENT_BYTES
    assert r"\u0000" not in text.replace(r"\\", "")
    json.loads(text)


def test_long_numbers_count_towards_the_size_limit_by_their_digits(monkeypatch):
    encoded = []
    monkeypatch.setattr("routerapp.core.masking.compact", lambda value: encoded.append(compact(value)) or encoded[-1])

    assert '"truncated":true' in Masker(()).arguments({"values": [10**3999] * 1000})
    assert max(map(len, encoded)) < 20_000
