"""What the pages tell an admin is true, and names a way on."""

import json

from routerapp.admin.base import page_url
from routerapp.control.access.tokens import add_token
from routerapp.control.access.users import add_user, save_user
from routerapp.control.servers.changes import save_server
from tenants.models import Server
from tests.admin.forms import fields_of, submit
from tests.admin.teams import OPERATOR, REMOTE_URL, add_member, logged_in

PASTE = "/admin/tenants/server/import/"


def row_of(client, url, name):
    return next(row for row in client.get(url).text.split("<tr")[1:] if f">{name}<" in row.partition("</tr>")[0])


def test_pasting_advises_its_own_box_and_counts_the_library_apart(operator, ours):
    entry = {"url": REMOTE_URL, "headers": {"X-Key": "${input:key}"}}
    preview = operator.post(PASTE, {"tenant": ours.tenant.pk, "config": json.dumps({"mcpServers": {"docs": entry}})})
    assert "key=VALUE" in preview.text
    assert "--set" not in preview.text

    form = {"tenant": ours.tenant.pk, "config": json.dumps({"library": {"docs": entry}})}
    done = operator.post(PASTE, form | fields_of(operator.post(PASTE, form)) | {"_import": ""}, follow=True)
    assert list(map(str, done.context["messages"])) == ["Added 1 server to the library and changed 0."]


def test_a_filters_preview_is_what_saving_gives_after_a_change_elsewhere(operator, ours):
    typed = fields_of(operator.get(page_url(ours.local))) | {"allowed_tools": "*_read\n*_delete"}
    del typed["csrfmiddlewaretoken"]  # with it, a second post would count as a repeat of the first
    assert "elsewhere" not in operator.post(page_url(ours.local, "preview_filter"), typed).text
    save_server(OPERATOR, ours.local, {"disabled_tools": ["*_delete"]})

    preview = operator.post(page_url(ours.local, "preview_filter"), typed)
    operator.post(page_url(ours.local), typed)

    assert Server.objects.get(pk=ours.local.pk).allowed_tools == ["*_read", "*_delete"]
    assert preview.context["exposed"] == operator.get(page_url(ours.local)).context["tools"]["exposed"] == 1
    assert "changed elsewhere" in preview.text


def test_lists_show_each_users_roles_and_who_is_inactive(operator, ours):
    add_user(OPERATOR, {"username": "nobody"})
    for name, rights in [(ours.admin, "admin"), (ours.viewer, "viewer"), ("root", "operator"), ("nobody", "no role")]:
        assert f">{rights}</span>" in row_of(operator, "/admin/auth/user/", name)

    save_user(OPERATOR, ours.admin, {"is_active": False})
    add_token(OPERATOR, ours.admin, {"name": "later"})
    assert ">inactive<" in row_of(operator, "/admin/tenants/membership/", ours.admin)
    assert ">active<" in row_of(operator, "/admin/tenants/membership/", ours.viewer)
    assert ">inactive<" in row_of(operator, "/admin/tenants/token/", "later")
    assert ">revoked<" in row_of(operator, "/admin/tenants/token/", f"{ours.slug}-token")


def test_the_last_admin_is_asked_to_confirm_and_not_to_correct(ours):
    client, member = logged_in(ours.admin), ours.admin.memberships.get()
    assert "is the last admin" in client.get(page_url(member, "delete")).text

    asked = submit(client, member, role="viewer")
    assert (member.role, "is the last admin" in asked.text, "Please correct" in asked.text) == ("admin", True, False)
    client.post(page_url(member), fields_of(asked))
    assert ours.admin.memberships.get().role == "viewer"

    first, _ = (add_member(ours.tenant, name, "admin") for name in ("ann", "bob"))
    submit(logged_in(first), member := first.memberships.get(), role="viewer")
    assert member.role == "viewer"


def test_a_date_alone_says_when_in_the_day_it_expires(operator, ours):
    saved = submit(operator, ours.key, expires_at="2099-01-02")
    assert "A date (at 00:00 UTC)" in saved.text
    assert "2099-01-02 00:00:00</time> UTC" in saved.text


def test_a_message_leaves_a_name_as_it_is(operator, ours):
    assert f">{ours.admin} can log in again." in operator.post(page_url(ours.admin, "unlock"), follow=True).text
