"""What the logs, the history and the totals say after things are renamed, removed or refused."""

import json
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.utils import timezone

from routerapp.admin.base import page_url
from routerapp.admin.logs import base
from routerapp.control.access.keys import revoke_key
from routerapp.control.access.members import remove_member
from routerapp.control.access.tokens import add_token, revoke_token
from routerapp.control.access.users import remove_user, save_user
from routerapp.control.actor import Actor
from routerapp.control.servers.changes import remove_server, save_server
from routerapp.control.tenants import remove_tenant, save_tenant
from routerapp.control.webhooks import remove_webhook
from routerapp.store.announcements import record_delivery
from tenants.models import AuditRow, Change, Key, Tenant, ToolUsage
from tests.admin.forms import fields_of, submit
from tests.admin.teams import OPERATOR, REMOTE_URL, SECRET, add_call, add_local_server, add_member, logged_in

AUDIT, HISTORY = "/admin/tenants/auditrow/", "/admin/tenants/change/"


def listed(client, url, **query):
    return client.get(url, query or None, follow=True).context["cl"].result_list


def removed(kind, name):
    details = Change.objects.get(action="remove", kind=kind, name=name).details
    assert SECRET not in json.dumps(details)
    return {setting: change["old"] for setting, change in details.items()}


def test_a_renamed_server_keeps_its_calls_history_and_usage_from_one_that_takes_its_name(operator, ours):
    call = AuditRow.objects.get()
    save_server(OPERATOR, ours.local, {"name": "renamed"})
    successor = add_local_server(ours.tenant, "heron-local")

    assert listed(operator, AUDIT, server="renamed") == [call]
    assert listed(operator, AUDIT, server="heron-local") == []
    assert "Now named renamed" in operator.get(page_url(call)).text
    assert [row.action for row in listed(operator, page_url(ours.local, "history"))] == ["change", "add"]
    assert [row.action for row in listed(operator, page_url(successor, "history"))] == ["add"]
    most_used = operator.get(page_url(ours.tenant)).context["use"].most_used
    assert [(tool.server, calls) for tool, calls in most_used] == [("renamed", 1)]


def test_a_renamed_person_keeps_their_calls_and_history_from_one_who_takes_their_name(operator, ours):
    def actions(url, **query):
        return [(row.action, row.kind) for row in listed(operator, url, **query)]

    call = add_call(ours.tenant, "heron-local", "read", "laptop", user="heron-admin")
    save_tenant(Actor.of(ours.admin, "admin"), ours.tenant, {"name": "Herons"})
    save_user(OPERATOR, ours.admin, {"username": "ann"})
    successor = add_member(ours.tenant, "heron-admin", "viewer")

    assert (listed(operator, AUDIT, person="ann"), listed(operator, AUDIT, person="heron-admin")) == ([call], [])
    assert (actions(HISTORY, actor="ann"), actions(HISTORY, actor="heron-admin")) == ([("change", "tenant")], [])
    assert actions(page_url(ours.admin, "history")) == [("change", "user"), ("add", "user")]
    assert actions(page_url(successor, "history")) == [("add", "user")]
    for user in (ours.admin, successor):
        [added] = listed(operator, page_url(user.memberships.get(), "history"))
        assert added.details["role"]["new"] == user.memberships.get().role


def test_a_removed_persons_name_finds_their_calls_although_someone_in_another_tenant_takes_it(operator, ours, theirs):
    call = add_call(ours.tenant, "heron-local", "read", "laptop", user="heron-viewer")
    remove_user(OPERATOR, ours.viewer)
    add_member(theirs.tenant, "heron-viewer", "member")

    assert listed(logged_in(ours.admin), AUDIT, person="heron-viewer") == [call]


def test_two_tokens_of_one_name_have_a_history_each(operator, ours):
    first, second = (add_token(OPERATOR, ours.admin, {"name": "ci"})[0] for _ in range(2))
    revoke_token(OPERATOR, first)

    assert [row.action for row in listed(operator, page_url(first, "history"))] == ["revoke", "add"]
    assert [row.action for row in listed(operator, page_url(second, "history"))] == ["add"]


