"""npm's oidc-provider, a certified OpenID provider, as a process with TLS from a private CA."""

import json
import re
import ssl
import subprocess
from pathlib import Path

from tests.harness.npm import node_modules
from tests.harness.people import Browser
from tests.servers.certificates import Authority

_SCRIPT = Path(__file__).parents[1] / "servers/oidc_provider.mjs"
# With characters that Basic authentication must escape.
SECRET = "sso client:secret+%"


class CertifiedProvider:
    """It ends with the installation, whose commands and gateways it sets up to use it. Then call `admit`."""

    def __init__(self, installation):
        self._folder = installation.folder / "provider"
        self._folder.mkdir()
        self._authority, self._people = Authority("provider"), {}
        (self._folder / "ca.pem").write_text(self._authority.pem)
        (self._folder / "tls.pem").write_text("".join(self._authority.issue("id.test")))
        self.process = installation.start(["node", _SCRIPT, node_modules(), self._folder], stderr=subprocess.DEVNULL)
        self.url = self._wait_for("https://")
        installation.env |= {
            "SSL_CERT_FILE": str(self._folder / "ca.pem"),
            "TOOLCRIB_OIDC_ISSUER": self.url,
            "TOOLCRIB_OIDC_CLIENT_ID": "toolcrib",
            "TOOLCRIB_OIDC_CLIENT_SECRET": SECRET,
        }

    def admit(self, gateway):
        self._gateway = gateway
        client = {"client_id": "toolcrib", "client_secret": SECRET}
        client |= {"redirect_uris": [f"{gateway.url}/login/sso/callback"]}
        client |= {"grant_types": ["authorization_code", "refresh_token"]}
        print(json.dumps(client), file=self.process.stdin, flush=True)
        self._wait_for("ready")

    def set_groups(self, name, groups):
        """None removes the person."""
        self._people[name] = None if groups is None else {"preferred_username": name, "groups": groups}
        draft = self._folder / "people.draft"
        draft.write_text(json.dumps(self._people))
        draft.replace(self._folder / "people.json")

    def log_in(self, name):
        """A new browser, in which the person has logged in to the gateway."""
        browser = Browser(self._gateway.url, verify=ssl.create_default_context(cadata=self._authority.pem))
        form = {"csrfmiddlewaretoken": browser.get("/login/").cookies["toolcrib_csrf"]}
        page = browser.post("/login/sso/", data=form, follow_redirects=True)
        while prompt := re.search(r'name="prompt" value="(\w+)"', page.text):
            page = browser.post(page.url, data={"prompt": prompt[1], "login": name}, follow_redirects=True)
        assert (page.status_code, page.url.port) == (200, self._gateway.port), page.text
        return browser

    def grants(self):
        return [json.loads(line) for line in (self._folder / "grants.jsonl").read_text().splitlines()]

    def _wait_for(self, start):
        """It prints notices too."""
        return next(line for line in self.process.stdout if line.startswith(start)).strip()
