"""Adds people and connects their accounts in an installation's database, one line of input at a time."""

import asyncio
import json
import sys

import httpx

from routerapp.cli.bootstrap import start_django

start_django()

from django.contrib.auth.models import User  # noqa: E402

from routerapp.control.access.keys import add_key  # noqa: E402
from routerapp.control.actor import Actor  # noqa: E402
from routerapp.gateway.oneoff import call_tool  # noqa: E402
from routerapp.store import accounts, credentials, roster, snapshots, specs, states  # noqa: E402
from routerapp.upstream.probe import probe  # noqa: E402
from tenants.models import Tenant  # noqa: E402
from tests.harness.waiting import PATIENCE_SECONDS  # noqa: E402

_BROWSER = httpx.Client(trust_env=False, timeout=PATIENCE_SECONDS)


def join(tenant, name):
    user = User.objects.get_or_create(username=name)[0]
    tenant.memberships.create(user=user, role="member")
    return add_key(Actor.cli(), tenant, {"name": name}, user)[1]


def paste(tenant, name, token):
    accounts.save_account(tenant.servers.get(), User.objects.get(username=name), {"TOKEN": token})


def sign_in(tenant, name):
    server, user = tenant.servers.get(), User.objects.get(username=name)
    account = credentials.oauth_session_of(accounts.spec_for(server, user))
    request = asyncio.run(account.begin("http://127.0.0.1/callback", "browser"))
    asyncio.run(account.finish(_BROWSER.get(f"{request.url}&login_hint={name}").headers["location"], "browser"))
    accounts.save_account(server, user)


def take_sample(tenant, name):
    spec = accounts.spec_for(tenant.servers.get(), User.objects.get(username=name))
    found = asyncio.run(probe(spec, specs.this_host(), credentials.auth_for))
    states.record_listing(spec, found.listing, found.era, found.transport)


def disconnect(tenant, name):
    accounts.disconnect_account(tenant.accounts.get(user__username=name))


def try_tool(tenant, name):
    """As the admin's Try page does."""
    person = snapshots.Person(User.objects.get(username=name).pk, name)
    return call_tool(tenant.slug, f"admin/{name}", "admin", "crm", "whoami", {}, person)


def revisions(tenant):
    return [each.hex for each in roster.revisions_of([tenant.slug])[tenant.slug]]


def changed_since(tenant, revision):
    return len(roster.load_changes(tenant.slug, roster.Revisions(None, revision)).roster.accounts)


def stored_text(tenant):
    return str(list(tenant.accounts.values_list("status", "reason", "stderr_tail")))


for line in sys.stdin:
    command, slug, *arguments = json.loads(line)
    print(json.dumps(globals()[command](Tenant.objects.get(slug=slug), *arguments)), flush=True)
