import re

import pytest
from django.conf import settings
from django.contrib import admin
from django.contrib.auth.models import User
from django.test import Client

from tenants.models import App, Change, Grant, Membership, Tenant
from tests.oauth.flow import Flow, answer_in, endpoint, tenant_opened_by

ROUTES = [
    "/.well-known/oauth-authorization-server",
    *(f"/oauth/{x}" for x in ("authorize", "token", "register", "revoke")),
]


def test_consent_gives_a_token_for_that_tenant_and_person(flow, person):
    answer = answer_in(flow.allow())
    assert (answer["state"], answer["iss"]) == ("xyz", settings.TOOLCRIB_PUBLIC_URL)
    response = flow.exchange(answer["code"])
    assert "no-store" in response["Cache-Control"]
    assert (response.json()["scope"], response.json()["expires_in"]) == ("mcp", 3600)
    assert tenant_opened_by(response.json()) == "acme"
    assert [(app.user, app.client_name) for app in App.objects.all()] == [(person, "Editor")]
    assert Change.objects.values_list("actor", "via").get(kind="app") == ("ann", "web")


def test_the_page_names_the_client_the_tenant_and_the_redirect_host(person):
    page = Flow(person, redirect="https://web.example/back").register(client_name="<i>Web\u202e\nchat</i>").page()
    for name in ("&lt;i&gt;Web chat&lt;/i&gt;", "acme", "web.example"):
        assert f"<strong>{name}</strong>" in page.text
    assert "<i>" not in page.text
    assert "your own computer" not in page.text
    assert page["X-Frame-Options"] == "DENY"


def test_the_page_warns_about_loopback(flow):
    assert "your own computer" in flow.page().text


def test_a_stranger_logs_in_first(flow):
    assert Client().get(flow.url())["Location"].startswith("/login/?next=/oauth/authorize")
    assert Client().post(flow.url(), {"allow": "1"})["Location"].startswith("/login/")


def test_consent_needs_the_pages_own_token_and_survives_a_double_click(person):
    flow = Flow(person, redirect="cursor://anysphere.cursor-mcp/oauth/callback").register()
    flow.browser.handler.enforce_csrf_checks = True
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', flow.page().text)[1]
    assert flow.allow().status_code == 403
    first, second = (flow.browser.post(flow.url(), {"allow": "1", "csrfmiddlewaretoken": token}) for _ in range(2))
    assert answer_in(first)["code"] == answer_in(second)["code"]


@pytest.mark.parametrize("extra", [{"approval_prompt": "auto"}, {"prompt": "none"}, {"allow": "1"}])
def test_consent_is_never_skipped(flow, extra):
    flow.tokens()
    for slug in ("acme", "beta"):
        assert flow.page(resource=endpoint(slug), **extra).status_code == 200
    assert Grant.objects.count() == 1


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"resource": settings.TOOLCRIB_PUBLIC_URL}, "invalid_target"),
        ({"resource": "https://elsewhere.example/t/acme/mcp"}, "invalid_target"),
        ({"resource": "http://127.0.0.1:9/t/acme/mcp"}, "invalid_target"),
        ({"resource": "http://[/t/acme/mcp"}, "invalid_target"),
        ({"resource": endpoint("a\0")}, "invalid_target"),
        ({"resource": [endpoint("acme"), endpoint("beta")]}, "invalid_target"),
        ({"code_challenge": None}, "invalid_request"),
        ({"code_challenge": "short"}, "invalid_request"),
        ({"code_challenge_method": "plain"}, "invalid_request"),
        ({"code_challenge_method": None}, "invalid_request"),
        ({"response_type": "token"}, "unsupported_response_type"),
    ],
)
def test_a_bad_request_goes_back_with_its_state_and_the_issuer(flow, changes, error):
    answer = answer_in(flow.allow(**changes))
    assert (answer["error"], answer["state"], answer["iss"]) == (error, "xyz", settings.TOOLCRIB_PUBLIC_URL)
    assert not App.objects.exists()


def test_cancelling_tells_the_client(flow):
    answer = answer_in(flow.browser.post(flow.url(), {"deny": "1"}))
    assert (answer["error"], answer["iss"]) == ("access_denied", settings.TOOLCRIB_PUBLIC_URL)
    assert not App.objects.exists()


def test_an_unknown_client_or_redirect_is_not_redirected_to(flow):
    for redirect in ("https://evil.example/callback", "http://127.0.0.1:5000/other", "http://127.0.0.1:99999/callback"):
        assert flow.allow(redirect_uri=redirect).status_code == 400
    for client_id in ("nobody", "a\0b", "x" * 300):
        assert "not registered here" in flow.allow(client_id=client_id).text
    assert flow.browser.get("/oauth/authorize?client_id=%zz").status_code == 400
    assert not App.objects.exists()


def test_unknown_scopes_are_left_out(flow):
    assert flow.tokens(scope="openid offline_access admin")["scope"] == "mcp offline_access"


def test_without_a_resource_the_person_chooses_one_of_their_tenants(flow):
    assert re.findall(r"<option>(\w+)", flow.page(resource=None).text) == ["acme", "beta"]
    for tenant in ("", "other"):
        assert flow.allow(resource=None, tenant=tenant).status_code == 400
    assert tenant_opened_by(flow.tokens(resource=None, tenant="beta")) == "beta"
    assert tenant_opened_by(flow.tokens(tenant="beta")) == "acme"


def test_only_those_who_may_call_a_tenant_with_oauth_can_consent(flow, person):
    Tenant.objects.filter(slug="beta").update(oauth=False)
    Membership.objects.filter(tenant__slug="acme").update(role="viewer")
    for slug in ("acme", "beta", "other", "missing"):
        for response in (flow.page(resource=endpoint(slug)), flow.allow(resource=endpoint(slug))):
            assert response.status_code == 403
            assert "not a member of this tenant" in response.text
    assert not App.objects.exists()


def test_a_second_consent_keeps_the_app_and_its_narrowing(flow):
    first = flow.tokens()
    App.objects.update(read_only=True)
    before = App.objects.values("pk", "public_id", "read_only").get()
    flow.tokens()
    assert App.objects.values("pk", "public_id", "read_only").get() == before
    assert tenant_opened_by(first) == "acme"

    Flow(User.objects.create(username="root", is_superuser=True), flow.client_id).tokens()
    assert App.objects.count() == 2


@pytest.mark.django_db
def test_nothing_is_served_while_no_tenant_has_oauth(client):
    for route in ROUTES:
        for response in (client.get(route), client.post(route)):
            assert response.status_code == 404
            assert "Use a toolcrib key" in response.json()["error_description"]


def test_the_metadata_offers_what_clients_look_for(person, client):
    document = client.get(ROUTES[0]).json()
    assert document["issuer"] == settings.TOOLCRIB_PUBLIC_URL
    assert document["token_endpoint"] == f"{settings.TOOLCRIB_PUBLIC_URL}/oauth/token"
    assert "none" in document["token_endpoint_auth_methods_supported"]
    assert document["client_id_metadata_document_supported"]


def test_any_page_may_call_every_route_but_consent(person, client):
    for route in ROUTES:
        for response in (client.options(route), client.post(route)):
            assert response.get("Access-Control-Allow-Origin") == (None if "authorize" in route else "*")
            assert "Access-Control-Allow-Credentials" not in response


def test_the_toolkits_pages_are_not_in_the_admin():
    assert "oauth2_provider" not in {model._meta.app_label for model in admin.site._registry}
