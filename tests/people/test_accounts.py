"""Connecting a person's own account, and what ends it."""

import json
from ipaddress import ip_network

import pytest
from click.testing import CliRunner
from django.contrib.messages import get_messages
from django.core.exceptions import PermissionDenied
from django.test import Client

from routerapp.admin.base import page_url
from routerapp.cli.main import main
from routerapp.control.access.members import remove_member
from routerapp.control.access.tokens import add_token
from routerapp.control.access.users import remove_user
from routerapp.control.actor import Actor
from routerapp.control.importing import export_config, import_config, read_config
from routerapp.control.maintenance.doctor import check_tenants
from routerapp.control.maintenance.rotation import rotate_secrets
from routerapp.control.servers import accounts, sign_in
from routerapp.control.servers.changes import check_server, remove_server, save_server
from routerapp.control.servers.inspection import inspect_server
from routerapp.core.errors import ToolcribError
from routerapp.store.specs import state_of
from tenants import keyring
from tenants.models import Account, Change, Credential, Server, Tenant
from tests.admin.teams import add_member, logged_in
from tests.api.world import Caller, everything_stored
from tests.harness.oauth import OPERATOR, approve
from tests.servers.authorization import Grant

pytest_plugins = ["tests.harness.oauth"]

HOST = {"host": "127.0.0.1:8000"}
HEADERS = {"Authorization": "Bearer ${personal:TOKEN}"}
TOKEN = "pasted-${HOME}-7c1f"
LINK = "/me/accounts/acme/crm/"


@pytest.fixture
def acme(oauth, provider, settings):
    settings.TOOLCRIB_ALLOWED_NETWORKS = (ip_network("127.0.0.1/32"),)
    provider.access_tokens[TOKEN] = Grant("someone", "read")
    return Tenant.objects.create(slug="acme")


@pytest.fixture
def pasted(acme, oauth):
    return oauth.server(headers=HEADERS, host_access=False)


@pytest.fixture
def signing(acme, oauth):
    return oauth.server(personal=True, host_access=False)


@pytest.fixture
def mia(acme):
    return add_member(acme, "mia", "member")


@pytest.fixture
def ada(acme):
    return add_member(acme, "ada", "admin")


def paste(server, user, token=TOKEN):
    return accounts.save_values(Actor.of(user, "web"), server, user, {"TOKEN": token})


def submit(browser, **form):
    return browser.post(LINK, {"seal": browser.get(LINK).context["seal"], **form}, headers=HOST)


def sign_in_as(user):
    browser = logged_in(user)
    return browser.get(approve(submit(browser).url), follow=True)


def api_of(user):
    return Caller(add_token(OPERATOR, user, {})[1])


def connected(server):
    return [each["user"] for each in accounts.connected_json(server)]


def test_a_pasted_value_is_sent_as_it_is_and_is_shown_and_stored_nowhere(pasted, protected, mia, ada):
    save_server(OPERATOR, pasted, {"host_access": True})
    browser = logged_in(mia)
    assert submit(browser, **{"value-TOKEN": f" {TOKEN} "}).url == LINK
    assert protected.requests[-1].headers["Authorization"] == f"Bearer {TOKEN}"
    pages = [browser.get(LINK), browser.get("/me/"), logged_in(ada).get(page_url(pasted))]
    assert "Connected." in pages[0].text
    assert [page.text.count("Disconnect</button>") for page in pages] == [1, 1, 1]
    shown = [*(page.text for page in pages), api_of(mia).get("/me/accounts"), export_config(pasted.tenant)]
    assert "7c1f" not in str([*shown, list(Change.objects.values())])
    assert list(Change.objects.filter(kind="account").values_list("actor", "action", "name")) == [
        ("mia", "connect", "mia at crm")
    ]


@pytest.mark.parametrize(
    "values",
    [
        *({"TOKEN": text} for text in ("7c1f\r\nX-Other: 1", "7c1f\0", "7c1f\ud800", " ", "7c1f" * 2049)),
        {},
        {"TOKEN": "fine", "OTHER": "7c1f"},
    ],
)
def test_values_that_cannot_be_sent_are_refused_without_being_repeated(db, values):
    server = Server(tenant=Tenant.objects.create(slug="acme"))
    save_server(OPERATOR, server, {"name": "crm", "url": "https://crm.invalid/mcp", "headers": HEADERS})
    error = api_of(add_member(server.tenant, "mia", "member")).refused(
        422, "PUT", "/me/accounts/acme/crm", {"values": values}
    )
    assert "7c1f" not in str(error)


def test_a_page_that_named_another_destination_stores_nothing(pasted, mia):
    browser = logged_in(mia)
    seal = browser.get(LINK).context["seal"]
    save_server(OPERATOR, pasted, {"url": "https://elsewhere.invalid/mcp", "headers": HEADERS})
    page = browser.post(LINK, {"seal": seal, "value-TOKEN": TOKEN}, follow=True).text
    assert "was changed while this page was open" in page
    assert "https://elsewhere.invalid" in page
    assert connected(pasted) == []


