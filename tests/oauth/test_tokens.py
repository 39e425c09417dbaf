import base64
import logging
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Barrier
from types import SimpleNamespace

import pytest
from asgiref.sync import async_to_sync, sync_to_async
from django.contrib.auth.models import User
from django.core import serializers
from django.core.cache import cache
from django.core.exceptions import PermissionDenied
from django.db import OperationalError, connection
from django.db.models import F
from django.utils import timezone
from oauth2_provider.models import Application

from routerapp.control.access.apps import revoke_app
from routerapp.control.access.users import add_user
from routerapp.control.actor import Actor
from routerapp.gateway.tenants.directory import Directory
from routerapp.oauth.tokens import CODE_LIFE, REFRESH_WINDOW
from routerapp.store.roster import revisions_of
from tenants.models import App, Change, Grant, Membership, Tenant, TokenPair
from tests.oauth.flow import Flow, endpoint, tenant_opened_by


def error_of(response):
    assert response.status_code in (400, 401), response.text
    return response.json()["error"]


def revision():
    return revisions_of(["acme"])


def age(model, field, span):
    model.objects.update(**{field: F(field) - span})


def at_once(count, request):
    barrier = Barrier(count)

    def one(_):
        try:
            barrier.wait(10)
            return request()
        finally:
            connection.close()

    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(one, range(count)))


@pytest.mark.django_db(transaction=True)
def test_five_refreshes_at_once_all_get_working_tokens(flow):
    first = flow.tokens()
    responses = at_once(5, lambda: flow.refresh(first))
    assert [response.status_code for response in responses] == [200] * 5
    pairs = [response.json() for response in responses]
    assert len({pair["refresh_token"] for pair in pairs}) == 5
    assert {tenant_opened_by(pair) for pair in [first, *pairs]} == {"acme"}
    assert [flow.refresh(pair).status_code for pair in pairs] == [200] * 5


@pytest.mark.django_db(transaction=True)
def test_a_code_works_once_even_in_a_race(flow):
    code = flow.code()
    assert sorted(response.status_code for response in at_once(3, lambda: flow.exchange(code))) == [200, 400, 400]
    assert not TokenPair.objects.exists()


def test_a_refresh_token_replayed_after_the_window_ends_its_grant_only(flow):
    first, elsewhere = flow.tokens(), flow.tokens()
    before = revision()
    second = flow.refresh(first).json()
    assert revision() == before
    age(TokenPair, "refreshed_at", REFRESH_WINDOW)

    assert error_of(flow.refresh(first)) == "invalid_grant"
    assert revision() != before
    assert [tenant_opened_by(each) for each in (first, second, elsewhere)] == [None, None, "acme"]
    assert error_of(flow.refresh(second)) == "invalid_grant"


def test_a_code_needs_its_own_verifier_redirect_client_and_time(flow, person):
    code = flow.code()
    assert error_of(flow.exchange(code, code_verifier="w" * 50)) == "invalid_grant"
    assert error_of(flow.exchange(code, code_verifier=None)) == "invalid_request"
    assert error_of(flow.exchange(code, redirect_uri="http://127.0.0.1:5001/callback")) == "invalid_request"
    assert error_of(Flow(person).register().exchange(code)) == "invalid_grant"
    assert flow.exchange(code).status_code == 200
    late = flow.code()
    age(Grant, "created_at", CODE_LIFE)
    assert error_of(flow.exchange(late)) == "invalid_grant"


def test_a_grant_cannot_move_to_another_tenant(flow):
    tokens = flow.tokens()
    for resource in (endpoint("beta"), endpoint("acme").removesuffix("/t/acme/mcp")):
        assert error_of(flow.exchange(flow.code(), resource=resource)) == "invalid_target"
        assert error_of(flow.refresh(tokens, resource=resource)) == "invalid_target"
    assert tenant_opened_by(flow.refresh(tokens).json()) == "acme"


def test_a_token_stays_with_its_tenant_when_slugs_change(flow):
    tokens = flow.tokens()
    Tenant.objects.filter(slug="acme").update(slug="renamed")
    Tenant.objects.filter(slug="beta").update(slug="acme")
    assert tenant_opened_by(tokens) == "renamed"


@pytest.mark.parametrize(("asked", "exchanged"), [("", "/"), ("/", "")])
def test_a_trailing_slash_makes_no_difference(flow, asked, exchanged):
    tokens = flow.exchange(flow.code(resource=endpoint("acme") + asked), resource=endpoint("acme") + exchanged).json()
    assert tenant_opened_by(flow.refresh(tokens, resource=endpoint("acme") + asked).json()) == "acme"


@pytest.mark.parametrize(
    "leave",
    [
        lambda: User.objects.update(is_active=False),
        lambda: Membership.objects.filter(tenant__slug="acme").delete(),
        lambda: Membership.objects.update(role="viewer"),
        lambda: Tenant.objects.filter(slug="acme").update(oauth=False),
        lambda: App.objects.update(revoked_at=timezone.now()),
        lambda: age(App, "signed_in_at", timedelta(days=30)),
    ],
    ids=["deactivated", "removed", "viewer", "oauth off", "revoked", "no log-in"],
)
def test_calls_codes_and_refreshes_end_with_the_persons_access(flow, leave):
    tokens, code = flow.tokens(), flow.code()
    leave()
    assert tenant_opened_by(tokens) is None
    assert error_of(flow.exchange(code)) == error_of(flow.refresh(tokens)) == "invalid_grant"


