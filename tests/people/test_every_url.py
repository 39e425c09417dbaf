"""A member tries every URL of the project, each about another person and about the tenant that they share."""

import pytest
from django.db import transaction
from django.test import Client

from routerapp.control.tenants import save_tenant
from tenants.models import Submission
from tests.admin.access.test_roles import edits
from tests.admin.teams import OPERATOR, logged_in
from tests.admin.walk import autocomplete_urls, other_urls_about, text_of
from tests.api.world import everything_stored


@pytest.fixture(autouse=True)
def _with_oauth(ours):
    save_tenant(OPERATOR, ours.tenant, {"oauth": True})


def stored():
    return {
        model: rows
        for model, rows in everything_stored().items()
        if model is not Submission and model._meta.app_label != "sessions"
    }


def forms_about(person, tenant):
    return {url: {"public_id": person.key.public_id, "confirm": "1"} for url in other_urls_about(person, tenant)}


def test_the_walk_names_real_rows_so_that_their_owner_changes_them(ours, other):
    def rows():
        return [*other.user.keys.values(), *other.user.apps.values(), *ours.tenant.approvals.values()]

    client = logged_in(other.user)
    before, changed = rows(), set()
    for url, form in forms_about(other, ours.tenant).items():
        with transaction.atomic():
            response = client.post(url, form | {"name": "new"})
            if rows() != before:
                changed.add(response.resolver_match.url_name)
            transaction.set_rollback(True)
    assert changed >= {"me_key_add", "me_key_rotate", "me_key_revoke", "me_app_revoke", "me_request"}


def test_every_url_of_the_admin_leads_a_member_to_their_own_page(operator, ours, member, other):
    forms = edits(operator, ours) | {url: {} for url in autocomplete_urls()}
    own_pages = {f"/admin/tenants/approval/{member.held.pk}/change/": f"/me/requests/{member.held.pk}/"}
    client = logged_in(member.user)
    before = stored()
    for url, form in forms.items():
        if url != "/admin/login/":
            (login,) = {client.get(url).url, client.post(url, form).url}
            assert client.get(login).url == own_pages.get(url, "/me/"), url
    assert stored() == before


@pytest.mark.parametrize("who", ["member", "admin", "operator", "nobody"])
def test_outside_the_admin_nobody_reaches_another_persons_things(operator, ours, member, other, who):
    clients = {"member": logged_in(member.user), "admin": logged_in(ours.admin), "operator": operator}
    client, before = clients.get(who, Client()), stored()
    private = [other.user.username, other.secret, other.key.public_id, ours.key.name, ours.local.name, *ours.secrets]
    for url, form in forms_about(other, ours.tenant).items():
        for response in (client.get(url), client.post(url, form)):
            assert [word for word in private if word in text_of(response)] == [], url
    assert stored() == before


def test_a_member_makes_no_key_in_another_tenant(member, stranger, theirs):
    client = logged_in(member.user)
    before = stored()
    for url, form in forms_about(stranger, theirs.tenant).items():
        for response in (client.get(url), client.post(url, form | {"name": "new"})):
            assert "The zebra team" not in text_of(response), url
    assert stored() == before
