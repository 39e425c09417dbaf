"""A person with a browser that runs no scripts, and a client that they let in with OAuth."""

import base64
import hashlib
import secrets
from urllib.parse import parse_qs, urlsplit

import httpx

from tests.harness.waiting import PATIENCE_SECONDS

PASSWORD = "a phrase for tests"
_REDIRECT = "http://127.0.0.1/callback"


class Browser(httpx.Client):
    def __init__(self, gateway_url, **options):
        super().__init__(base_url=gateway_url, timeout=PATIENCE_SECONDS, trust_env=False, **options)

    def log_in(self, username):
        self.get("/login/")
        assert self._submit("/login/", username=username, password=PASSWORD).is_redirect

    def allow(self, authorization_url):
        """Where the gateway then sends the browser."""
        page = self.get(authorization_url)
        assert page.status_code == 200, (page.headers.get("location"), page.text)
        return self._submit(authorization_url, allow="1").headers["location"]

    def press(self, url, button):
        """On a page with one form."""
        assert f'name="{button}"' in self.get(url).text
        assert self._submit(url, **{button: "1"}).is_redirect

    def _submit(self, url, **form):
        return self.post(url, data={**form, "csrfmiddlewaretoken": self.cookies["toolcrib_csrf"]})


class App:
    """Registers, and has the browser's person let it into the tenant at `endpoint`."""

    def __init__(self, browser, endpoint, name="Notes"):
        self._browser, self._endpoint = browser, endpoint
        metadata = {"client_name": name, "redirect_uris": [_REDIRECT], "token_endpoint_auth_method": "none"}
        self.client_id = browser.post("/oauth/register", json=metadata).raise_for_status().json()["client_id"]
        self.log_in()

    def log_in(self):
        verifier = secrets.token_urlsafe(48)
        challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).rstrip(b"=").decode()
        asked = {"client_id": self.client_id, "redirect_uri": _REDIRECT, "resource": self._endpoint}
        asked |= {"response_type": "code", "code_challenge": challenge, "code_challenge_method": "S256"}
        (code,) = parse_qs(urlsplit(self._browser.allow(httpx.URL("/oauth/authorize", params=asked))).query)["code"]
        return self._exchange(
            grant_type="authorization_code", code=code, code_verifier=verifier, redirect_uri=_REDIRECT
        )

    def refresh(self):
        return self._exchange(grant_type="refresh_token", refresh_token=self.refresh_token)

    def revoke(self, token):
        self._browser.post("/oauth/revoke", data={"token": token, "client_id": self.client_id}).raise_for_status()

    def _exchange(self, **form):
        issued = self._browser.post("/oauth/token", data={**form, "client_id": self.client_id})
        assert issued.status_code == 200, issued.text
        self.token, self.refresh_token = issued.json()["access_token"], issued.json()["refresh_token"]
        return self.token
