"""Who reads a call's arguments and error, and what a held call's row says."""

from datetime import timedelta

import pytest
from django.utils import timezone

from routerapp.admin.base import page_url
from routerapp.control.access.members import remove_member
from routerapp.control.access.tokens import add_token
from routerapp.control.access.users import remove_user, save_user
from routerapp.control.actor import Actor
from routerapp.control.approvals import approve, deny
from routerapp.control.records.reading import WITHHELD
from routerapp.core.statuses import CallStatus
from routerapp.store.specs import spec_of
from routerapp.store.states import record_failure
from routerapp.upstream.errors import UpstreamError
from tenants.models import Approval, Change, Membership, ToolUsage
from tests.admin.teams import OPERATOR, add_call, add_member, logged_in
from tests.admin.walk import text_of
from tests.api.world import Caller
from tests.harness.approvals import ask

AUDIT = "/admin/tenants/auditrow/"


def all_that_is_shown(user, row):
    browser, token = logged_in(user), add_token(OPERATOR, user, {})[1]
    api = f"/api/v1/tenants/{row.tenant_slug}/audit"
    pages = [page_url(row), f"{AUDIT}export.csv", f"{AUDIT}export.jsonl"]
    routes = [api, f"{api}/{row.pk}", f"{api}/export", f"{api}/export?format=jsonl"]
    responses = [browser.get(url) for url in pages]
    responses += [browser.get(url, headers={"authorization": f"Bearer {token}"}) for url in routes]
    assert {response.status_code for response in responses} == {200}
    return [text_of(response) for response in responses]


def add_private_call(team, status="tool_error", **more):
    content = {"arguments": {"text": "private-argument"}, "error": "private-error"}
    return add_call(team.tenant, team.local.name, "read", team.key.name, status=status, **content, **more)


def read(user, row):
    return Caller(add_token(OPERATOR, user, {})[1]).get(f"/tenants/{row.tenant_slug}/audit/{row.pk}")


def test_a_viewer_reads_no_arguments_or_error_even_as_another_tenants_admin(ours, theirs):
    row = add_private_call(ours)
    Membership.objects.create(tenant=theirs.tenant, user=ours.viewer, role="admin")

    assert not any("private-" in text for text in all_that_is_shown(ours.viewer, row))
    assert all("private-argument" in text and "private-error" in text for text in all_that_is_shown(ours.admin, row))
    browser = logged_in(ours.viewer)
    assert not any("private-" in browser.get(url).text for url in ("/admin/", AUDIT, page_url(ours.tenant), "/me/"))


def test_a_viewer_neither_reads_nor_guesses_a_resources_uri(ours):
    uri, api = "file:///private-plan.txt", f"/tenants/{ours.slug}"
    row = add_call(
        ours.tenant, ours.local.name, uri, ours.key.name, method="resources/read", status="denied", error=uri
    )
    ToolUsage.objects.filter(tool=uri).delete()  # a gateway counts a resource under no name
    held = ask(ours.key, ours.local, uri, {}, method="resources/read")
    Approval.objects.filter(pk=held.pk).update(labels=[{"name": "private", "server": "files", "tool": uri}])
    deny(OPERATOR, held)

    for user, sees in ((ours.viewer, False), (ours.admin, True)):
        browser, caller = logged_in(user), Caller(add_token(OPERATOR, user, {})[1])
        texts = [
            *all_that_is_shown(user, row),
            browser.get(page_url(held)).text,
            str(caller.get(f"{api}/approvals?status=all")),
        ]
        assert {uri in text for text in texts} == {sees}
        assert caller.get(f"{api}/audit/count?tool={uri}")["count"] == sees
        assert len(browser.get(f"{AUDIT}?tool={uri}").context["cl"].result_list) == sees
    lists = ("/admin/", AUDIT, "/admin/tenants/approval/", page_url(Change.objects.filter(kind="approval").first()))
    assert not any(uri in logged_in(ours.viewer).get(url).text for url in lists)


@pytest.mark.parametrize("guess", ["q={}", "error={}", "error__contains={}", "arguments__contains={}"])
def test_a_viewer_cannot_test_a_guess_with_a_filter(ours, guess):
    add_private_call(ours)
    browser = logged_in(ours.viewer)

    def found(text):
        query = guess.format(text)
        rows = browser.get(f"{AUDIT}?{query}", follow=True).context["cl"].result_list
        return rows, browser.get(f"{AUDIT}export.csv?{query}").getvalue()

    assert found("private-error") == found("private") == found("wrong")


def test_a_viewer_does_not_read_the_stderr_of_a_server_that_failed(ours):
    record_failure(spec_of(ours.local), UpstreamError("It exited.", "Traceback: private-argument"))

    def shown(user):
        api, servers = Caller(add_token(OPERATOR, user, {})[1]), f"/tenants/{ours.slug}/servers"
        texts = [logged_in(user).get(page_url(ours.local)).text, api.get(servers), api.get(f"{servers}/{ours.local}")]
        return ["private-argument" in str(text) for text in texts]

    assert (shown(ours.viewer), shown(ours.admin)) == ([False] * 3, [True] * 3)


def test_a_viewer_reads_only_the_errors_that_the_gateway_words_itself(ours):
    errors = {status: read(ours.viewer, add_private_call(ours, status))["error"] for status in CallStatus}

    shown = {status for status, error in errors.items() if error != WITHHELD}
    assert shown == {"denied", "rate_limited", "needs_approval", "unknown"}


def test_a_viewer_reads_their_own_call_after_a_rename_and_a_namesake_does_not(ours):
    row = add_private_call(ours, user=ours.viewer.username, user_id=ours.viewer.pk)
    save_user(OPERATOR, ours.viewer, {"username": "renamed"})

    assert read(ours.viewer, row)["arguments"] == {"text": "private-argument"}
    remove_user(OPERATOR, ours.viewer)
    assert read(add_member(ours.tenant, row.user, "viewer"), row)["arguments"] is None


def test_a_held_calls_row_says_what_became_of_it(ours):
    approval, admin = ours.tenant.approvals.get(), Actor.of(ours.admin, "admin")
    row = add_private_call(ours, "needs_approval", approval=approval.pk)

    def decision():
        entry = read(ours.viewer, row)
        return entry["decision"], entry["decided_by"], entry["error"]

    assert decision() == (None, None, "private-error")
    approve(OPERATOR, approval)
    assert decision() == ("approved", "setup", "This call was held for approval, and setup approved it.")
    deny(admin, approval)
    Approval.objects.all().delete()
    assert decision() == ("denied", "heron-admin", "This call was held for approval, and heron-admin denied it.")


def test_a_held_call_that_nobody_decides_expires_and_one_whose_caller_leaves_is_denied(ours):
    approval = ours.tenant.approvals.get()
    row = add_private_call(ours, "needs_approval", approval=approval.pk)

    Approval.objects.update(expires_at=timezone.now())
    assert read(ours.viewer, row)["decision"] == "expired"

    Approval.objects.update(expires_at=timezone.now() + timedelta(hours=1), user=ours.admin)
    remove_member(OPERATOR, ours.admin.memberships.get())
    assert read(ours.viewer, row)["decision"] == "denied"