def test_a_removed_servers_name_finds_its_calls_until_another_takes_it(operator, ours):
    remove_server(OPERATOR, ours.local)
    assert len(listed(operator, AUDIT, server="heron-local")) == 1

    add_local_server(ours.tenant, "heron-local")
    assert listed(operator, AUDIT, server="heron-local") == []
    assert operator.get(page_url(ours.tenant)).context["use"].most_used == []


def test_only_an_operator_finds_a_removed_tenant_that_was_renamed_and_whose_slug_is_taken(operator, ours, theirs):
    call, handle = AuditRow.objects.get(tenant=theirs.tenant), f"okapi~{theirs.tenant.pk}"
    save_tenant(OPERATOR, theirs.tenant, {"slug": "okapi"})
    remove_tenant(OPERATOR, theirs.tenant)
    save_tenant(OPERATOR, Tenant(), {"slug": "okapi"})

    assert f"{AUDIT}?tenant={handle}" in operator.get("/admin/tenants/tenant/").text
    assert f"?tenant={handle}" in operator.get(page_url(call)).text
    assert listed(operator, AUDIT, tenant=handle) == [call]
    assert str(listed(operator, HISTORY, tenant=handle)[0]) == "remove tenant okapi"
    assert listed(operator, AUDIT, tenant="okapi") == []
    member = logged_in(ours.admin)
    assert "okapi" not in member.get("/admin/tenants/tenant/").text
    assert listed(member, AUDIT, tenant=handle) == listed(member, HISTORY, tenant=handle) == []


def test_home_counts_nothing_of_a_removed_tenant(operator, ours, theirs):
    add_call(theirs.tenant, "zebra-local", "zebra_read", "zebra-key", duration_ms=9000)
    remove_tenant(OPERATOR, theirs.tenant)

    home = operator.get("/admin/")

    assert "zebra" not in home.text
    assert (home.context["activity"].calls, home.context["activity"].durations) == (1, [3])
    assert home.context["attention"]["count"] == 1


def test_any_error_finds_every_kind_and_matches_are_counted_up_to_a_bound(operator, ours, monkeypatch):
    for status in ("tool_error", "denied", "timeout", "needs_approval", "cancelled", "running"):
        add_call(ours.tenant, "heron-local", "heron_read", "heron-key", status=status)

    assert [row.status for row in listed(operator, AUDIT, status="error")] == ["timeout", "denied", "tool_error"]
    assert '"matches">3<' in operator.get(AUDIT, {"status": "error"}).text
    monkeypatch.setattr(base, "MOST_COUNTED", 5)
    assert '"matches">5+<' in operator.get(AUDIT).text


def test_a_count_from_an_unfinished_search_does_not_claim_to_be_exact(operator, ours, monkeypatch):
    monkeypatch.setattr(base, "BATCH_IDS", 1)
    monkeypatch.setattr(base, "BATCH_ROWS", 2)
    for _ in range(5):
        add_call(ours.tenant, "heron-local", "heron_read", "heron-key")
    assert '"matches">2+<' in operator.get(AUDIT, {"tool": "heron_read"}).text


def test_changing_ones_own_password_is_recorded_and_keeps_the_session(ours):
    old, new = "an old pass phrase", "a new pass phrase"
    save_user(OPERATOR, ours.viewer, {"password": old})
    client = logged_in(ours.viewer)

    page = submit(client, "/admin/password_change/", old_password=old, new_password1=new, new_password2=new)

    assert page.redirect_chain[-1][0] == "/admin/password_change/done/"
    assert User.objects.get(pk=ours.viewer.pk).check_password(new)
    change = Change.objects.first()
    assert (change.actor, change.via, str(change)) == ("heron-viewer", "admin", "change user heron-viewer")
    assert change.details == {"password": {"old": "********", "new": "********"}}


