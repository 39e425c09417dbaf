import asyncio
import time
from datetime import timedelta
from unittest import mock

import httpx2
import pytest
from django.conf import settings
from django.contrib.auth.models import User
from django.test import Client
from django.utils import timezone
from mcp.client.auth.extensions.identity_assertion import IdentityAssertionOAuthProvider

from routerapp.control.access.apps import revoke_app, save_app
from routerapp.control.access.provider_groups import PROVIDER
from routerapp.control.access.sso import identity_provider
from routerapp.control.access.suspension import suspend
from routerapp.oauth.enterprise import GRANT_PROFILE, GRANT_TYPE
from routerapp.upstream.oauth import openid
from tenants.models import App, Change, Identity, Tenant, TokenPair
from tests.admin.teams import OPERATOR
from tests.harness.client import McpClient
from tests.oauth.flow import Flow, endpoint, tenant_opened_by
from tests.oauth.test_clients import publisher  # noqa: F401
from tests.scim.directory import Directory
from tests.servers.issuer import Issuer, new_key


@pytest.fixture(scope="module")
def issuer():
    with Issuer() as running:
        yield running


@pytest.fixture
def id_jag(issuer, flow, settings):
    """Makes one for ann, whose role was given by hand."""
    settings.TOOLCRIB_OIDC_ISSUER = issuer.url
    identity_provider.cache_clear()
    Identity.objects.create(user=User.objects.get(), issuer=issuer.url, subject="00u1")
    usual = {"sub": "00u1", "aud": settings.TOOLCRIB_PUBLIC_URL, "resource": endpoint("acme")}
    yield lambda **changes: issuer.id_jag(**usual | {"client_id": flow.client_id} | changes)
    identity_provider.cache_clear()


def redeem(flow, assertion, **form):
    return flow.post("token", grant_type=GRANT_TYPE, assertion=assertion, **form).json()


def test_it_gives_an_app_a_token_for_its_resource_and_no_refresh_token(flow, id_jag):
    tokens = redeem(flow, id_jag(scope="chat.read"))
    assert (tokens.keys(), tenant_opened_by(tokens)) == ({"access_token", "token_type", "expires_in", "scope"}, "acme")
    assert flow.refresh({"refresh_token": tokens["access_token"]}).status_code == 400
    both = {"resource": [endpoint("acme"), endpoint("beta")], "aud": [settings.TOOLCRIB_PUBLIC_URL]}
    assert tenant_opened_by(redeem(flow, id_jag(**both), resource=endpoint("beta"))) == "beta"
    assert tenant_opened_by(redeem(flow, id_jag(resource=None), resource=endpoint("acme"))) == "acme"
    assert (App.objects.count(), Change.objects.filter(action="allow", actor="ann", via="sso").count()) == (2, 2)


def test_it_is_offered_only_with_single_sign_on(flow, id_jag, settings):
    def offered():
        metadata = Client().get("/.well-known/oauth-authorization-server").json()
        return GRANT_TYPE in metadata["grant_types_supported"], metadata.get("authorization_grant_profiles_supported")

    assert offered() == (True, [GRANT_PROFILE])
    settings.TOOLCRIB_OIDC_ISSUER = ""
    assert (offered(), redeem(flow, id_jag())["error"]) == ((False, None), "unsupported_grant_type")


def test_each_check_fails_it(flow, id_jag):
    now, us = int(time.time()), settings.TOOLCRIB_PUBLIC_URL
    for changes, reason in (
        ({"header": {"typ": "JWT"}}, "Its typ must"),
        ({"header": {"typ": None}}, "Its typ must"),
        ({"iss": "https://other.example"}, "Its iss is not"),
        ({"key": new_key()}, "Its signature is not"),
        ({"header": {"kid": "unknown"}}, "Its signature is not"),
        ({"key": "", "algorithm": "none"}, "Its alg must"),
        ({"key": "s" * 32, "algorithm": "HS256"}, "Its alg must"),
        ({"exp": now - 120}, "has expired"),
        ({"exp": now + 86_400}, "an hour at most"),
        ({"exp": str(now + 60)}, "must be numbers"),
        ({"nbf": now + 200}, "not valid yet"),
        ({"aud": f"{us}/"}, "Its aud must be exactly"),
        ({"aud": endpoint("acme")}, "Its aud must be exactly"),
        ({"aud": [us, "https://other.example"]}, "Its aud must be exactly"),
        ({"client_id": "another-client"}, "not the calling client"),
        ({"cnf": {"jkt": "thumbprint"}}, "bound to a key"),
        ({"sub": "a stranger"}, "none of your groups has access"),
        ({"resource": endpoint("other")}, "not a member"),
        ({"resource": endpoint("missing")}, "not a member"),
        *(({name: None}, f"It has no {name}") for name in ("iss", "sub", "aud", "client_id", "jti", "iat", "exp")),
    ):
        refusal = redeem(flow, id_jag(**changes))
        assert (refusal.get("error"), reason in refusal["error_description"]) == ("invalid_grant", True), refusal
    assert [redeem(flow, each)["error"] for each in (None, "a.b.c")] == ["invalid_request", "invalid_grant"]
    for granted, asked in (
        (endpoint("acme"), endpoint("beta")),
        ("https://other.example/mcp", endpoint("acme")),
        ([], endpoint("acme")),
        (None, None),
    ):
        assert redeem(flow, id_jag(resource=granted), resource=asked)["error"] == "invalid_target"
    assert not TokenPair.objects.exists()
    logged = Change.objects.filter(kind="login", action="refuse").last().details
    assert (logged["method"]["new"], "Its typ must" in logged["reason"]["new"]) == ("id-jag", True)

    once = id_jag()
    flow.post("revoke", token=redeem(flow, once)["access_token"])
    assert "used before" in redeem(flow, once)["error_description"]


