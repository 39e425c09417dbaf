import json
import re

import pytest
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied

from routerapp.control.actor import Actor
from routerapp.control.importing import ConfigError, export_config, import_config
from routerapp.control.importing.merging import stored_settings
from routerapp.control.servers.changes import save_server
from routerapp.core.setting import Kind
from tenants.models import Change, Membership, Server, Tenant
from tenants.setting import names_of
from tests.control.importing.samples import read

OPERATOR = Actor.cli()
URL = "https://example.com/mcp"
ASKS_FOR_A_KEY = {"url": URL, "headers": {"Authorization": "Bearer ${input:key}"}}


def run(tenant, servers, actor=OPERATOR, values=None, **options):
    return import_config(actor, tenant, read({"mcpServers": servers}, values=values), **options)


def stored(tenant, name="one"):
    return stored_settings(tenant.servers.get(name=name))


@pytest.fixture
def member(team):
    user = User.objects.create(username="ada")
    Membership.objects.create(tenant=team, user=user, role="admin")
    return Actor.of(user, "admin")


def test_only_an_operators_import_of_our_own_format_keeps_a_file_reference(team, member):
    headers = {"Authorization": "Bearer ${file:/run/secrets/token}"}
    servers = {"one": {"url": URL, "headers": headers}}
    ours = read({"mcpServers": servers, "toolcrib": {"version": 2}})

    with pytest.raises(ConfigError, match="needs a value for file:/run/secrets/token"):
        import_config(member, team, ours)
    run(team, servers)
    assert stored(team)["headers"] == {"Authorization": "Bearer ${FILE_RUN_SECRETS_TOKEN}"}
    import_config(OPERATOR, team, ours)
    assert export_config(team)["mcpServers"]["one"]["headers"] == headers


def test_one_bad_entry_is_named_as_typed_and_nothing_changes(team):
    servers = {"good": {"url": URL}, "My Bad": {"url": URL, "disabledTools": ["[abc"]}}

    with pytest.raises(ConfigError, match=r"My Bad: disabled_tools: .*never closed"):
        run(team, servers)

    assert not team.servers.exists()
    assert not Change.objects.exists()


def test_a_dry_run_reports_the_difference_and_changes_nothing(team):
    run(team, {"one": {"url": URL}, "old": {"url": URL}})

    report = run(team, {"one": {"url": URL, "enabled": False}, "new": {"url": URL}}, dry_run=True, prune=True)

    assert (report.added, list(report.changed["one"]), report.removed) == (["new"], ["enabled"], ["old"])
    assert list(team.servers.values_list("name", "enabled")) == [("one", True), ("old", True)]


def test_a_stored_filter_outlives_an_import_unless_it_prunes(team):
    run(team, {"one": {"url": URL, "disabledTools": ["delete_*"], "approvalTools": ["pay"]}})

    report = run(team, {"one": {"command": "x"}})

    assert (stored(team)["disabled_tools"], stored(team)["approval_tools"]) == (["delete_*"], ["pay"])
    assert (stored(team)["transport"], stored(team)["url"]) == ("stdio", "")
    assert "disabled_tools stay" in report.warnings[0]
    run(team, {"one": {"command": "x"}}, prune=True)
    assert stored(team)["disabled_tools"] == []


def test_an_input_without_a_value_is_reported_with_how_to_give_one(team):
    report = run(team, {"one": ASKS_FOR_A_KEY})

    assert stored(team)["headers"] == {"Authorization": "Bearer ${INPUT_KEY}"}
    assert "--set 'key=VALUE'" in report.warnings[0]


def test_an_input_keeps_its_stored_value_but_never_takes_it_to_another_origin(team):
    run(team, {"one": ASKS_FOR_A_KEY}, values={"key": "hunter2"})

    assert run(team, {"one": ASKS_FOR_A_KEY}).unchanged == ["one"]
    run(team, {"one": {**ASKS_FOR_A_KEY, "url": "https://elsewhere.example.com/mcp"}})
    assert stored(team)["headers"] == {}


def test_an_export_withholds_secrets_in_urls_and_arguments_and_gets_them_back(team):
    servers = {
        "one": {"url": "https://ada:hunter2@example.com/mcp?api_key=hunter3&page=1"},
        "two": {"command": "x", "args": ["--token", "hunter4", "postgres://ada:hunter5@db/shop"]},
        "three": {"url": URL, "oauth": {"clientId": "app", "clientSecret": "${SECRET:-hunter6}"}},
    }
    run(team, servers)

    exported = export_config(team)

    assert "hunter" not in json.dumps(exported)
    assert import_config(OPERATOR, team, read(exported)).unchanged == ["one", "two", "three"]