def test_a_removed_member_is_in_the_tenants_history_with_their_role(ours):
    remove_member(OPERATOR, ours.admin.memberships.get())
    remove_user(OPERATOR, ours.viewer)

    assert removed("member", "heron-admin") == {"role": "admin"}
    assert removed("member", "heron-viewer") == {"role": "viewer"}
    assert Change.objects.filter(tenant=ours.tenant, action="remove").count() == 2


@pytest.mark.parametrize("with_its_tenant", [False, True])
def test_the_history_keeps_what_a_removed_thing_had_without_its_secrets(ours, with_its_tenant):
    if with_its_tenant:
        remove_tenant(OPERATOR, ours.tenant)
        assert removed("tenant", "heron") == {"slug": "heron", "name": "The heron team"}
        assert removed("member", "heron-admin") == {"role": "admin"}
    else:
        remove_server(OPERATOR, ours.remote)
        remove_server(OPERATOR, ours.local)
        remove_webhook(OPERATOR, ours.tenant)

    remote = removed("server", "heron-remote")
    assert remote["url"].startswith(REMOTE_URL)
    assert remote["client_secret"] == remote["headers.X-heron-remote"] == "********"
    assert removed("server", "heron-local")["args"][-2:] == ["--token", "********"]
    assert removed("webhook", "heron") == {"origin": REMOTE_URL.removesuffix("/mcp")}


def test_latency_and_most_used_leave_out_refused_calls(operator, ours):
    for status in ("denied", "invalid", "rate_limited", "needs_approval"):
        add_call(ours.tenant, "heron-local", "heron_write", "heron-key", status=status, duration_ms=0.1)
    ToolUsage.objects.filter(tool="heron_write").update(calls=4, refused=4)

    page = operator.get(page_url(ours.tenant)).context

    assert page["activity"].durations == operator.get("/admin/").context["activity"].durations == [3]
    assert [tool.name for tool, _ in page["use"].most_used] == ["heron_read"]


@pytest.mark.parametrize("status", ["revoked", "expired"])
def test_the_call_of_a_key_that_no_longer_works_cannot_be_approved(operator, ours, status):
    approval = ours.tenant.approvals.get()
    if status == "revoked":
        revoke_key(OPERATOR, ours.key)
    else:
        Key.objects.update(expires_at=timezone.now() - timedelta(seconds=1))

    page = operator.post(page_url(approval, "approve"), fields_of(operator.get(page_url(approval))), follow=True)

    assert f"The key heron-key is {status}" in page.text
    assert ours.tenant.approvals.get().status == "pending"


def test_a_failing_webhook_shows_on_its_own_tenants_home_until_it_works(ours, theirs):
    client, approval = logged_in(ours.viewer), ours.tenant.approvals.get()
    record_delivery(type(approval), approval.pk, "It answered with status 500.")
    assert "status 500" in client.get("/admin/").text
    assert "Failing webhooks" not in logged_in(theirs.admin).get("/admin/").text

    record_delivery(type(approval), approval.pk, "")
    assert "Failing webhooks" not in client.get("/admin/").text


def test_import_and_test_names_the_servers_that_failed(operator, ours):
    url = "/admin/tenants/server/import/"
    config = json.dumps({"mcpServers": {"broken": {"url": REMOTE_URL}}})
    form = fields_of(operator.get(url)) | {"tenant": ours.tenant.pk, "config": config}

    page = operator.post(url, form | fields_of(operator.post(url, form)) | {"_import": "test"}, follow=True)

    assert f'Could not connect to <a href="{page_url(ours.tenant.servers.get(name="broken"))}">broken' in page.text


@pytest.mark.django_db(transaction=True)
def test_a_call_from_the_try_page_has_its_user(operator, ours):
    submit(operator, f"{page_url(ours.local, 'try')}?tool=heron_read")

    [call] = listed(operator, AUDIT, person="root")
    assert (call.key, call.key_id, call.tool) == ("admin/root", None, "heron_read")
