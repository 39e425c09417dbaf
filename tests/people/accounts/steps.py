"""What a person does to connect an account."""

from routerapp.control.access.tokens import add_token
from routerapp.control.actor import Actor
from routerapp.control.servers import accounts
from tests.admin.teams import logged_in
from tests.api.world import Caller
from tests.harness.oauth import OPERATOR, approve

HOST = {"host": "127.0.0.1:8000"}
HEADERS = {"Authorization": "Bearer ${personal:TOKEN}"}
# Pages hold random hex and base 64, which could spell a shorter mark by chance.
MARK = "quince7c1f"
TOKEN = "pasted-${HOME}-" + MARK
LINK = "/me/accounts/acme/crm/"


def paste(server, user, token=TOKEN):
    return accounts.save_values(Actor.of(user, "web"), server, user, {"TOKEN": token})


def submit(browser, **form):
    return browser.post(LINK, {"seal": browser.get(LINK).context["seal"], **form}, headers=HOST)


def sign_in_as(user):
    browser = logged_in(user)
    return browser.get(approve(submit(browser).url), follow=True)


def api_of(user):
    return Caller(add_token(OPERATOR, user, {})[1])


def connected(server):
    return [each["user"] for each in accounts.connected_json(server)]
