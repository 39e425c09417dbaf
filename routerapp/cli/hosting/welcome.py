"""What `serve` sets up before it starts, and what it then says. This is the one time that these secrets are shown."""

import itertools
import secrets
import shlex
import sys
from collections.abc import Container
from pathlib import Path

from django.conf import settings
from django.contrib.auth.models import User
from django.db import connection

import routerapp
from routerapp.control.access.invitations import invite
from routerapp.control.access.keys import add_key
from routerapp.control.access.users import add_user
from routerapp.control.actor import Actor
from routerapp.control.servers.changes import save_server
from routerapp.control.servers.confining import host_problem
from routerapp.control.tenants import save_tenant
from routerapp.core.wire import Json, compact, request
from routerapp.store.installation import start_up_lock
from tenants.models import Server, Tenant

_DEMO = "demo"


def welcome(listen_url: str, demo: bool) -> str:
    (settings.TOOLCRIB_HOME / "listen-url").write_text(listen_url)
    with start_up_lock():
        lines = [
            f"toolcrib {routerapp.__version__} is listening on {listen_url}",
            f"  Admin:     {settings.TOOLCRIB_PUBLIC_URL}/admin/",
            *_first_admin(),
            *(_demo() if demo else []),
        ]
    connection.close()
    return "\n".join(lines)


def _first_admin() -> list[str]:
    if User.objects.filter(is_superuser=True).exists():
        return []
    name, password = _unused("admin", set(User.objects.values_list("username", flat=True))), secrets.token_hex(12)
    if not settings.TOOLCRIB_PASSWORD_LOGIN:
        add_user(Actor.cli(), {"username": name, "is_superuser": True})
        return [f"  Log in:    {invite(Actor.cli(), name).url}  (as {name}; works once, within 24 hours)"]
    add_user(Actor.cli(), {"username": name, "password": password, "is_superuser": True})
    return [f"  Username:  {name}", f"  Password:  {password}  (shown only this once)"]


def _demo() -> list[str]:
    actor = Actor.cli()
    tenant = Tenant.objects.filter(slug=_DEMO).first() or save_tenant(actor, Tenant(), {"slug": _DEMO})
    server = tenant.servers.filter(name=_DEMO).first() or Server(tenant=tenant)
    program = ["-P", str(Path(routerapp.__file__).with_name("demo.py"))]
    how: Json = {"transport": "stdio", "host_access": True, "command": sys.executable, "args": program}
    how["sandbox"] = host_problem() is None
    save_server(actor, server, {"name": _DEMO, "description": "A few small tools to try.", **how})
    # An earlier run's key cannot be shown again, and a client may still be using it.
    _, key = add_key(actor, tenant, {"name": _unused(_DEMO, set(tenant.keys.values_list("name", flat=True)))})
    arguments = {"server": _DEMO, "tool": "add", "arguments": {"a": 2, "b": 3}}
    call = request(1, "tools/call", {"name": "invoke_tool", "arguments": arguments})
    headers = ["-H", f"Authorization: Bearer {key}", "-H", "Content-Type: application/json"]
    return [
        "",
        f"  Demo URL:  {tenant.endpoint_url}",
        f"  Demo key:  {key}",
        "",
        "Try a call:",
        "  " + shlex.join(["curl", "-s", tenant.endpoint_url, *headers, "-d", compact(call)]),
    ]


def _unused(name: str, taken: Container[str]) -> str:
    candidates = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return next(candidate for candidate in candidates if candidate not in taken)
