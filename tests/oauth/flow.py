"""An MCP client and its person's browser, both in this process."""

import base64
import hashlib
from urllib.parse import parse_qsl, urlencode, urlsplit

from django.conf import settings
from django.test import Client

from routerapp.store.apps import find_app
from tenants.models import Tenant
from tenants.models.bearer import digest_of

VERIFIER = "v" * 50
CHALLENGE = base64.urlsafe_b64encode(hashlib.sha256(VERIFIER.encode()).digest()).decode().rstrip("=")
REDIRECT = "http://127.0.0.1:5000/callback"


def endpoint(slug):
    return f"{settings.TOOLCRIB_PUBLIC_URL}/t/{slug}/mcp"


def answer_in(response):
    assert response.status_code == 302, response.text
    return dict(parse_qsl(urlsplit(response["Location"]).query))


def tenant_opened_by(tokens):
    digest = digest_of(tokens["access_token"])
    return next((tenant.slug for tenant in Tenant.objects.all() if find_app(tenant.slug, digest)), None)


def register(metadata, **extra):
    return Client().post("/oauth/register", metadata, content_type="application/json", **extra)


def _form(values):
    return urlencode({name: value for name, value in values.items() if value is not None}, doseq=True)


class Flow:
    def __init__(self, user, client_id=None, redirect=REDIRECT):
        self.browser = Client()
        self.browser.force_login(user, "django.contrib.auth.backends.ModelBackend")
        self.client_id, self.redirect, self.secret = client_id, redirect, None

    def register(self, **metadata):
        response = register({"client_name": "Editor", "redirect_uris": [self.redirect]} | metadata)
        assert response.status_code == 201, response.text
        self.client_id, self.secret = response.json()["client_id"], response.json().get("client_secret")
        return self

    def url(self, **changes):
        query = {
            "response_type": "code",
            "client_id": self.client_id,
            "redirect_uri": self.redirect,
            "state": "xyz",
            "code_challenge": CHALLENGE,
            "code_challenge_method": "S256",
            "resource": endpoint("acme"),
        }
        return f"/oauth/authorize?{_form(query | changes)}"

    def page(self, **changes):
        return self.browser.get(self.url(**changes))

    def allow(self, tenant="", **changes):
        return self.browser.post(self.url(**changes), {"allow": "1", "tenant": tenant})

    def code(self, **changes):
        return answer_in(self.allow(**changes))["code"]

    def post(self, route, headers=None, **values):
        body = _form({"client_id": self.client_id, "client_secret": self.secret} | values)
        return Client().post(f"/oauth/{route}", body, "application/x-www-form-urlencoded", headers=headers)

    def exchange(self, code, **changes):
        values = {"code": code, "code_verifier": VERIFIER, "redirect_uri": self.redirect}
        return self.post("token", grant_type="authorization_code", **values | changes)

    def tokens(self, **changes):
        response = self.exchange(self.code(**changes))
        assert response.status_code == 200, response.text
        return response.json()

    def refresh(self, tokens, **changes):
        return self.post("token", grant_type="refresh_token", refresh_token=tokens["refresh_token"], **changes)