def test_the_client_proves_itself_as_for_any_grant(flow, id_jag, person, publisher):  # noqa: F811
    flow.register(token_endpoint_auth_method="client_secret_post")
    assertion = id_jag()
    for secret in (None, "wrong"):
        assert redeem(flow, assertion, client_secret=secret)["error"] == "invalid_client"
    assert tenant_opened_by(redeem(flow, assertion)) == "acme"

    # A document is fetched only for the client that the provider names.
    unknown = Flow(person, publisher.url)
    assert redeem(unknown, id_jag(), vouched_client_id=publisher.url)["error"] == "invalid_client"
    assert (unknown.exchange("code", vouched_client_id=publisher.url).status_code, publisher.fetches) == (401, 0)
    assert tenant_opened_by(redeem(unknown, id_jag(client_id=publisher.url))) == "acme"


def test_the_app_is_narrowed_revoked_and_ended_like_any_other(flow, id_jag):
    first, early = redeem(flow, id_jag()), id_jag(iat=int(time.time()) - 30)
    revoke_app(OPERATOR, save_app(OPERATOR, App.objects.get(), {"read_only": True}))
    assert "revoked after" in redeem(flow, early)["error_description"]
    second = redeem(flow, id_jag())
    assert (tenant_opened_by(first), tenant_opened_by(second), App.objects.get().read_only) == (None, "acme", True)
    Tenant.objects.filter(slug="acme").update(oauth=False)
    assert "has OAuth off" in redeem(flow, id_jag())["error_description"]
    User.objects.update(is_active=False)
    assert "deactivated" in redeem(flow, id_jag(resource=endpoint("beta")))["error_description"]


def test_it_confirms_only_the_groups_that_it_names(flow, id_jag, person):
    Tenant.objects.filter(slug="other").update(sso_groups={"staff": "member"})
    suspend(PROVIDER, person, "the provider gave no refresh token")
    assert "suspended" in redeem(flow, id_jag(iat=int(time.time()) - 30))["error_description"]
    assert tenant_opened_by(redeem(flow, id_jag())) == "acme"

    tokens = redeem(flow, id_jag(groups=["staff"], resource=endpoint("other")))
    yesterday = timezone.now() - timedelta(days=1)
    Identity.objects.update(confirmed_at=yesterday)
    assert tenant_opened_by(redeem(flow, id_jag(resource=endpoint("other")))) == "other"
    assert Identity.objects.get().confirmed_at == yesterday
    suspend(PROVIDER, person, "the provider refused")
    assert "suspended" in redeem(flow, id_jag())["error_description"]
    assert (tenant_opened_by(redeem(flow, id_jag(groups=[]))), tenant_opened_by(tokens)) == ("acme", None)


def test_a_new_key_is_fetched_and_an_absent_provider_is_no_refusal(flow, id_jag, issuer, monkeypatch):
    with mock.patch.object(issuer, "is_away", True):
        response = flow.post("token", grant_type=GRANT_TYPE, assertion=id_jag())
    assert (response.status_code, response.json()["error"]) == (503, "temporarily_unavailable")
    assert tenant_opened_by(redeem(flow, id_jag())) == "acme"
    monkeypatch.setattr(openid, "_FRESH_KEYS_SECONDS", 0)
    issuer.rotate()
    assert tenant_opened_by(redeem(flow, id_jag())) == "acme"


def test_the_sdk_calls_as_a_provisioned_person_who_has_never_logged_in(installation, issuer):
    installation.env |= {f"TOOLCRIB_{name}": value for name, value in issuer.settings.items()}
    gateway = installation.serve()
    tenant = gateway.new_tenant("--oauth", "--sso-group", "staff=member")
    tenant.add_sample()
    directory = Directory(installation.cli("token", "add", "admin", "--only", "scim"), gateway.http)
    directory.add_group("staff", directory.add_user("ann", externalId="00u1"))
    metadata = {"redirect_uris": ["http://127.0.0.1/"], "token_endpoint_auth_method": "client_secret_basic"}
    client = gateway.http.post("/oauth/register", json=metadata).json()
    storage = mock.AsyncMock(**{"get_tokens.return_value": None})

    async def assertion(audience, resource):
        return issuer.id_jag(sub="00u1", aud=audience, resource=resource, client_id=client["client_id"])

    async def connect():
        credentials = client["client_id"], client["client_secret"]
        auth = IdentityAssertionOAuthProvider(
            tenant.url, storage, *credentials, gateway.url, assertion, token_endpoint_auth_method="client_secret_basic"
        )
        async with httpx2.AsyncClient(auth=auth, trust_env=False, timeout=30) as http:
            await http.post(tenant.url, json={})

    asyncio.run(connect())
    token = storage.set_tokens.call_args.args[0].access_token
    assert not McpClient(gateway.http, tenant.url, token, "stateless").invoke("echo", {"text": "hi"}).get("isError")
    assert tenant.last_call()["user"] == "ann"