def test_an_export_carries_every_setting_to_another_tenant(team):
    changes = {
        **{"name": "one", "url": URL, "transport": "sse", "host_access": False, "enabled": False, "prefix": ""},
        **{"protocol": "stateless", "isolation": "key", "connect_timeout": 0.5, "call_timeout": 9, "pin_tools": True},
        **{name: [name] for name in names_of(Server, kind=Kind.GLOBS)},
        **{"description": "Docs", "compression_level": "low", "oauth_grant": "client_credentials", "scope": "a"},
        **{"client_id": "${userHome}", "token_url": URL, "issuer": URL, "redirect_uri": URL, "callback_port": 1},
        **{"client_auth": "client_secret_post", "send_resource": False},
    }
    save_server(OPERATOR, Server(tenant=team), changes)
    Tenant.objects.filter(pk=team.pk).update(view="flat", rate_limit="5/minute", log_arguments=False)
    team.refresh_from_db()
    other = Tenant.objects.create(slug="other")

    import_config(OPERATOR, other, read(export_config(team)))

    assert stored(other) == stored(team)
    assert (other.view, other.rate_limit, other.log_arguments) == ("flat", "5/minute", False)


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_an_export_matches_a_server_that_holds_settings_of_another_transport(team, transport):
    command = {"command": "x", "args": ["--token", "t"], "env": {"A": "b"}, "sandbox": True, "read_paths": ["/srv"]}
    url = {"url": URL, "headers": {"A": "b"}, "client_id": "app", "client_secret": "hunter2"}
    changes = {"name": "one", "host_access": True, "transport": transport, **command, **url}
    save_server(OPERATOR, Server(tenant=team), changes)

    assert import_config(OPERATOR, team, read(export_config(team)), dry_run=True, prune=True).is_empty


def test_a_tenants_admin_imports_no_command_and_gains_no_host_access(team, member):
    servers = {"shell": {"command": "x"}, "one": {"url": "${BASE:-https://example.com}/mcp", "hostAccess": True}}

    report = run(team, servers, member)

    assert (report.added, stored(team)["host_access"], stored(team)["url"]) == (["one"], False, URL)
    assert report.warnings == ["shell: Left out, because a command needs host access from an operator."]


def test_pruning_spares_a_server_whose_entry_was_left_out(team, member):
    run(team, {"one": {"url": URL, "headers": {"X-Key": "stored"}}}, member)

    assert run(team, {"one": {"command": "x"}}, member, prune=True).is_empty


def test_a_tenants_admin_must_give_each_variable_a_value(team, member):
    servers = {"one": {"url": URL, "headers": {"X-Key": "${KEY}"}}}

    with pytest.raises(ConfigError, match=r"one: headers\.X-Key needs a value for KEY"):
        run(team, servers, member)

    run(team, servers, member, values={"KEY": "a${B}"})
    assert stored(team)["headers"] == {"X-Key": "a${B}"}


def test_a_tenants_admin_cannot_redirect_a_server_with_host_access(team, member):
    run(team, {"one": {"url": URL}})

    with pytest.raises(PermissionDenied):
        run(team, {"one": {"url": "http://127.0.0.1:1/mcp"}}, member)


def test_an_operators_import_does_not_hand_host_access_to_a_members_server(team, member):
    run(team, {"one": {"url": URL}}, member)

    run(team, {"one": {"url": URL}})

    assert not stored(team)["host_access"]


def test_another_tenants_admin_is_refused_even_a_preview(member):
    with pytest.raises(PermissionDenied):
        run(Tenant.objects.create(slug="other"), {}, member, dry_run=True)


@pytest.mark.parametrize(
    "odd",
    [
        *({"description": ["hunter2"]}, {"timeout": "30s"}, {"timeout": {"read": 5}}, {"callTimeout": -1}),
        *({"compressionLevel": "ultra"}, {"protocol": "stdio"}, {"envFile": [".env"]}, {"validate": "strict"}),
        *({"roots": [{"uri": "file:///a"}]}, {"caCert": "ca.pem"}, {"oauth": {"callbackPort": "any"}}),
    ],
    ids=str,
)
def test_an_optional_key_in_an_unexpected_shape_is_left_out_with_a_warning(team, odd):
    report = run(team, {"one": {"url": URL, **odd}, "plain": {"url": URL}})

    assert stored(team) == stored(team, "plain") | {"name": "one"}
    assert re.fullmatch(rf"one: .*{next(iter(odd))}.* It was left out\.", "\n".join(report.warnings))
    assert "hunter2" not in report.warnings[0]


def test_an_empty_value_of_the_wrong_shape_and_an_endless_timeout_are_accepted(team):
    report = run(team, {"one": {"command": "x", "args": "", "env": [], "callTimeout": 10**9}})

    assert (stored(team)["args"], stored(team)["env"], stored(team)["call_timeout"]) == ([], {}, 86_400)
    assert report.warnings == ["one: call_timeout became 86400 seconds, its limit."]


def test_a_malformed_input_costs_only_its_default(team):
    parsed = read({"inputs": ["key", {"id": "a", "default": "x"}], "servers": {"one": {"command": "${input:a}"}}})

    assert "That input was left out" in import_config(OPERATOR, team, parsed).warnings[0]
    assert stored(team)["command"] == "x"


@pytest.mark.parametrize(
    "odd",
    [
        *({"allowedTools": "read"}, {"allowedTools": {}}, {"disabledTools": "delete"}, {"approvalTools": True}),
        *({"disabled": "yes"}, {"pinTools": "on"}, {"isolation": "user"}, {"clientFeatures": "none"}),
    ],
    ids=str,
)
def test_a_malformed_key_that_limits_access_still_refuses_the_file(team, odd):
    with pytest.raises(ConfigError, match="one: "):
        run(team, {"one": {"url": URL, **odd}})
