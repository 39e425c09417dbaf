"""Two tenants and the people around them, and the API as each of them calls it, in this process."""

import json
from dataclasses import dataclass

from django.apps import apps
from django.contrib.auth.models import User
from django.test import Client
from django.utils import timezone

from routerapp.control.access.keys import add_key
from routerapp.control.access.members import save_member
from routerapp.control.access.tokens import add_token
from routerapp.control.access.users import add_user
from routerapp.control.actor import Actor
from routerapp.control.library import save_entry
from routerapp.control.rules.changes import save_rule
from routerapp.control.servers.changes import save_server
from routerapp.control.tenants import save_tenant
from routerapp.control.webhooks import set_webhook
from tenants.models import App, AuditRow, LibraryEntry, Rule, Server, Tenant
from tests.harness.approvals import ask
from tests.harness.rows import rows_in

# Every stored secret contains the first, and everything else that only acme's members may see contains the second.
SECRET = "sealed-7c1f"
PRIVATE = "private-93ad"
ACME = "/tenants/acme"

# Shared, because each new client loads the middleware again.
_client = Client()


@dataclass
class Caller:
    token: str | None

    def send(self, method, path, body=None):
        """`body` is sent as JSON, unless it is bytes."""
        data = body if isinstance(body, bytes) else "" if body is None else json.dumps(body)
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        return _client.generic(method, f"/api/v1{path}", data, "application/json", headers=headers)

    def ok(self, method, path, body=None):
        response = self.send(method, path, body)
        assert response.status_code < 300, response.content
        return response.json() if response.content else None

    def get(self, path):
        return self.ok("GET", path)

    def refused(self, status, method, path, body=None):
        """The error of a request that must change nothing."""
        before = everything_stored()
        response = self.send(method, path, body)
        assert response.status_code == status, response.content
        assert everything_stored() == before
        return response.json()["error"]


class World:
    def __init__(self, upstream_url):
        cli = Actor.cli()
        self.acme = save_tenant(cli, Tenant(), {"slug": "acme", "name": PRIVATE})
        self.rival = save_tenant(cli, Tenant(), {"slug": "rival"})
        self.operator = _person("olga", is_superuser=True)
        self.admin = _person("ada", self.acme, "admin")
        self.viewer = _person("vic", self.acme, "viewer")
        self.member = _person("mia", self.acme, "member")
        self.outsider = _person("otto", self.rival, "admin")
        self.key, self.key_secret = add_key(cli, self.acme, {"name": f"key-{PRIVATE}"})
        self.personal_key, _ = add_key(cli, self.acme, {"name": PRIVATE}, User.objects.get(username="olga"))
        self.app = App.objects.create(tenant=self.acme, user=User.objects.get(username="olga"), client_name=PRIVATE)
        wiki = {"name": "wiki", "description": PRIVATE, "url": f"{upstream_url}?api_key={SECRET}"}
        secrets = {"headers": {"X-Key": SECRET}, "env": {"KEY": SECRET}, "client_secret": SECRET}
        self.wiki = Server(tenant=self.acme)
        save_server(cli, self.wiki, wiki | secrets)
        self.entry = LibraryEntry()
        save_entry(cli, self.entry, {"name": "notes", "url": wiki["url"], **secrets})
        self.rule = save_rule(cli, Rule(tenant=self.acme), {"name": PRIVATE, "groups": [PRIVATE], "effect": "deny"})
        save_rule(cli, Rule(), {"name": "everywhere", "tools": ["wipe"], "effect": "deny"})
        (self.call,) = add_calls(self.acme, {"arguments": {"text": PRIVATE}})
        self.approval = ask(self.key, self.wiki, "echo", {"text": PRIVATE})
        set_webhook(cli, self.acme, f"{upstream_url}/{SECRET}")


def add_calls(tenant, *differences):
    usual = {"time": timezone.now(), "key": "agent", "method": "tools/call", "server": "wiki", "tool": "echo"}
    rows = [{**usual, "status": "ok", **each} for each in differences]
    ids = dict(tenant.servers.values_list("name", "pk"))
    return AuditRow.objects.bulk_create(
        AuditRow(tenant=tenant, tenant_slug=tenant.slug, server_id=ids.get(row["server"]), **row) for row in rows
    )


def everything_stored():
    """Every row of every table, but for when a token was last used."""
    return {model: [{**row, "last_used_at": None} for row in rows_in(model)] for model in apps.get_models()}


def text_of(response):
    return response.getvalue().decode()


def _person(name, tenant=None, role=None, **settings):
    user = add_user(Actor.cli(), {"username": name, **settings})
    if tenant:
        save_member(Actor.cli(), tenant, user, role)
    return Caller(add_token(Actor.cli(), user, {})[1])