def test_only_a_log_in_extends_an_app_and_never_an_expired_one(flow, person):
    tokens = flow.tokens()
    age(App, "signed_in_at", timedelta(days=30, minutes=-10))
    assert flow.refresh(tokens).json()["expires_in"] <= 600
    Flow(person)
    assert flow.refresh(tokens).json()["expires_in"] == 3600

    age(App, "signed_in_at", timedelta(days=30))
    Flow(person)
    assert error_of(flow.refresh(tokens)) == "invalid_grant"
    assert tenant_opened_by(flow.tokens()) == "acme"
    assert tenant_opened_by(tokens) is None


def test_an_access_token_expires(flow):
    tokens = flow.tokens()
    age(TokenPair, "expires_at", timedelta(hours=1))
    assert tenant_opened_by(tokens) is None
    assert tenant_opened_by(flow.refresh(tokens).json()) == "acme"


@pytest.mark.parametrize("kind", ["access_token", "refresh_token"])
def test_a_client_revokes_its_own_tokens_only(flow, person, kind):
    tokens = flow.tokens()
    stranger = Flow(person).register()
    assert stranger.post("revoke", token=tokens[kind]).status_code == 200
    assert error_of(stranger.refresh(tokens)) == "invalid_grant"
    assert tenant_opened_by(tokens) == "acme"

    before = revision()
    assert flow.post("revoke", token=tokens[kind]).status_code == 200
    assert revision() != before
    assert tenant_opened_by(tokens) is None
    assert error_of(flow.refresh(tokens)) == "invalid_grant"


def test_a_revoked_apps_tokens_stay_dead_after_a_new_consent(flow, person):
    tokens, app = flow.tokens(), App.objects.get()
    colleague = User.objects.create(username="bob")
    Membership.objects.create(tenant=app.tenant, user=colleague, role="member")
    with pytest.raises(PermissionDenied):
        revoke_app(Actor.of(colleague, "api"), app)

    before = revision()
    revoke_app(Actor.of(person, "api"), app)
    assert revision() != before
    assert tenant_opened_by(flow.tokens()) == "acme"
    assert tenant_opened_by(tokens) is None


def test_a_new_operators_app_opens_a_tenant_that_a_worker_had_loaded(person):
    thread = SimpleNamespace(run=lambda read, *args: sync_to_async(read)(*args))
    directory = Directory(thread, thread, lambda *_: None)
    async_to_sync(directory.reload)("acme")
    tokens = Flow(add_user(Actor.cli(), {"username": "root", "is_superuser": True})).register().tokens()

    found = async_to_sync(directory.authenticate)("acme", tokens["access_token"])

    assert found
    assert found[1].person.name == "root"


def test_the_rest_api_refuses_an_apps_token(flow, person, client):
    User.objects.update(is_superuser=True)
    headers = {"Authorization": f"Bearer {flow.tokens()['access_token']}"}
    assert client.get("/api/v1/tenants", headers=headers).status_code == 401


def test_a_confidential_client_needs_its_secret(person):
    flow = Flow(person).register(token_endpoint_auth_method="client_secret_basic")
    tokens = flow.tokens()
    for secret in (None, "wrong", Application.objects.get().client_secret):
        assert error_of(flow.refresh(tokens, client_secret=secret)) == "invalid_client"
    basic = base64.b64encode(f"{flow.client_id}:{flow.secret}".encode()).decode()
    for value, status in ((basic, 200), ("é", 401)):
        headers = {"Authorization": f"Basic {value}"}
        assert flow.refresh(tokens, client_id=None, client_secret=None, headers=headers).status_code == status


@pytest.mark.parametrize("grant_type", ["client_credentials", "password", "openid", None])
def test_no_other_grant_gives_a_token(person, grant_type):
    flow = Flow(person).register(
        grant_types=["authorization_code", "client_credentials"], token_endpoint_auth_method="client_secret_post"
    )
    assert error_of(flow.post("token", grant_type=grant_type, code="x")).startswith(("unsupported", "unauthorized"))


def test_secrets_are_neither_stored_nor_logged(person, caplog):
    caplog.set_level(logging.DEBUG, "routerapp")
    flow = Flow(person).register(token_endpoint_auth_method="client_secret_post")
    code = flow.code()
    tokens = flow.exchange(code).json()
    flow.refresh(tokens, resource="wrong")
    rows = [row for model in (Application, App, Grant, TokenPair, Change) for row in model.objects.all()]
    kept = serializers.serialize("json", rows) + caplog.text
    for secret in (flow.secret, code, tokens["access_token"], tokens["refresh_token"]):
        assert secret not in kept


def test_unused_clients_codes_and_expired_tokens_are_pruned(flow, person):
    flow.tokens()
    age(TokenPair, "expires_at", timedelta(days=31))
    live, _ = flow.tokens(), flow.code()
    Flow(person).register()
    age(Grant, "created_at", timedelta(hours=1))
    age(Application, "updated", timedelta(days=2))
    cache.clear()

    newest = Flow(person).register()
    assert {each.client_id for each in Application.objects.all()} == {flow.client_id, newest.client_id}
    assert (Grant.objects.count(), TokenPair.objects.count()) == (1, 1)
    assert tenant_opened_by(live) == "acme"


def test_a_client_is_told_to_try_again_while_the_database_is_away(flow):
    def away(*_):
        raise OperationalError("connection refused")

    tokens = flow.tokens()
    with connection.execute_wrapper(away):
        refusals = [flow.refresh(tokens), flow.post("revoke", token="x"), flow.post("register")]
    for refusal in refusals:
        assert (refusal.status_code, refusal.json()["error"]) == (503, "temporarily_unavailable")
        assert refusal["Access-Control-Allow-Origin"] == "*"
    assert flow.refresh(tokens).status_code == 200
