"""Who sees and clears a label. tests/e2e/data has the calls that leave them."""

from datetime import timedelta

import pytest
from django.core.exceptions import PermissionDenied
from django.test import Client
from django.utils import timezone

from routerapp.control.actor import Actor
from routerapp.control.labels import clear_label
from tenants.models import Change, Label
from tests.admin.teams import OPERATOR, logged_in

CLEAR = "/me/labels/clear/"


def leave(key, name="untrusted", idle=0):
    then = timezone.now() - timedelta(minutes=idle)
    call = {"audit_row": 7, "server": "tickets", "tool": "<b>read", "left_at": then, "last_call_at": then}
    label = key.tenant.labels.create(principal_id=key.pk, name=name, key_name=key.name, user=key.user, **call)
    return {"label": label.pk, "call": 7}


def test_a_person_sees_their_own_with_the_call_that_left_each_and_clears_one(ours, member, other):
    form, client = leave(member.key), logged_in(member.user)
    for key, name, idle in ((member.key, "sensitive", 0), (member.key, "old", 61), (other.key, "anothers", 0)):
        leave(key, name, idle)
    page = client.get("/me/").text
    assert page.count("tickets/&lt;b&gt;read") == 2
    assert [f">{name}<" in page for name in ("untrusted", "sensitive", "old", "anothers")] == [True, True, False, False]

    page = client.post(CLEAR, form, follow=True).text

    assert (">untrusted<" in page, ">sensitive<" in page) == (False, True)
    assert Change.objects.values_list("actor", "action", "kind", "name")[0] == ("mia", "clear", "label", "untrusted")


def test_a_label_that_was_left_again_since_the_page_was_shown_stays(member):
    form = leave(member.key)
    Label.objects.update(audit_row=8)
    assert "Nothing was cleared" in logged_in(member.user).post(CLEAR, form, follow=True).text
    assert Label.objects.exists()


def test_neither_the_agent_nor_anyone_else_clears_a_persons_label(operator, ours, member, other, stranger):
    form, agent = leave(member.key), Client(headers={"Authorization": f"Bearer {member.secret}"})
    for client in (agent, operator, *map(logged_in, (ours.admin, other.user, stranger.user))):
        client.post(CLEAR, form)
        client.post(f"/admin/tenants/key/{member.key.pk}/clear-label/", form)
    for actor in (OPERATOR, Actor.of(member.user, "api"), Actor.of(ours.admin, "web")):
        with pytest.raises(PermissionDenied):
            clear_label(actor, Label.objects.all(), str(form["label"]), "7")
    assert Label.objects.exists()


@pytest.mark.parametrize("page", ["key", "tenant"])
def test_only_the_tenants_admin_clears_a_service_keys_or_a_keyless_callers(ours, theirs, member, page):
    form, url = leave(ours.key), f"/admin/tenants/{page}/{getattr(ours, page).pk}"
    if page == "tenant":
        Label.objects.update(principal_id="local:stdio", key_name="stdio")
    for user in (ours.viewer, theirs.admin, member.user):
        logged_in(user).post(f"{url}/clear-label/", form)
        logged_in(user).post(CLEAR, form)
    logged_in(theirs.admin).post(f"/admin/tenants/{page}/{getattr(theirs, page).pk}/clear-label/", form)
    assert "clear-label" not in logged_in(ours.viewer).get(f"{url}/change/").text

    client = logged_in(ours.admin)
    assert "tickets/&lt;b&gt;read" in client.get(f"{url}/change/").text
    assert "Cleared the label untrusted" in client.post(f"{url}/clear-label/", form, follow=True).text
    assert not Label.objects.exists()
