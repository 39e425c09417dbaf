from routerapp.admin.base import page_url
from tests.admin.forms import errors_of, submit
from tests.admin.teams import logged_in


def test_an_admin_narrows_and_revokes_an_app(ours):
    client, app = logged_in(ours.admin), ours.tenant.apps.get()

    assert "servers" in errors_of(submit(client, app, servers="nowhere"))
    submit(client, app, read_only="on")
    assert app.read_only
    page = client.post(page_url(app, "revoke"), follow=True)

    assert ours.tenant.apps.get().status == "revoked"
    assert page_url(app, "revoke") not in page.text
    assert "read_only" in client.get(page_url(app, "history"), follow=True).text


def test_neither_a_viewer_nor_another_tenants_admin_changes_an_app(ours, theirs):
    app = ours.tenant.apps.get()

    assert logged_in(ours.viewer).post(page_url(app, "revoke")).status_code == 403
    assert logged_in(ours.viewer).post(page_url(app), {"read_only": "on"}).status_code == 403
    assert logged_in(theirs.admin).post(page_url(app, "revoke")).status_code == 404
    assert app.client_name not in logged_in(theirs.admin).get("/admin/tenants/app/").text
    app.refresh_from_db()
    assert (app.status, app.read_only) == ("active", False)
