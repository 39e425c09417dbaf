"""No form loses a change that was made elsewhere, and none acts twice."""

import json
import time
from datetime import timedelta

import pytest
from django.contrib import admin
from django.contrib.auth.models import User
from django.db import connection, transaction
from django.db.models import F
from django.urls import resolve
from playwright.sync_api import expect

from routerapp.admin.base import page_url
from routerapp.control.access.apps import save_app
from routerapp.control.access.keys import rotate_key, save_key
from routerapp.control.access.members import save_member
from routerapp.control.access.users import save_user
from routerapp.control.library import save_entry
from routerapp.control.rules.changes import save_rule
from routerapp.control.servers.changes import save_server
from routerapp.control.tenants import save_tenant
from routerapp.control.webhooks import set_webhook, webhook_of
from tenants.models import App, AuditRow, Change, Key, LibraryEntry, Membership, Rule, Server, Submission, Tenant, Token
from tenants.models.bearer import digest_of
from tests.admin.access.test_roles import edits, stored
from tests.admin.forms import errors_of, fields_of, submit
from tests.admin.teams import OPERATOR, REMOTE_URL, SECRET, logged_in, set_tools, tool
from tests.admin.test_tenants import secret_on
from tests.admin.walk import rows_of

ADD_KEY = "/admin/tenants/key/add/"
# For each model: how control saves it, a change made elsewhere, and one typed into the open page.
CHANGES = {
    Tenant: (save_tenant, {"rate_limit": "5/minute", "groups": {"a": ["b"]}}, {"name": "typed"}),
    Server: (save_server, {"disabled_tools": ["big"], "enabled": False}, {"description": "typed"}),
    LibraryEntry: (save_entry, {"disabled_tools": ["big"], "pin_tools": True}, {"description": "typed"}),
    Key: (save_key, {"read_only": True, "allowed_tools": [], "expires_at": "2099-01-01T00:00Z"}, {"name": "typed"}),
    App: (save_app, {"read_only": True, "allowed_tools": []}, {"rate_limit": "7/minute"}),
    Rule: (save_rule, {"watch": True, "except_tools": ["*_write"]}, {"message": "typed"}),
    User: (save_user, {"is_active": False}, {"first_name": "typed"}),
    Membership: (lambda actor, row, new: save_member(actor, row.tenant, row.user, **new), {"role": "viewer"}, {}),
}


def values_of(row, names):
    return type(row).objects.values(*names).get(pk=row.pk)


def test_every_form_keeps_a_change_made_elsewhere_and_acts_once(operator, ours):
    request = operator.get("/admin/").wsgi_request
    for model in [model for model, pages in admin.site._registry.items() if pages.has_change_permission(request)]:
        save, elsewhere, typed = CHANGES[model]
        row = rows_of(ours, model).order_by("pk").first()
        with transaction.atomic():
            opened = fields_of(operator.get(page_url(row)))
            save(OPERATOR, row, elsewhere)
            expected = values_of(row, elsewhere) | typed
            assert operator.post(page_url(row), opened | typed).status_code == 302, model
            assert values_of(row, expected) == expected
            transaction.set_rollback(True)

    acted = set()
    for url, form in edits(operator, ours).items():
        route = resolve(url.partition("?")[0]).url_name
        if route.endswith(("_test", "_try")):  # these start a server, and the browser test has them
            continue
        form["csrfmiddlewaretoken"] = "as on any page"
        if route == "tenants_token_add":
            form["user"] = ours.admin.pk
        with transaction.atomic():
            before = stored(ours.viewer)
            first = operator.post(url, form)
            after = stored(ours.viewer)
            second = operator.post(url, form)
            assert stored(ours.viewer) == after, url
            if after != before:
                acted.add(route)
                assert (second.content, second.get("Location")) == (first.content, first.get("Location")), url
            transaction.set_rollback(True)
    assert acted >= {f"tenants_{each}" for each in ("key_add", "key_rotate", "token_add", "tenant_webhook")}


