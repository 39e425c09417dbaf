import pytest

from routerapp.admin.base import page_url
from routerapp.control.servers.changes import save_server
from routerapp.control.servers.pins import waiting_changes
from tenants.models import Server, Webhook
from tests.admin.teams import OPERATOR, logged_in, set_tools, tool
from tests.harness.approvals import ask

MARKUP = "<script>alert(1)</script>"


@pytest.fixture
def approval(ours):
    return ask(ours.key, ours.local, MARKUP, {"text": f"{MARKUP}\u202e{'x' * 20_000} the end"})


@pytest.fixture
def pinned(ours):
    save_server(OPERATOR, ours.local, {"pin_tools": True})
    set_tools(ours.local, [tool("heron_read", description=f"{MARKUP}\ud800"), tool(MARKUP)])
    return ours.local


def waiting_at(server):
    return list(waiting_changes(Server.objects.get(pk=server.pk)))


def test_an_admin_finds_a_call_on_the_home_page_and_reads_all_of_it_as_text(ours, approval):
    client = logged_in(ours.admin)
    home, page = client.get("/admin/").text, client.get(approval.url).text

    assert page_url(approval) in home
    assert all(text in page for text in (ours.key.name, r"&lt;/script&gt;\u202e", "x the end"))
    assert MARKUP not in home + page + client.get("/admin/tenants/approval/").text


@pytest.mark.parametrize(("action", "status"), [("approve", "approved"), ("deny", "denied")])
def test_only_the_tenants_admin_decides(ours, theirs, approval, action, status):
    client, url = logged_in(ours.admin), page_url(approval, action)

    assert logged_in(theirs.admin).post(url).status_code == 404
    assert logged_in(ours.viewer).post(url).status_code == 403
    assert client.get(url).status_code == 405
    client.post(url)

    approval.refresh_from_db()
    assert (approval.status, approval.decided_by) == (status, ours.admin.username)
    assert page_url(approval) not in client.get("/admin/").text
    assert f"is already {status}" in client.post(url, follow=True).text


def test_a_viewer_sees_no_arguments_and_another_tenant_sees_nothing(ours, theirs, approval, pinned):
    page = logged_in(ours.viewer).get(page_url(approval)).text

    assert "the end" not in page
    assert ">Approve<" not in page
    for url in ("/admin/", "/admin/tenants/approval/", page_url(approval), "/admin/tenants/approval/%00/change/"):
        assert ours.slug not in logged_in(theirs.admin).get(url, follow=True).text


def test_a_change_is_shown_as_a_difference_until_an_admin_accepts_it(ours, theirs, pinned):
    client, url, ids = logged_in(ours.admin), page_url(pinned, "accept"), {"ids": " ".join(waiting_at(pinned))}
    page = client.get(page_url(pinned)).text

    assert "2 to accept" in client.get("/admin/").text
    assert "<del>-  &quot;description&quot;: &quot;Does heron_read." in page
    assert "<ins>+  &quot;description&quot;: &quot;&lt;script&gt;" in page
    assert "0 of 2 exposed" in page
    assert MARKUP not in page
    assert logged_in(theirs.admin).post(url, ids).status_code == 404
    assert logged_in(ours.viewer).post(url, ids).status_code == 403

    assert "2 of 2 exposed" in client.post(url, ids, follow=True).text
    assert "to accept" not in client.get("/admin/").text
    assert "Nothing was accepted" in client.post(url, ids, follow=True).text


def test_a_webhooks_secret_is_shown_once(ours):
    client, url = logged_in(ours.admin), page_url(ours.tenant, "webhook")

    assert "Give an http" in client.post(url, {"url": "nowhere"}).text
    shown = client.post(url, {"url": "https://hooks.invalid/token-4711"}).text

    secret = Webhook.objects.get().secret
    later = client.get(url).text + client.get(page_url(ours.tenant)).text
    assert secret in shown
    assert "https://hooks.invalid" in later
    assert not any(text in later for text in (secret, "token-4711"))
    client.post(url, {"_remove": ""})
    assert not Webhook.objects.exists()
