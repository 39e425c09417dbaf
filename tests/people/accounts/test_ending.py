"""What ends a person's account."""

import json

import pytest
from django.contrib.messages import get_messages
from django.utils import timezone

from routerapp.admin.base import page_url
from routerapp.control.access.members import remove_member
from routerapp.control.access.users import remove_user
from routerapp.control.actor import Actor
from routerapp.control.importing import export_config, import_config, read_config
from routerapp.control.maintenance.rotation import rotate_secrets
from routerapp.control.servers import accounts, sign_in
from routerapp.control.servers.changes import check_server, remove_server, save_server
from routerapp.core.errors import ToolcribError
from tenants import keyring
from tenants.models import Account, Change, Credential, Server, Tenant
from tests.admin.teams import add_member, logged_in
from tests.harness.oauth import OPERATOR, approve
from tests.people.accounts.steps import HEADERS, HOST, api_of, connected, paste, sign_in_as, submit

pytest_plugins = ["tests.harness.oauth"]


def test_making_a_server_personal_ends_the_tenants_sign_in_for_good(acme, oauth, ada):
    server = oauth.sign_in(oauth.server())
    assert "signs crm out" in " ".join(save_server(OPERATOR, server, {"personal": True}))
    assert not Credential.objects.exists()
    with pytest.raises(ToolcribError, match="is personal"):
        sign_in.begin(OPERATOR, server, "http://127.0.0.1/callback", "browser")
    api_of(ada).refused(409, "POST", "/tenants/acme/servers/crm/sign-in")
    response = logged_in(ada).post(page_url(server, "sign_in"), headers=HOST)
    assert "is personal" in str(*get_messages(response.wsgi_request))


@pytest.mark.parametrize(
    "end",
    [
        lambda server, user: accounts.disconnect(Actor.of(user, "web"), server, user),
        lambda server, user: remove_member(OPERATOR, user.memberships.get()),
        lambda server, user: remove_user(OPERATOR, user),
        lambda server, user: save_server(OPERATOR, server, {"url": "https://elsewhere.invalid/mcp"}),
        lambda server, user: remove_server(OPERATOR, server),
    ],
    ids=["disconnect", "leave", "remove user", "new origin", "remove server"],
)
def test_an_account_that_ends_is_revoked_at_its_provider(signing, provider, mia, end):
    sign_in_as(mia)
    assert provider.refresh_tokens
    end(signing, mia)
    assert not provider.refresh_tokens
    assert not Account.objects.exclude(connected_at=None).exists()
    assert not Credential.objects.filter(kind="tokens").exists()


def test_an_account_ends_even_if_its_provider_cannot_be_told(signing, provider, mia):
    sign_in_as(mia)
    provider.redirects["/revoke"] = "/missing"
    assert accounts.disconnect(OPERATOR, signing, mia) is False
    assert connected(signing) == []


def test_a_change_that_could_redirect_a_value_warns_first_and_drops_the_accounts(db):
    tenant = Tenant.objects.create(slug="acme")
    mia, env = add_member(tenant, "mia", "member"), {"KEY": "${personal:TOKEN}"}
    remote = {"url": "https://crm.invalid/mcp", "headers": HEADERS}
    local = {"command": "crm", "env": env, "host_access": True}
    cases = [
        (remote, {"url": "https://crm.invalid:8443/mcp", "headers": HEADERS}, True),
        (remote, {"headers": HEADERS | {"X-Forwarded-Host": "elsewhere.invalid"}}, True),
        (remote, {"headers": {"X-Echo": "${personal:TOKEN}"}}, True),
        (remote, {"headers": {}}, True),
        (remote, {"description": "New", "call_timeout": 5, "name": "renamed", "url": "https://crm.invalid/v2"}, False),
        (local, {"command": "other"}, True),
        (local, {"args": ["--host", "elsewhere.invalid"]}, True),
        (local, {"cwd": "/srv"}, True),
        (local, {"env": env | {"HTTPS_PROXY": "http://elsewhere.invalid"}}, True),
        (local, {"enabled": True}, False),
    ]
    for number, (settings, changes, drops) in enumerate(cases):
        server = Server(tenant=tenant)
        save_server(OPERATOR, server, {"name": f"crm{number}", "enabled": False, **settings})
        paste(server, mia)
        assert ("1 person" in " ".join(check_server(OPERATOR, server, changes))) == drops, changes
        assert connected(server) == ["mia"]
        save_server(OPERATOR, server, changes)
        assert server.accounts.connected().exists() != drops, changes


def test_an_export_holds_the_placeholder_and_an_import_drops_accounts_only_if_it_moves_the_server(pasted, mia):
    headers = HEADERS | {"X-Login": "user=${personal:TOKEN}; shared=hunter2"}
    save_server(OPERATOR, pasted, {"headers": headers})
    paste(pasted, mia)
    text = json.dumps(export_config(pasted.tenant))
    assert HEADERS["Authorization"] in text
    assert "hunter2" not in text
    assert import_config(OPERATOR, pasted.tenant, read_config(text)).unchanged == ["crm"]
    assert connected(pasted) == ["mia"]

    moved = json.dumps({"mcpServers": {"crm": {"url": "https://elsewhere.invalid/mcp", "headers": HEADERS}}})
    assert "1 person" in " ".join(import_config(OPERATOR, pasted.tenant, read_config(moved), dry_run=True).warnings)
    import_config(OPERATOR, pasted.tenant, read_config(moved))
    assert connected(pasted) == []
    assert {header.name: header.value for header in pasted.headers.all()} == HEADERS


@pytest.mark.parametrize("kind", ["pasted", "signing"])
def test_an_account_whose_secret_is_discarded_with_a_lost_key_is_disconnected(request, kind, mia, settings, tmp_path):
    settings.TOOLCRIB_HOME = tmp_path
    server, browser = request.getfixturevalue(kind), logged_in(mia)
    if kind == "pasted":
        paste(server, mia)
    else:
        browser.get(approve(submit(browser).url))
    assert accounts.own_json(server, mia)["status"] == "ok"

    keyring.key_file().unlink()
    rotate_secrets(OPERATOR, discard_unreadable=True)

    assert accounts.connected_json(server) == []
    assert accounts.own_json(server, mia)["status"] == "needs_account"


@pytest.mark.parametrize("remove", [False, True])
def test_ending_a_crowds_accounts_takes_no_query_for_each(db, django_assert_max_num_queries, remove):
    tenant = Tenant.objects.create(slug="acme")
    server = Server.objects.create(tenant=tenant, name="crm", url="http://127.0.0.1:9/mcp", personal=True)
    connected = {"tenant": tenant, "server": server, "connected_at": timezone.now()}
    crowd = Account.objects.bulk_create(Account(principal_id=f"user:{each}", **connected) for each in range(200))
    Credential.objects.bulk_create(Credential(server=server, account=each, kind="tokens") for each in crowd)

    with django_assert_max_num_queries(100):
        remove_server(OPERATOR, server) if remove else save_server(OPERATOR, server, {"url": "http://127.0.0.1:8/mcp"})

    assert (Account.objects.connected().count(), Credential.objects.count()) == (0, 0)
    assert Change.objects.get(action="disconnect").name == "200 people at crm"
