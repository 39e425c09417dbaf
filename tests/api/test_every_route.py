"""Walks every route as each kind of caller."""

import pytest
from django.db import transaction

from tests.api.routes import BODIES, DOCUMENT, ROUTES
from tests.api.world import PRIVATE, SECRET, Caller, everything_stored, text_of

# These show callers what is their own. Any other route outside a tenant must refuse a member.
OWN_THINGS = {"list_tenants", "get_me", "list_tokens", "list_own_keys", "list_own_apps", "list_own_accounts"}
# These are open to the admin of any tenant.
LIBRARY_READS = {"list_entries", "get_entry"}


def walk(caller, world, routes=ROUTES, **instead):
    """Each route's status and text. None of them may change anything or show a secret."""
    before, answers = everything_stored(), {}
    for route in routes:
        response = caller.send(route.method, route.path(world, **instead), route.body)
        answers[route] = response.status_code, text_of(response)
        assert everything_stored() == before, route
        assert SECRET not in answers[route][1], route
    return answers


def test_the_walk_names_real_rows_so_that_an_operator_succeeds(sealed):
    for route in (route for route in ROUTES if route.has_rows_in(sealed)):
        with transaction.atomic():
            response = sealed.operator.send(route.method, route.path(sealed), route.body)
            text = text_of(response)
            transaction.set_rollback(True)
        # A route whose body is not known may refuse the empty one.
        is_complete = route.name in BODIES or route.method in ("GET", "DELETE")
        assert response.status_code in (200, 201, 204, *(() if is_complete else (409, 422))), (route, text)
        assert SECRET not in text, route


def test_every_route_takes_its_tenant_from_the_path_where_the_token_check_looks():
    for template, operations in DOCUMENT["paths"].items():
        for operation in operations.values():
            places = [each["in"] for each in operation["parameters"] if each["name"] == "slug"]
            assert places == (["path"] if template.startswith("/api/v1/tenants/") else []), template


@pytest.mark.parametrize("bearer", ["no token", "an MCP key", "a wrong token"])
def test_without_a_valid_token_every_route_gives_the_same_401(sealed, bearer):
    token = {"no token": None, "an MCP key": sealed.key_secret, "a wrong token": f"{sealed.operator.token}x"}[bearer]
    ((status, text),) = set(walk(Caller(token), sealed).values())
    assert status == 401
    assert PRIVATE not in text


def test_a_browser_session_opens_no_route(sealed, client, django_user_model):
    client.force_login(django_user_model.objects.get(username="olga"), "django.contrib.auth.backends.ModelBackend")
    assert {client.generic(route.method, f"/api/v1{route.path(sealed)}").status_code for route in ROUTES} == {401}


def test_to_another_tenants_admin_a_tenant_looks_as_if_it_did_not_exist(sealed):
    routes = [route for route in ROUTES if route.of_tenant]
    answers = walk(sealed.outsider, sealed, routes)
    assert {status for status, _ in answers.values()} == {404}
    assert answers == walk(sealed.outsider, sealed, routes, slug="nobody")


def test_an_admin_cannot_reach_another_tenants_row_under_their_own_slug(sealed):
    routes = [route for route in ROUTES if route.of_tenant and len(route.collections) > 1 and route.has_rows_in(sealed)]
    assert {status for status, _ in walk(sealed.outsider, sealed, routes, slug="rival").values()} == {404}


def test_an_admins_own_lists_hold_nothing_of_another_tenant(sealed):
    routes = [route for route in ROUTES if route.method == "GET"]
    for route, (_, text) in walk(sealed.outsider, sealed, routes, slug="rival").items():
        assert not any(word in text for word in (PRIVATE, "acme", "wiki", '"ada"', '"vic"')), route


@pytest.mark.parametrize("who", ["outsider", "viewer"])
def test_a_member_is_refused_outside_the_tenants_routes(sealed, who):
    routes = [route for route in ROUTES if not route.of_tenant]
    allowed = OWN_THINGS | (LIBRARY_READS if who == "outsider" else set())
    for route, (status, _) in walk(getattr(sealed, who), sealed, routes).items():
        assert status == 200 if route.name in allowed else status in (403, 404), route


def test_someone_whose_role_is_member_reaches_nothing_of_the_tenant_or_of_another_person(sealed):
    answers = walk(sealed.member, sealed, [route for route in ROUTES if route.name != "add_own_key"])
    for route, (status, text) in answers.items():
        assert status == 200 if route.name in OWN_THINGS else status in (403, 404), route
        assert PRIVATE not in text, route


def test_a_viewer_reads_everything_but_secrets_and_changes_nothing(sealed):
    answers = walk(sealed.viewer, sealed, [route for route in ROUTES if route.of_tenant])
    for route, (status, _) in answers.items():
        if route.method != "GET":
            assert status == 403, route
        elif route.has_rows_in(sealed):
            assert status == 200, route
    assert any(PRIVATE in text for _, text in answers.values())


def test_a_token_for_scim_or_metrics_opens_no_route(sealed):
    operator = sealed.operator.send("GET", "/me").json()["name"]
    for only in ("scim", "metrics"):
        added = sealed.operator.send("POST", f"/users/{operator}/tokens", {"only": only}).json()
        assert (added["only"], added["warnings"]) == (only, [])
        assert {status for status, _ in walk(Caller(added["token"]), sealed).values()} == {401}
    assert sealed.operator.send("POST", f"/users/{operator}/tokens", {"only": "more"}).status_code == 422
