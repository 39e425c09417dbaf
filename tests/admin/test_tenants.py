"""The home page, the tenant's page, and its keys and people."""

import re
from datetime import timedelta

from django.contrib.auth.models import User
from django.utils import timezone

from routerapp.admin.base import page_url
from routerapp.control.tenants import save_tenant
from tenants.models import HourlyUsage, Key, Tenant
from tenants.models.bearer import digest_of
from tests.admin.forms import errors_of, submit
from tests.admin.teams import OPERATOR, add_call, logged_in, set_tools, tool


def test_the_three_steps_show_until_the_first_call(operator):
    tenant = save_tenant(OPERATOR, Tenant(), {"slug": "fresh"})
    submit(operator, "/admin/tenants/key/add/", name="first")
    assert "Three steps" in operator.get("/admin/").text
    add_call(tenant, "server", "tool", "first")
    assert "Three steps" not in operator.get("/admin/").text


def test_home_counts_only_the_users_tenants_and_the_last_day(operator, ours, theirs):
    HourlyUsage.objects.update(calls=7, errors=2)
    HourlyUsage.objects.create(tenant=ours.tenant, hour=timezone.now() - timedelta(hours=25), calls=100)
    page = logged_in(ours.viewer).get("/admin/").text
    assert "7 calls, 2 errors" in page
    assert "<dt>Calls</dt><dd>7</dd>" in page
    assert "heron-remote is down." in page
    assert "<dt>Calls</dt><dd>14</dd>" in operator.get("/admin/").text


def test_the_tenant_page_names_the_servers_that_were_shortened(operator, ours):
    set_tools(ours.local, [tool(f"tool_number_{number}") for number in range(300)])
    page = operator.get(page_url(ours.tenant))
    assert "<strong>heron-local</strong> (one line)" in page.text
    assert page.context["seen"].views["router"].tokens * 10 < page.context["seen"].uncompressed_tokens


def test_only_what_a_model_reads_counts_as_tokens(operator, ours):
    def uncompressed(**more):
        set_tools(ours.local, [tool("draw", **more)])
        return operator.get(page_url(ours.tenant)).context["seen"].uncompressed_tokens

    assert uncompressed(icons=[{"src": "data:," + "x" * 500}]) == uncompressed() < uncompressed(description="x " * 99)


def test_one_click_makes_exactly_that_tool_direct(ours):
    set_tools(ours.local, [tool("get[0]*"), tool("get0")])
    add_call(ours.tenant, ours.local.name, "get[0]*", "heron-key")
    client = logged_in(ours.admin)
    use = client.post(page_url(ours.tenant, "make_direct"), {"tool": "heron-local/get[0]*"}, follow=True).context["use"]
    assert [(used.name, used.direct) for used, _ in use.most_used] == [("get[0]*", True)]
    assert ("get0", False) in [(unused.name, unused.direct) for unused in use.unused]


def test_a_tenant_admin_sets_limits_and_groups(ours):
    client = logged_in(ours.admin)
    assert "rate_limit" in errors_of(submit(client, ours.tenant, rate_limit="often"))
    submit(client, ours.tenant, rate_limit="600/minute", max_result_tokens="900", groups='{"b": ["x"], "a": ["y"]}')
    assert (ours.tenant.rate_limit, ours.tenant.max_result_tokens) == ("600/minute", 900)
    assert list(ours.tenant.groups) == ["b", "a"]
    submit(client, ours.tenant, groups="", max_result_tokens="")
    assert (ours.tenant.groups, ours.tenant.max_result_tokens) == ({}, None)


def secret_on(page):
    return re.search(r'id="secret">([^<]+)', page.text)[1]


def test_a_key_is_shown_once_inside_each_snippet_and_never_cached(ours):
    client = logged_in(ours.admin)
    typed = {"name": "ci", "read_only": "on", "rate_limit": "60/minute", "allowed_tools": "heron-local/*"}
    page = submit(client, "/admin/tenants/key/add/", typed, expires_at="2099-01-02T03:04")
    key, secret = Key.objects.get(name="ci"), secret_on(page)
    assert key.digest == digest_of(secret)
    assert (key.read_only, key.allowed_tools, key.expires_at.year) == (True, ["heron-local/*"], 2099)
    assert all(secret in snippet.text for snippet in page.context["snippets"])
    assert "<code>codex exec</code>" in page.text
    assert "`" not in page.text
    assert "no-store" in page["Cache-Control"]
    assert secret not in client.get(page_url(key)).text + str(client.cookies) + str(client.session.items())


def test_a_reload_does_not_rotate_a_key_again(operator, ours):
    url, form = page_url(ours.key, "rotate"), {"public_id": ours.key.public_id}
    secret = secret_on(operator.post(url, form))
    assert "rotated already" in operator.post(url, form, follow=True).text
    assert Key.objects.get().digest == digest_of(secret) != ours.key.digest


def test_a_revoked_key_can_no_longer_be_edited(operator, ours):
    operator.post(page_url(ours.key, "revoke"))
    assert submit(operator, ours.key, name="again").status_code == 403
    assert ours.key.status == "revoked"


def test_a_new_user_logs_in_and_sees_a_tenant_once_they_are_a_member(operator, ours, client):
    assert "password" in errors_of(submit(operator, "/admin/auth/user/add/", username="new", password="short"))
    submit(operator, "/admin/auth/user/add/", username="new", password="long enough, and rare")
    assert "not a member" in submit(client, "/admin/login/", username="new", password="long enough, and rare").text
    submit(logged_in(ours.admin), "/admin/tenants/membership/add/", user="new")
    assert client.get(page_url(ours.tenant)).status_code == 200


def test_an_operator_cannot_take_away_their_own_rights(operator):
    root = User.objects.get()
    submit(operator, root, is_superuser=None, is_active=None, email="root@example.com")
    assert (root.is_superuser, root.is_active, root.email) == (True, True, "root@example.com")
    assert operator.post(page_url(root, "delete"), {"post": "yes"}).status_code == 403


def test_the_tenant_page_has_the_note_for_codex_and_the_names_that_cursor_drops(operator, ours):
    assert "Cursor drops" not in operator.get(page_url(ours.tenant)).text
    set_tools(ours.local, [tool("a" * 33), tool("b" * 34)])
    page = operator.get(page_url(ours.tenant)).text
    assert f"toolcrib-heron, has 60 characters or more: heron-local_{'b' * 34}. In Cursor" in page
    assert "default_tools_approval_mode" in page
