"""A mock OpenID provider, as a process. Import the `identity_provider` fixture into a test module to use it.

gateway = Installation(folder, **identity_provider.settings).serve()
identity_provider.set_person("ann", groups=["engineering"])
identity_provider.log_in(http, "ann")          # with an httpx client of the gateway
identity_provider.log_in_on(page, "ann")       # in a browser that shows the gateway's log-in page
"""

import re
import subprocess
import sys

import httpx
import pytest

from tests.harness.waiting import PATIENCE_SECONDS, eventually


class IdentityProvider:
    def __init__(self, url):
        self.url = url
        self.settings = {"OIDC_ISSUER": url, "OIDC_CLIENT_ID": "toolcrib", "OIDC_CLIENT_SECRET": "sso-client-secret"}

    def set_person(self, subject, **claims):
        usual = {"preferred_username": subject, "email": f"{subject}@example.com"}
        self._send("PUT", f"{self.url}/users/{subject}", json=usual | claims).raise_for_status()

    def begin(self, http, next=""):
        """The gateway's answer to a click on its single sign-on button."""
        form = {"csrfmiddlewaretoken": http.get("/login/").cookies["toolcrib_csrf"], "next": next}
        return http.post("/login/sso/", data=form)

    def answer(self, begun, **form):
        """The callback URL, after the provider's form is sent with `sub` or with action="deny"."""
        return self._send("POST", begun.headers["location"], data=form).headers["location"]

    def log_in(self, http, subject, next=""):
        """The callback's response."""
        return http.get(self.answer(self.begin(http, next), sub=subject))

    def log_in_on(self, page, subject):
        # The mock's page links a style sheet on the internet.
        outside = re.compile(r"^https://(?!127\.0\.0\.1:)")
        page.route(outside, lambda route: route.fulfill(content_type="text/css", body=""))
        page.route(f"{self.url}/favicon.ico", lambda route: route.fulfill(status=204))
        page.get_by_role("button", name="Use single sign-on").click()
        page.get_by_placeholder("sub").fill(subject)
        page.get_by_role("button", name="Authorize", exact=True).click()

    def _send(self, method, url, **options):
        return httpx.request(method, url, timeout=PATIENCE_SECONDS, trust_env=False, **options)


@pytest.fixture(scope="session")
def identity_provider(tmp_path_factory):
    log = tmp_path_factory.mktemp("identity-provider") / "log"
    command = [sys.executable, "-m", "oidc_provider_mock", "--port", "0"]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:

        def address():
            assert process.poll() is None, log.read_text()
            return re.search(r"running on (http://[\d.]+:\d+) ", log.read_text())

        try:
            yield IdentityProvider(eventually(address)[1])
        finally:
            process.kill()
