"""`toolcrib login` in a process of its own with the test as its browser, and a login to the admin without one."""

import re
import shlex
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import parse_qs, urlsplit

import httpx

from tests.harness.installation import TOOLCRIB
from tests.harness.waiting import PATIENCE_SECONDS

_VISIT = "import sys, httpx; httpx.get(sys.argv[1], follow_redirects=True, trust_env=False, timeout=None)"
BROWSER = shlex.join([sys.executable, "-c", _VISIT])
_PASSWORD = "a phrase for tests"


class Login:
    """Any command that prints an address to open. `env` joins the installation's, and `stdin` may be a terminal."""

    def __init__(self, installation, *arguments, env=None, stdin=subprocess.DEVNULL):
        env = installation.env | (env or {})
        self.process = installation.start([*TOOLCRIB, *arguments], env=env, stdin=stdin, stderr=subprocess.PIPE)
        self.said = ""
        while not (found := re.search(r"^http\S+$", self.said, re.MULTILINE)):
            line = self.process.stderr.readline()
            assert line, self.said
            self.said += line
        self.url = found[0]
        self.redirect_uri = parse_qs(urlsplit(self.url).query)["redirect_uri"][0]

    def approve(self):
        return httpx.get(self.url, follow_redirects=True, trust_env=False, timeout=PATIENCE_SECONDS)

    def finish(self):
        """Its exit status. `said` is then all that it printed."""
        self.said += self.process.stderr.read() + self.process.stdout.read()
        return self.process.wait(PATIENCE_SECONDS)


def log_in_to(tenant, name="crm"):
    """Returns what the command printed, once the gateway has seen the sign-in."""
    login = Login(tenant.installation, "-t", tenant.slug, "login", name, "--no-browser")
    login.approve()
    assert login.finish() == 0, login.said
    tenant.catch_up()
    return login.said


@contextmanager
def admin_of(tenant, role=("--role", "admin")):
    """An HTTP client of the admin and the REST API, as a new user who has the tenant's name."""
    tenant.cli("user", "add", tenant.slug, *role, "--password-stdin", input=_PASSWORD)
    with httpx.Client(base_url=tenant.gateway.url, timeout=PATIENCE_SECONDS, trust_env=False) as client:
        client.get("/admin/login/")
        form = {"username": tenant.slug, "password": _PASSWORD, "csrfmiddlewaretoken": client.cookies["toolcrib_csrf"]}
        assert client.post("/admin/login/", data=form).is_redirect
        client.headers["X-CSRFToken"] = client.cookies["toolcrib_csrf"]
        client.headers["Authorization"] = f"Bearer {tenant.cli('token', 'add', tenant.slug)}"
        yield client