def test_the_link_logs_nobody_in_and_reaches_only_ones_own_account(pasted, mia, ada):
    paste(pasted, mia)
    outsider = add_member(Tenant.objects.create(slug="rival"), "otto", "admin")
    viewer, teammate = add_member(pasted.tenant, "vic", "viewer"), add_member(pasted.tenant, "tom", "member")
    form = {"seal": accounts.seal_of(pasted), "value-TOKEN": "another"}
    before = everything_stored()[Account]
    for url in (LINK, f"{LINK}test/", f"{LINK}disconnect/"):
        assert Client().post(url, form).url.startswith("/login/?next=")
        assert [logged_in(user).post(url, form).status_code for user in (outsider, viewer)] == [404, 404]
    for user in (outsider, viewer):
        api_of(user).refused(404, "PUT", "/me/accounts/acme/crm", {"values": {"TOKEN": "another"}})
        assert api_of(user).get("/me/accounts") == []
    for user in (teammate, ada):
        assert [each["status"] for each in api_of(user).get("/me/accounts")] == ["needs_account"]
        logged_in(user).post(f"{LINK}disconnect/")
        for act in (accounts.inspect_account, lambda *who: accounts.save_values(*who, {"TOKEN": "another"})):
            with pytest.raises(PermissionDenied):
                act(Actor.of(user, "web"), pasted, mia)
    for user, status in ((outsider, 404), (teammate, 404), (viewer, 403)):
        api_of(user).refused(status, "DELETE", "/tenants/acme/servers/crm/accounts/mia")
    assert everything_stored()[Account] == before


def test_only_the_person_who_began_a_sign_in_can_finish_it(signing, provider, mia, ada):
    browser, other = logged_in(mia), logged_in(ada)
    submit(other)
    callback = approve(submit(browser).url)
    assert [each.get(callback).status_code for each in (other, Client(), logged_in(mia))] == [403] * 3
    assert provider.sent_to("token") == connected(signing) == []
    assert "repeat the call" in browser.get(callback, follow=True).text
    assert connected(signing) == ["mia"]
    assert not signing.credentials.filter(account=None, kind="tokens").exists()


def test_an_admin_sees_who_is_connected_and_disconnects_them_but_reads_no_error(pasted, mia, ada):
    admin, listed = api_of(ada), "/tenants/acme/servers/crm/accounts"
    for disconnect in (
        lambda: admin.ok("DELETE", f"{listed}/mia"),
        lambda: logged_in(ada).post(page_url(pasted, "disconnect"), {"user": "mia"}),
    ):
        assert api_of(mia).ok("PUT", "/me/accounts/acme/crm", {"values": {"TOKEN": TOKEN}})["status"] == "ok"
        Account.objects.update(reason="It said 7c1f", stderr_tail="7c1f")
        assert [(each["user"], each["status"]) for each in admin.get(listed)] == [("mia", "ok")]
        assert "7c1f" not in str([admin.get(listed), logged_in(ada).get(page_url(pasted)).text])
        disconnect()
        assert admin.get(listed) == []


def test_an_admins_own_test_takes_the_sample_listing_and_borrows_no_account(pasted, protected, mia, ada):
    paste(pasted, mia)
    protected.requests.clear()
    assert LINK in api_of(ada).ok("POST", "/tenants/acme/servers/crm/test")["error"]
    assert "personal" in str(inspect_server(OPERATOR, pasted).error)
    assert [each.status for each in check_tenants(OPERATOR, [pasted.tenant], print)] == ["warning"]
    assert (protected.requests, state_of(pasted).listing) == ([], None)

    paste(pasted, ada)
    assert len(api_of(ada).get("/tenants/acme/servers/crm/tools")) == 3
    assert [each.status for each in check_tenants(OPERATOR, [pasted.tenant], print)] == ["ok"]

    paste(pasted, ada, "a wrong one")
    assert not api_of(ada).ok("POST", "/tenants/acme/servers/crm/test")["ok"]
    assert api_of(ada).get("/tenants/acme/servers/crm")["status_reason"] == ""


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
        assert server.accounts.exists() != drops, changes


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


def test_values_and_tokens_are_encrypted_again_by_a_rotation(acme, oauth, mia, settings, tmp_path):
    settings.TOOLCRIB_HOME = tmp_path
    server = oauth.server(personal=True, headers={"X-Key": "${personal:TOKEN}"})
    browser = logged_in(mia)
    browser.get(approve(submit(browser, **{"value-TOKEN": TOKEN}).url))
    rotate_secrets(OPERATOR)
    keyring.key_file().write_text(keyring.key_file().read_text().split()[0])
    assert accounts.inspect_account(Actor.of(mia, "web"), server, mia).error is None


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


def test_the_command_line_sets_lists_and_removes_an_account(pasted, mia):
    def run(*arguments, input=None):
        result = CliRunner().invoke(main, ["-t", "acme", *arguments], input=input, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    run("account", "set", "crm", "--user", "mia", "TOKEN=-", input=f"{TOKEN}\n")
    assert [(each["user"], each["status"]) for each in json.loads(run("account", "list", "--json"))] == [("mia", "ok")]
    assert "7c1f" not in run("get", "crm", "--reveal")
    run("account", "remove", "crm", "--user", "mia")
    assert json.loads(run("account", "list", "--json")) == []
