"""Another tenant's admin and a viewer try every URL."""

import json
import re

import pytest
from django.apps import apps
from django.contrib.auth.models import User
from django.db import transaction
from django.test import Client
from django.urls import resolve

from routerapp.admin.base import page_url
from routerapp.control.access.members import save_member
from routerapp.control.tenants import remove_tenant, save_tenant
from tenants.models import Change, Server, Submission, Tenant, Token
from tenants.setting import names_of
from tests.admin.forms import errors_of, fields_of, submit
from tests.admin.teams import OPERATOR, REMOTE_URL, add_member, logged_in
from tests.admin.walk import autocomplete_urls, text_of, urls_about
from tests.harness.rows import rows_in

LISTS = ("tenant", "server", "key", "membership", "auditrow", "change", "token", "rule")


def stored(but_tokens_of):
    """Every row, except that anyone may add API tokens for themselves."""
    rows = {model: rows_in(model) for model in (User, *apps.get_app_config("tenants").get_models())}
    del rows[Submission]  # one for each post, whatever came of it
    rows[Token] = [row for row in rows[Token] if row["user_id"] != but_tokens_of.pk]
    rows[Change] = [row for row in rows[Change] if (row["kind"], row["actor"]) != ("token", but_tokens_of.username)]
    return rows


def edits(operator, team):
    """For each URL, its form as an operator gets it, edited, with whatever a button anywhere would send."""
    changes = {
        **{"tenant": team.tenant.pk, "name": "edited", "slug": "edited", "username": "edited", "url": REMOTE_URL},
        **{"role": "admin", "user": "root", "post": "yes", "public_id": team.key.public_id},
        **{"tool": f"{team.local}/{team.slug}_read", "disabled_tools": "*", "action": "delete_selected"},
        **{"_selected_action": [team.tenant.pk, team.local.pk, team.key.pk], "select_across": 1, "_import": ""},
        **{"effect": "deny", "untrusted": team.remote.name, "private": team.local.name, "outbound": "*"},
        "config": json.dumps({"mcpServers": {"edited": {"url": REMOTE_URL}}}),
    }
    return {url: fields_of(operator.get(url)) | changes for url in urls_about(team)}


def answers(client, forms):
    for url, form in forms.items():
        yield url, client.get(url, follow=True)
        yield url, client.post(url, form, follow=True)


def test_the_edits_of_the_walk_work_for_an_operator(operator, ours):
    before, changed = stored(ours.viewer), set()
    for url, form in edits(operator, ours).items():
        route = resolve(url.partition("?")[0]).url_name
        if not route.endswith(("_test", "_try")):  # these two would start a server
            with transaction.atomic():
                operator.post(url, form)
                changed |= {route} if stored(ours.viewer) != before else set()
                transaction.set_rollback(True)
    kinds = ("tenants_tenant", "tenants_server", "tenants_libraryentry", "tenants_membership", "auth_user")
    assert changed >= {f"{kind}_{action}" for kind in kinds for action in ("add", "change", "delete")}
    assert changed >= {f"tenants_key_{action}" for action in ("add", "change", "rotate", "revoke")}
    assert changed >= {"tenants_tenant_make_direct", "tenants_tenant_webhook", "tenants_token_revoke"}
    assert changed >= {f"tenants_rule_{action}" for action in ("add", "change", "delete", "data_flow")}
    assert changed >= {"tenants_approval_approve", "tenants_approval_deny"}


def test_another_tenants_admin_sees_and_changes_nothing_at_any_url(operator, ours, theirs):
    client, forms = logged_in(ours.admin), edits(operator, theirs)
    before = stored(ours.admin)
    for url, response in answers(client, forms):
        assert theirs.slug not in text_of(response), url
    assert stored(ours.admin) == before


@pytest.mark.parametrize("also_an_admin_elsewhere", [False, True])
def test_a_viewer_changes_nothing_at_any_url(operator, ours, theirs, also_an_admin_elsewhere):
    if also_an_admin_elsewhere:
        save_member(OPERATOR, theirs.tenant, ours.viewer, "admin")
    client, forms = logged_in(ours.viewer), edits(operator, ours)
    before = stored(ours.viewer)
    for url, response in answers(client, forms):
        text = text_of(response)
        assert not any(secret in text for secret in ours.secrets), url
        assert also_an_admin_elsewhere or theirs.slug not in text, url
    assert stored(ours.viewer) == before


def test_a_viewer_reads_the_tenant_and_is_offered_no_edit(ours):
    client = logged_in(ours.viewer)
    for row in (ours.tenant, ours.local, ours.remote, ours.key, ours.tenant.rules.get()):
        text = client.get(page_url(row)).text
        assert str(row) in text
        assert not re.search(r">(Add \w+|Try|Rotate|Revoke|Delete|Make direct|Test connection)<|name=\"_save\"", text)