def test_an_import_acts_once(operator, ours):
    url = "/admin/tenants/server/import/"
    pasted = {"tenant": ours.tenant.pk, "config": json.dumps({"mcpServers": {"new": {"url": REMOTE_URL}}})}
    form = fields_of(operator.get(url)) | pasted | fields_of(operator.post(url, pasted)) | {"_import": ""}
    operator.post(url, form)
    Server.objects.get(name="new").delete()
    assert "Added 1 server" in operator.post(url, form, follow=True).text
    assert not Server.objects.filter(name="new").exists()


def test_two_changes_to_one_setting_are_refused_with_both_and_saving_again_decides(operator, ours):
    url = page_url(ours.remote)
    opened = fields_of(operator.get(url))
    theirs = {"description": "theirs", "url": f"{REMOTE_URL}/a?token=their-9", "client_secret": "their-9"}
    save_server(OPERATOR, ours.remote, theirs | {"disabled_tools": ["big"]})
    mine = {"description": "mine", "url": f"{REMOTE_URL}/b?token=mine-9", "client_secret": "mine-9"}
    refused = operator.post(url, opened | mine)
    assert set(errors_of(refused)) == set(mine)
    assert 'It is now "theirs", and you entered "mine"' in errors_of(refused)["description"][0]
    assert "their-9" not in refused.text
    assert "mine-9" not in refused.text
    assert values_of(ours.remote, theirs) == theirs

    save_server(OPERATOR, ours.remote, {"description": "a third"})
    refused = operator.post(url, fields_of(refused))
    assert set(errors_of(refused)) == {"description"}
    operator.post(url, fields_of(refused))
    assert values_of(ours.remote, [*mine, "disabled_tools"]) == mine | {"disabled_tools": ["big"]}


def test_the_same_change_from_two_places_is_no_conflict(operator, ours):
    opened = fields_of(operator.get(page_url(ours.key)))
    save_key(OPERATOR, ours.key, {"rate_limit": "5/minute"})
    assert operator.post(page_url(ours.key), opened | {"rate_limit": "5/minute"}).status_code == 302


def test_header_rows_merge_with_those_changed_elsewhere(operator, ours):
    url = page_url(ours.remote)
    save_server(OPERATOR, ours.remote, {"headers": {"Gone": "1", "Mine": "1", "Both": "1", "Theirs": "1"}})
    opened = fields_of(operator.get(url))
    save_server(OPERATOR, ours.remote, {"headers": {"Mine": "1", "Both": "2", "Theirs": "2", "Added": "2"}})
    refused = operator.post(url, opened | {"headers-1-value": "3", "headers-2-value": "3"})
    (problem,) = errors_of(refused)["__all__"]
    assert problem.startswith("Both: This was changed elsewhere")
    operator.post(url, fields_of(refused))
    headers = {header.name: header.value for header in ours.remote.headers.all()}
    assert headers == {"Mine": "3", "Both": "3", "Theirs": "2", "Added": "2"}


def test_a_webhook_set_elsewhere_is_not_replaced_unseen(operator, ours):
    url = page_url(ours.tenant, "webhook")
    opened = fields_of(operator.get(url))
    theirs = set_webhook(OPERATOR, ours.tenant, f"{REMOTE_URL}/theirs").secret
    refused = operator.post(url, opened | {"url": REMOTE_URL})
    assert "while this page was open" in refused.text
    assert webhook_of(ours.tenant).secret == theirs
    assert secret_on(operator.post(url, fields_of(refused))) == webhook_of(ours.tenant).secret != theirs


@pytest.fixture
def signed_in(ours):
    server = Server(tenant=ours.tenant)
    save_server(OPERATOR, server, {"name": "wiki", "url": REMOTE_URL})

    def sign_in():
        Server.objects.filter(pk=server.pk).update(oauth_grant="authorization_code")
        server.credentials.create(kind="tokens")

    return server, sign_in


def test_a_page_opened_before_a_sign_in_keeps_it(operator, signed_in):
    server, sign_in = signed_in
    opened = fields_of(operator.get(page_url(server)))
    sign_in()
    assert operator.post(page_url(server), opened | {"description": "typed"}).status_code == 302
    assert server.credentials.exists()


