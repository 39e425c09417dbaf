"""A tenant with one of everything. Each of its texts holds its slug, so a page that leaks any of them says so."""

import atexit
import socket
from dataclasses import dataclass

from django.contrib.auth.models import User
from django.test import Client
from django.utils import timezone

from routerapp.catalog.listing import Listing
from routerapp.control.access.keys import add_key
from routerapp.control.access.members import save_member
from routerapp.control.access.tokens import add_token
from routerapp.control.access.users import add_user
from routerapp.control.actor import Actor
from routerapp.control.rules.changes import save_rule
from routerapp.control.servers.changes import save_server
from routerapp.control.tenants import save_tenant
from routerapp.control.webhooks import set_webhook
from routerapp.store.specs import spec_of
from routerapp.store.states import record_failure, record_listing
from routerapp.upstream.errors import UpstreamError
from tenants.models import App, AuditRow, HourlyUsage, Key, LibraryEntry, Rule, Server, Tenant, ToolUsage
from tests.harness.approvals import ask
from tests.servers.launch import stdio_command

OPERATOR = Actor("setup", "cli")
# Part of every stored secret.
SECRET = "hunter2"
# A port of our own on which nothing listens.
_closed = socket.socket()
_closed.bind(("127.0.0.1", 0))
atexit.register(_closed.close)
REMOTE_URL = f"http://127.0.0.1:{_closed.getsockname()[1]}/mcp"


@dataclass
class Team:
    tenant: Tenant
    admin: User
    viewer: User
    remote: Server
    local: Server
    key: Key
    secrets: list[str]

    @property
    def slug(self):
        return self.tenant.slug


def add_team(slug):
    tenant = save_tenant(OPERATOR, Tenant(), {"slug": slug, "name": f"The {slug} team"})
    admin, viewer = (add_member(tenant, f"{slug}-{role}", role) for role in ("admin", "viewer"))
    remote, local = add_remote_server(tenant, f"{slug}-remote"), add_local_server(tenant, f"{slug}-local")
    key, key_secret = add_key(OPERATOR, tenant, {"name": f"{slug}-key"})
    App.objects.create(tenant=tenant, user=admin, client_id=f"{slug}-client", client_name=f"{slug}-app")
    _, token_secret = add_token(OPERATOR, admin, {"name": f"{slug}-token"})
    add_call(tenant, local.name, f"{slug}_read", key.name)
    ask(key, local, f"{slug}_write", {"text": slug})
    add_rule(tenant, f"{slug}-rule", servers=[local.name], when=f'user == "{slug}-intern"', effect="deny")
    webhook = set_webhook(OPERATOR, tenant, f"{REMOTE_URL}/{SECRET}")
    LibraryEntry.objects.get_or_create(name="shared", defaults={"url": REMOTE_URL, "headers": {"X-Key": SECRET}})
    secrets = [SECRET, key_secret, key.digest, token_secret, webhook.secret]
    return Team(tenant, admin, viewer, remote, local, key, secrets)


def add_member(tenant, name, role):
    user = add_user(OPERATOR, {"username": name})
    save_member(OPERATOR, tenant, user, role)
    return user


def add_rule(tenant, name, **settings):
    """Without a tenant, it is for all."""
    return save_rule(OPERATOR, Rule(tenant=tenant), {"name": name, **settings})


def add_remote_server(tenant, name):
    server = add_server(
        tenant,
        name,
        url=f"{REMOTE_URL}?api_key={SECRET}",
        headers={f"X-{name}": f"Bearer {SECRET}"},
        client_id=name,
        client_secret=SECRET,
    )
    record_failure(spec_of(server), UpstreamError(f"{name} is down."))
    return server


def add_local_server(tenant, name):
    command, *args = stdio_command("--token", SECRET)
    return add_server(
        tenant, name, command=command, args=args, env={"API_TOKEN": SECRET}, host_access=True, sandbox=False
    )


def add_server(tenant, name, **settings):
    server = Server(tenant=tenant)
    save_server(OPERATOR, server, {"name": name, **settings})
    set_tools(server, [tool(f"{tenant.slug}_{verb}") for verb in ("read", "write", "delete")])
    return server


def tool(name, **more):
    schema = {"type": "object", "properties": {"text": {"type": "string"}}}
    return {"name": name, "description": f"Does {name}.", "inputSchema": schema, **more}


def set_tools(server, tools):
    record_listing(spec_of(server), Listing(tools=tools), "handshake", server.transport)
    server.refresh_from_db()


def add_call(tenant, server, tool, key, **more):
    now, names = timezone.now(), {"tenant": tenant, "server": server, "tool": tool, "key": key}
    names["server_id"] = tenant.servers.filter(name=server).values_list("pk", flat=True).first()
    names["key_pk"] = tenant.keys.filter(name=key).values_list("pk", flat=True).first()
    hour = now.replace(minute=0, second=0, microsecond=0)
    HourlyUsage.objects.get_or_create(
        tenant=tenant, hour=hour, defaults={"calls": 1, "listings": 1, "saved_characters": 400}
    )
    ToolUsage.objects.get_or_create(**names, hour=hour, defaults={"calls": 1, "last_called_at": now})
    names["user_id"] = User.objects.filter(username=more.get("user")).values_list("pk", flat=True).first()
    usual = {"time": now, "method": "tools/call", "status": "ok", "arguments": {"text": tenant.slug}, "duration_ms": 3}
    return AuditRow.objects.create(tenant_slug=tenant.slug, **names | usual | more)


def logged_in(user):
    client = Client()
    client.force_login(user, "django.contrib.auth.backends.ModelBackend")
    return client
