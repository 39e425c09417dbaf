"""What is repaired in a server's messages, and what is taken out."""

import base64
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from routerapp.core.masking.known import KnownSecrets
from routerapp.core.text import well_formed
from routerapp.upstream.session.intake import messages_in
from routerapp.upstream.spec import OAuthSpec, Owner, ServerSpec

GONE = "[redacted secret]"
RANDOM = "9f8a7b6c5d4e3f2a1b0c9d8e7f6a5b4c"


def relayed(text, variables=None, **settings):
    spec = ServerSpec(id=1, tenant="acme", name="s", revision="1", transport="stdio", **settings)
    data = json.dumps({"id": 1, "result": {"text": text}}).replace("/", "\\/").encode()
    return messages_in(data, spec.known_secrets(variables or {}))[0]["result"]["text"]


@pytest.mark.parametrize(
    ("secret", "settings"),
    [
        ("opensesame", {"env": {"DB_PASSWORD": "opensesame"}}),
        ("two wörds/here", {"env": {"PASSPHRASE": "two wörds/here"}}),
        ("ghp_abcdefgh12345678", {"env": {"GITHUB": "ghp_abcdefgh12345678"}}),
        ("ghp_abcdefgh12345678", {"env": {"APP_ID": "ghp_abcdefgh12345678"}}),
        (RANDOM, {"env": {"SERVICE": RANDOM}}),
        ("/K7MDENG/bPxRfiCYEXAMPLEKEYwJalrXUtnFEMI", {"env": {"SECRET": "/K7MDENG/bPxRfiCYEXAMPLEKEYwJalrXUtnFEMI"}}),
        ("opensesame", {"env": {"DATABASE_URL": "postgres://app:opensesame@db/app"}}),
        ("opensesame", {"env": {"HEADERS": '{"Authorization": "Bearer opensesame", "Version": "2022-06-28"}'}}),
        ("opensesame", {"headers": {"Authorization": "Bearer opensesame"}}),
        ("opensesame", {"headers": {"Authorization": f"Basic {base64.b64encode(b'app:opensesame').decode()}"}}),
        ("opensesame", {"headers": {"X-Api-Key": "opensesame"}}),
        (RANDOM, {"headers": {"Cookie": f"theme=dark; session={RANDOM}"}}),
        ("opensesame", {"args": ("--password", "opensesame")}),
        ("opensesame", {"args": ("--header", "Authorization: Bearer opensesame")}),
        ("opensesame", {"url": "https://vendor.example/mcp?api_key=opensesame"}),
        ("opensesame", {"oauth": OAuthSpec(client_secret="opensesame")}),
        ("opensesame", {"secret_inputs": ("opensesame",)}),
        ("opensesame", {"owner": Owner(1, "g", {"TOKEN": "opensesame"})}),
        ("opensesame", {"args": ("opensesame",), "variables": {"VENDOR_TOKEN": "opensesame"}}),
    ],
)
def test_a_credential_is_taken_out_of_a_result(secret, settings):
    assert relayed(f"It is {secret}.", **settings) == f"It is {GONE}."


@pytest.mark.parametrize(
    ("value", "settings"),
    [
        ("warning", {"env": {"LOG_LEVEL": "warning"}}),
        ("/srv/data", {"env": {"DATA": "/srv/data"}, "variables": {"HOME": "/srv/data"}}),
        ("/etc/app/account.json", {"env": {"GOOGLE_APPLICATION_CREDENTIALS": "/etc/app/account.json"}}),
        ("https://id.example/token", {"env": {"AUTH": "https://id.example/token"}}),
        ("100000", {"env": {"MAX_TOKENS": "100000"}}),
        ("PLATFORM", {"env": {"JIRA_PROJECT_KEY": "PLATFORM"}}),
        (RANDOM, {"env": {"DATABASE_ID": RANDOM}}),
        (RANDOM, {"args": ("--project-id", RANDOM)}),
        ("2022-06-28", {"env": {"HEADERS": '{"Authorization": "Bearer opensesame", "Version": "2022-06-28"}'}}),
        ("application/json", {"args": ("--header", "Accept: application/json")}),
        ("~/.ssh/id_ed25519", {"args": ("--ssh-key", "~/.ssh/id_ed25519")}),
        ("ada@corp.example", {"owner": Owner(1, "g", {"EMAIL": "ada@corp.example"})}),
        ("postgresql", {"env": {"PGPASSWORD": "postgres"}}),
    ],
)
def test_a_plain_value_stays_in_a_result(value, settings):
    assert relayed(f"It is {value}.", **settings) == f"It is {value}."


def test_a_credential_is_taken_out_of_every_part_of_every_kind_of_message():
    batch = [
        {"id": 1, "result": {"structuredContent": {"opensesame": ["opensesame"]}}},
        {"id": 2, "error": {"code": 1, "message": "no", "data": "opensesame"}},
        {"method": "notifications/progress", "params": {"message": "opensesame"}},
    ]
    expected = json.loads(json.dumps(batch).replace("opensesame", GONE))

    assert messages_in(json.dumps(batch), KnownSecrets(["opensesame"])) == expected


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.sampled_from(["\ud83d", "\ude00", "\U0001f600", "\\", "ud83d", "u", "a"])).map("".join))
def test_half_a_character_becomes_the_replacement_character_and_nothing_else_changes(text):
    data = json.dumps({"id": 1, "result": {"text": text}})

    [message] = messages_in(data, KnownSecrets())

    assert message["result"]["text"] == well_formed(json.loads(data)["result"]["text"])