def test_a_change_that_drops_the_sign_in_asks_first(operator, signed_in):
    server, sign_in = signed_in
    sign_in()
    asked = submit(operator, server, url=f"{REMOTE_URL}/v2")
    assert "signs wiki out" in asked.text
    assert (server.url, server.credentials.count()) == (REMOTE_URL, 1)
    assert "signs wiki out" in operator.post(page_url(server), fields_of(asked), follow=True).text
    assert not server.credentials.exists()


def test_a_refused_form_keeps_the_password(operator):
    url, password = "/admin/auth/user/add/", " long enough, and rare "
    refused = submit(operator, url, username="no spaces", password=password)
    assert password.strip() not in refused.text
    operator.post(url, fields_of(refused) | {"username": "fine"})
    assert User.objects.get(username="fine").check_password(password)


def test_a_repeat_shows_a_secret_only_while_it_is_valid_and_recent(operator, ours):
    form = fields_of(operator.get(ADD_KEY)) | {"name": "ci"}
    secret = secret_on(operator.post(ADD_KEY, form))
    assert secret_on(operator.post(ADD_KEY, form)) == secret
    assert secret not in str(list(Submission.objects.values()))
    assert secret not in logged_in(ours.admin).post(ADD_KEY, form).text
    rotate_key(OPERATOR, Key.objects.get(name="ci"))
    page = operator.post(ADD_KEY, form, follow=True).text
    assert "changed since" in page
    assert secret not in page

    Submission.objects.update(expires_at=F("expires_at") - timedelta(minutes=11))
    assert "no longer kept" in operator.post(ADD_KEY, form, follow=True).text
    assert Change.objects.filter(kind="key", action="add", name="ci").count() == 1


def test_double_click_reload_and_back_in_a_browser(served, operator, ours, page):
    page.context.add_cookies([{"name": n, "value": c.value, "url": served.url} for n, c in operator.cookies.items()])

    def click_twice(name):
        """The second click comes while the first post waits for the database, so the browser drops that one."""
        page.get_by_role("button", name=name, exact=True).hover()
        with transaction.atomic():
            if connection.vendor == "postgresql":  # on SQLite, the transaction is the lock
                connection.cursor().execute("LOCK TABLE tenants_submission")
            # Each click waits for its post. Two that a busy page handles together would send only one.
            for pause in (0, 0.2):
                time.sleep(pause)
                with page.expect_request(lambda request: request.method == "POST"):
                    page.mouse.down()
                    page.mouse.up()

    page.goto(f"{served.url}/admin/tenants/token/add/")
    page.get_by_label("Name", exact=True).fill("twice")
    click_twice("Save")
    secret = page.locator("#secret").inner_text()
    page.reload()
    expect(page.locator("#secret")).to_have_text(secret)
    assert Token.objects.get(name="twice").digest == digest_of(secret)

    set_tools(ours.local, [tool("echo")])
    page.goto(f"{served.url}{page_url(ours.local, 'try')}?tool=echo")
    page.get_by_label("text").first.fill("once")
    click_twice("Call the tool")
    expect(page.locator("#result")).to_contain_text("once")
    page.reload()
    expect(page.locator("#result")).to_contain_text("once")
    assert AuditRow.objects.filter(tool="echo").count() == 1

    page.goto(served.url + page_url(ours.remote))
    page.goto(f"{served.url}/admin/")
    save_server(OPERATOR, ours.remote, {"disabled_tools": ["big"], "enabled": False})
    page.go_back()
    page.get_by_label("Description").fill("typed")
    page.get_by_text("Add another Header").click()
    page.locator("[name=headers-1-name]").fill("X-New")
    page.locator("[name=headers-1-value]").fill(SECRET)
    page.get_by_text("Timeouts and protocol").click()
    page.get_by_label("Call timeout").fill("-1")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.locator(".field-call_timeout .errorlist")).to_be_visible()
    assert SECRET not in page.content()
    page.get_by_label("Call timeout").fill("9")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_text("Saved the server")).to_be_visible()
    expected = {"description": "typed", "call_timeout": 9, "disabled_tools": ["big"], "enabled": False}
    assert values_of(ours.remote, expected) == expected
    assert ours.remote.headers.get(name="X-New").value == SECRET
