"""Every route, taken from the OpenAPI document, and a real request for each.

A new route is covered as it is. An entry in `BODIES` or `_rows` lets the tests reach deeper into it.
"""

import json
import re
from dataclasses import dataclass

from routerapp.api.root import api
from tenants.models import Token

DOCUMENT = json.loads(json.dumps(api.get_openapi_schema()))
_PARAMETER = re.compile(r"((?:me/)?[^/]+)/\{(\w+)\}")

BODIES = {
    "add_tenant": {"slug": "new"},
    "change_tenant": {"view": "flat"},
    "put_config": {"view": "flat", "servers": []},
    "import_file": {"content": '{"mcpServers": {"new": {"url": "https://new.invalid/mcp"}}}'},
    "add_server": {"name": "new", "url": "https://new.invalid/mcp"},
    "change_server": {"enabled": False},
    "add_entry": {"name": "new", "url": "https://new.invalid/mcp"},
    "change_entry": {"disabled_tools": ["delete_*"]},
    "add_key": {"name": "new"},
    "change_key": {"read_only": True},
    "change_app": {"read_only": True},
    "set_webhook": {"url": "https://new.invalid/hook"},
    "accept_changes": {"ids": []},
    "approve_call": {},
    "deny_call": {},
    "add_member": {"user": "otto", "role": "admin"},
    "invite_member": {"user": "new"},
    "add_own_key": {"tenant": "acme", "name": "new"},
    "set_own_account": {"values": {"TOKEN": "new"}},
    "change_member": {"role": "admin"},
    "add_rule": {"name": "new", "effect": "deny"},
    "change_rule": {"watch": True},
    "add_rule_for_all": {"name": "new", "effect": "deny"},
    "change_rule_for_all": {"watch": True},
    "add_user": {"name": "new", "superuser": True},
    "change_user": {"superuser": True},
}


@dataclass(frozen=True)
class Route:
    name: str
    method: str
    template: str

    @property
    def body(self):
        return BODIES.get(self.name, None if self.method == "GET" else {})

    @property
    def of_tenant(self):
        return "{slug}" in self.template

    @property
    def collections(self):
        return [collection for collection, _ in _PARAMETER.findall(self.template)]

    def has_rows_in(self, world):
        return set(self.collections) <= set(_rows(world))

    def parameters(self, world):
        if self.template.startswith("/api/v1/me/accounts/"):
            return {"tenant": "acme", "server": "wiki"}
        if self.template == "/api/v1/rules/{name}":
            return {"name": "everywhere"}
        return {name: _rows(world).get(collection, 1) for collection, name in _PARAMETER.findall(self.template)}

    def path(self, world, **instead):
        return self.template.removeprefix("/api/v1").format_map(self.parameters(world) | instead)


def _rows(world):
    """The member of each collection that a path names."""
    return {
        "tenants": "acme",
        "servers": "wiki",
        "keys": world.key.public_id,
        "me/keys": world.personal_key.public_id,
        "apps": world.app.public_id,
        "rules": world.rule.name,
        "library": "notes",
        "members": "vic",
        "audit": world.call.pk,
        "approvals": world.approval.pk,
        "users": "vic",
        "tokens": Token.objects.get(user__username="ada").public_id,
    }


ROUTES = [
    Route(operation["operationId"], method.upper(), template)
    for template, operations in DOCUMENT["paths"].items()
    for method, operation in operations.items()
]