def test_without_a_login_every_url_leads_to_the_login_page(operator, ours):
    for url, response in answers(Client(), edits(operator, ours)):
        assert response.resolver_match.url_name == "login", url


@pytest.mark.parametrize("role", ["admin", "viewer"])
def test_no_filter_tells_another_tenant_from_one_that_does_not_exist(ours, theirs, role):
    client = logged_in(getattr(ours, role))
    queries = ["tenant=SLUG", "q=SLUG", "key=SLUG-key", "server=SLUG-local", "name=SLUG", "tenant__slug=SLUG"]

    def page(url, slug):
        text = text_of(client.get(url.replace("SLUG", slug)))
        return re.sub(r'"csrfmiddlewaretoken" value="\w+"|toolcrib_csrf.*|.* GMT|^\d+$', "", text, flags=re.M)

    for path in (*(f"{name}/" for name in LISTS), "auditrow/export.csv"):
        for url in (f"/admin/tenants/{path}?{query}" for query in queries):
            assert page(url, theirs.slug).replace(theirs.slug, "okapi") == page(url, "okapi"), url


def test_a_lookup_in_the_url_cannot_spell_out_a_masked_secret(ours):
    client = logged_in(ours.viewer)
    assert ours.remote.name in client.get("/admin/tenants/server/?url__contains=wrong-guess").text


@pytest.mark.parametrize("role", ["admin", "viewer"])
def test_autocomplete_offers_only_ones_own_tenants(ours, theirs, role):
    client = logged_in(getattr(ours, role))
    text = "".join(client.get(url).text for url in autocomplete_urls())
    assert ours.slug in text
    assert theirs.slug not in text
    assert ours.viewer.username not in text


def test_a_new_tenant_with_an_old_slug_does_not_inherit_its_logs(theirs):
    slug = theirs.slug
    remove_tenant(OPERATOR, theirs.tenant)
    client = logged_in(add_member(save_tenant(OPERATOR, Tenant(), {"slug": slug}), "newcomer", "admin"))
    for path in ("auditrow/", "auditrow/export.csv", "change/"):
        assert f"{slug}-local" not in text_of(client.get(f"/admin/tenants/{path}?tenant={slug}"))


def test_a_tenant_admin_cannot_grant_host_access_or_add_a_command(ours):
    client = logged_in(ours.admin)
    submit(client, ours.remote, host_access="on")
    refused = submit(client, "/admin/tenants/server/add/", name="x", transport="stdio", command="x", host_access="on")
    assert not ours.remote.host_access
    assert "transport" in errors_of(refused)


def test_a_tenant_admin_filters_a_server_with_host_access_but_cannot_reconnect_it(ours):
    before = Server.objects.values(*names_of(Server, connection=True)).get(pk=ours.local.pk)
    variable = {"env-TOTAL_FORMS": 2, "env-0-DELETE": "on", "env-1-name": "PYTHONPATH", "env-1-value": "x"}
    submit(logged_in(ours.admin), ours.local, variable, command="other", args="-V", cwd="/", disabled_tools="*_delete")
    assert ours.local.disabled_tools == ["*_delete"]
    assert Server.objects.values(*names_of(Server, connection=True)).get(pk=ours.local.pk) == before
    assert [value.name for value in ours.local.env.all()] == ["API_TOKEN"]


def test_a_tenant_admin_cannot_move_a_row_or_edit_anothers_header_through_their_own_form(ours, theirs):
    header = theirs.remote.headers.get()
    client = logged_in(ours.admin)
    submit(client, ours.remote, {"headers-0-id": header.pk, "headers-0-value": "mine"}, tenant=theirs.tenant.pk)
    submit(client, ours.key, tenant=theirs.tenant.pk)
    submit(client, ours.tenant, slug="renamed")
    assert theirs.remote.headers.get().value == header.value
    assert (ours.remote.tenant, ours.key.tenant, ours.tenant.slug) == (ours.tenant, ours.tenant, "heron")


def test_a_tenant_admin_cannot_touch_users_even_of_their_own_tenant(operator, ours):
    client = logged_in(ours.admin)
    forms = {url: form for url, form in edits(operator, ours).items() if url.startswith("/admin/auth/")}
    assert {response.status_code for _, response in answers(client, forms)} == {403, 404}
    submit(client, "/admin/tenants/token/add/", name="mine", user=User.objects.get(username="root").pk)
    assert Token.objects.get(name="mine").user == ours.admin
