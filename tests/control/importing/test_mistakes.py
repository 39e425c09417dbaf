"""A slip in a key is an error, since it may have been a guard. Other clients' keys are not slips."""

import pytest

from routerapp.control.actor import Actor
from routerapp.control.importing import ConfigError, export_config, import_config
from routerapp.control.importing.fields import camel_case
from tenants.models import Server
from tenants.setting import names_of
from tests.control.importing.samples import read, read_entry

URL = "https://example.com/mcp"
GUARDS = [
    name for section in ("FILTER", "GUARDS", "SANDBOX") for name in names_of(Server, section=Server.Section[section])
]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"aprovalTools": ["pay"]}, "aprovalTools is not a setting. Did you mean approvalTools?"),
        ({"alowedTools": []}, "Did you mean allowedTools?"),
        ({"excludedTools": ["pay"]}, "Did you mean excludeTools?"),
        ({"persnal": True}, "Did you mean personal?"),
        ({"header": {"X-Key": "k"}}, "Did you mean headers?"),
        ({"oauht": {"clientId": "app"}}, "Did you mean oauth?"),
        ({"oauth": {"clientSecrte": "s"}}, "oauth.clientSecrte is not a setting. Did you mean clientSecret?"),
        ({"oauth": {"approvalTools": ["pay"]}}, "oauth.approvalTools belongs in the entry itself"),
        ({"disabledTools": [], "excludeTools": ["pay"]}, "disabledTools and excludeTools are one setting"),
        ({"disabled_tools": ["pay"], "disabledTools": ["crash"]}, "are one setting"),
    ],
    ids=str,
)
def test_a_slip_refuses_the_file(entry, message):
    with pytest.raises(ConfigError) as refusal:
        read_entry({"url": URL, **entry})

    assert str(refusal.value).startswith("one: ")
    assert message in str(refusal.value)


@pytest.mark.parametrize("key", [camel_case(name) for name in GUARDS])
def test_no_guard_is_lost_to_one_missing_doubled_or_wrong_letter(key):
    for place in range(len(key)):
        for slip in ("", key[place] * 2, "q"):
            with pytest.raises(ConfigError, match="Did you mean"):
                read_entry({"command": "serve", key[:place] + slip + key[place + 1 :]: True})


@pytest.mark.parametrize("address", [{"url": URL}, {"command": "serve"}], ids=["url", "command"])
def test_other_clients_keys_are_left_out_with_a_warning(address):
    keys = [
        *("headersHelper", "alwaysLoad", "dev", "gallery", "version", "sandboxEnabled", "icon", "watchPaths"),
        *("required", "environment_id", "default_tools_approval_mode", "supports_parallel_tool_calls"),
        *("http_headers_helper", "authProviderType", "targetAudience", "targetServiceAccount", "extension"),
        *("autoApproveTools", "timeoutMs", "connectionTimeout", "requestOptions", "isActive", "baseUrl", "settings"),
    ]

    _, notes = read_entry(address | dict.fromkeys(keys, "x"))

    assert f"These settings were left out: {', '.join(keys)}." in notes


def test_gemini_clis_oauth_keys_are_left_out_with_a_warning():
    keys = ["authorizationUrl", "registrationUrl", "audiences", "tokenParamName"]

    _, notes = read_entry({"httpUrl": URL, "oauth": {"clientId": "app", **dict.fromkeys(keys, "x")}})

    assert notes == f"one: These settings were left out: {', '.join(f'oauth.{key}' for key in keys)}."


@pytest.mark.parametrize(
    "document",
    [
        {"mcpServers": {"one": {"url": URL, "blocked": ["pay"]}}, "toolcrib": {"version": 1}},
        {"library": {"one": {"url": URL, "blocked": ["pay"]}}},
    ],
    ids=["export", "library"],
)
def test_our_own_format_has_no_unknown_keys(document):
    with pytest.raises(ConfigError, match="one: blocked is not a setting"):
        read(document)


def test_a_misspelt_block_refuses_the_file():
    with pytest.raises(ConfigError, match="Did you mean toolcrib"):
        read({"mcpServers": {}, "toolcirb": {"rateLimit": "1/day"}})


@pytest.mark.parametrize("personal", [{"personal": True}, {"oauth": {"personal": True}}], ids=str)
def test_a_server_is_personal_wherever_its_entry_says_so(team, personal):
    report = import_config(Actor.cli(), team, read({"mcpServers": {"one": {"url": URL, **personal}}}))

    assert (team.servers.get().personal, report.warnings) == (True, [])
    assert export_config(team)["mcpServers"]["one"]["personal"] is True
