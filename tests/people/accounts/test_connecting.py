"""Connecting a person's own account, and who sees it."""

import json

import pytest
from click.testing import CliRunner
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.test import Client
from django.utils import timezone
from mcp.client.oauth import issuer_hash

from routerapp.admin.base import page_url
from routerapp.cli.main import main
from routerapp.control.actor import Actor
from routerapp.control.importing import export_config
from routerapp.control.maintenance.doctor import check_tenants
from routerapp.control.maintenance.rotation import rotate_secrets
from routerapp.control.servers import accounts
from routerapp.control.servers.changes import save_server
from routerapp.control.servers.inspection import inspect_server
from routerapp.store.specs import state_of
from tenants import keyring
from tenants.models import Account, Change, Server, Tenant
from tests.admin.teams import add_member, logged_in
from tests.api.world import everything_stored
from tests.harness.oauth import OPERATOR, approve
from tests.people.accounts.steps import HEADERS, HOST, LINK, MARK, TOKEN, api_of, connected, paste, sign_in_as, submit

pytest_plugins = ["tests.harness.oauth"]


def test_a_pasted_value_is_sent_as_it_is_and_is_shown_and_stored_nowhere(pasted, protected, mia, ada):
    save_server(OPERATOR, pasted, {"host_access": True})
    browser = logged_in(mia)
    assert submit(browser, **{"value-TOKEN": f" {TOKEN} "}).url == LINK
    assert protected.requests[-1].headers["Authorization"] == f"Bearer {TOKEN}"
    pages = [browser.get(LINK), browser.get("/me/"), logged_in(ada).get(page_url(pasted))]
    assert "Connected." in pages[0].text
    assert [page.text.count("Disconnect</button>") for page in pages] == [1, 1, 1]
    shown = [*(page.text for page in pages), api_of(mia).get("/me/accounts"), export_config(pasted.tenant)]
    assert MARK not in str([*shown, list(Change.objects.values())])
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


def test_a_mistyped_value_replaces_only_one_that_the_server_has_rejected(pasted, provider, mia):
    paste(pasted, mia)
    api, wrong = api_of(mia), {"values": {"TOKEN": "mistyped"}}
    assert "stored one stays" in api.refused(422, "PUT", "/me/accounts/acme/crm", wrong)["message"]
    done = CliRunner().invoke(main, ["-t", "acme", "account", "set", "crm", "--user", "mia", "TOKEN=mistyped"])
    assert (done.exit_code, "stored one stays" in done.stderr) == (1, True)
    assert api.ok("POST", "/me/accounts/acme/crm/test")["status"] == "ok"

    provider.access_tokens.clear()
    api.ok("POST", "/me/accounts/acme/crm/test")
    api.ok("PUT", "/me/accounts/acme/crm", wrong)
    assert pasted.accounts.get().values == wrong["values"]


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
        Account.objects.update(reason=f"It said {MARK}", stderr_tail=MARK)
        assert [(each["user"], each["status"]) for each in admin.get(listed)] == [("mia", "ok")]
        assert MARK not in str([admin.get(listed), logged_in(ada).get(page_url(pasted)).text])
        disconnect()
        assert admin.get(listed) == []


def test_an_admins_own_test_takes_the_sample_listing_and_borrows_no_account(pasted, provider, protected, mia, ada):
    paste(pasted, mia)
    protected.requests.clear()
    assert LINK in api_of(ada).ok("POST", "/tenants/acme/servers/crm/test")["error"]
    assert "personal" in str(inspect_server(OPERATOR, pasted).error)
    assert [each.status for each in check_tenants(OPERATOR, [pasted.tenant], print)] == ["warning"]
    assert (protected.requests, state_of(pasted).listing) == ([], None)

    paste(pasted, ada)
    assert len(api_of(ada).get("/tenants/acme/servers/crm/tools")) == 3
    assert [each.status for each in check_tenants(OPERATOR, [pasted.tenant], print)] == ["ok"]

    provider.access_tokens.clear()
    assert not api_of(ada).ok("POST", "/tenants/acme/servers/crm/test")["ok"]
    assert api_of(ada).get("/tenants/acme/servers/crm")["status_reason"] == ""


def test_values_and_tokens_are_encrypted_again_by_a_rotation(acme, oauth, mia, settings, tmp_path):
    settings.TOOLCRIB_HOME = tmp_path
    server = oauth.server(personal=True, headers={"X-Key": "${personal:TOKEN}"})
    browser = logged_in(mia)
    browser.get(approve(submit(browser, **{"value-TOKEN": TOKEN}).url))
    rotate_secrets(OPERATOR)
    keyring.key_file().write_text(keyring.key_file().read_text().split()[0])
    assert accounts.inspect_account(Actor.of(mia, "web"), server, mia).error is None


def test_the_command_line_sets_lists_and_removes_an_account(pasted, mia):
    def run(*arguments, input=None):
        result = CliRunner().invoke(main, ["-t", "acme", *arguments], input=input, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    run("account", "set", "crm", "--user", "mia", "TOKEN=-", input=f"{TOKEN}\n")
    assert [(each["user"], each["status"]) for each in json.loads(run("account", "list", "--json"))] == [("mia", "ok")]
    assert MARK not in run("get", "crm", "--reveal")
    run("account", "remove", "crm", "--user", "mia")
    assert json.loads(run("account", "list", "--json")) == []


@pytest.mark.parametrize("own_client", [False, True])
def test_a_sign_in_starts_although_only_a_refused_call_names_the_metadata(
    signing, protected, provider, mia, own_client
):
    protected.guards_only_calls, protected.metadata_path = True, "/elsewhere"
    if own_client:
        callback = f"http://{HOST['host']}/oauth/callback/{issuer_hash(provider.issuer)}"
        save_server(OPERATOR, signing, {"client_id": "known", "client_secret": provider.add_client("known", callback)})
    sign_in_as(mia)
    assert connected(signing) == ["mia"]
    assert provider.sent_to("authorize")[0].query["scope"] == "read"
    assert protected.calls == []


def test_a_servers_page_lists_a_hundred_of_its_people_and_finds_the_others(admin_client):
    tenant = Tenant.objects.create(slug="acme")
    server = Server.objects.create(tenant=tenant, name="crm", url="http://127.0.0.1:9/mcp", personal=True)
    users = User.objects.bulk_create(User(username=f"person-{each:03}") for each in range(150))
    connected = {"tenant": tenant, "server": server, "connected_at": timezone.now()}
    Account.objects.bulk_create(Account(user=each, principal_id=f"user:{each.pk}", **connected) for each in users)

    page, found = (admin_client.get(page_url(server), {"person": name}).text for name in ("", "ON-149"))

    assert "Connected people (150)" in page
    assert (page.count('name="user"'), found.count('name="user"'), 'value="person-149"' in found) == (100, 1, True)
