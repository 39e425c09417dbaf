"""Rows as the JSON that the CLI prints and the REST API returns. Secrets are masked."""

from dataclasses import replace

from django.contrib.auth.models import User
from django.db.models import QuerySet

from routerapp.control.access.apps import APP_FIELDS
from routerapp.control.access.keys import KEY_FIELDS
from routerapp.control.moments import timestamp
from routerapp.control.records.history import RemovedTenant
from routerapp.control.servers.auth_state import auth_state
from routerapp.control.servers.changes import SERVER_FIELDS
from routerapp.control.servers.from_library import shown_inputs
from routerapp.control.tenants import TENANT_SETTINGS
from routerapp.core.wire import Json
from routerapp.store.specs import oauth_of, spec_of, state_of, this_host
from routerapp.upstream.spec import Owner
from routerapp.upstream.variables import expand
from tenants.models import App, AuditRow, Change, Key, Membership, Server, Tenant, Token
from tenants.setting import masked_setting, names_of

AUDIT_FIELDS = (
    *("id", "time", "tenant", "key", "client", "method", "server", "tool", "arguments"),
    *("status", "error", "duration_ms", "result_bytes"),
    # A new field goes last, since programs may read the CSV by position.
    *("key_id", "user", "approval", "decided_by", "parent", "trace_id"),
)


def tenant_settings(tenant: Tenant) -> Json:
    return {name: getattr(tenant, name) for name in TENANT_SETTINGS}


def tenant_json(tenant: Tenant) -> Json:
    return {
        "slug": tenant.slug,
        **tenant_settings(tenant),
        "endpoint": tenant.endpoint_url,
        "created_at": timestamp(tenant.created_at),
    }


def removed_tenant_json(tenant: RemovedTenant) -> Json:
    return vars(tenant) | {"handle": tenant.handle, "removed_at": timestamp(tenant.removed_at)}


def servers_of(tenant: Tenant) -> QuerySet[Server]:
    """With what `server_json` reads, and without the listings, which can be megabytes."""
    servers = tenant.servers.select_related("state", "library_entry")
    return servers.defer("state__listing").prefetch_related("headers", "env")


def server_settings(server: Server) -> Json:
    settings = {name: getattr(server, name) for name in SERVER_FIELDS}
    settings["headers"] = [header.name for header in server.headers.all()]
    settings["env"] = [value.name for value in server.env.all()]
    entry = server.library_entry
    linked = {"library_entry": entry.name if entry else None, "inputs": shown_inputs(entry, server.inputs)}
    return {name: masked_setting(Server, name, value) for name, value in settings.items()} | linked


def server_json(server: Server) -> Json:
    state = state_of(server)
    return {
        **server_settings(server),
        "status": state.status if server.enabled else "disabled",
        "status_reason": state.reason,
        "missing_inputs": server.missing_inputs,
        "stderr_tail": state.stderr_tail,
        "auth": auth_state(server),
        "tool_count": state.tool_count,
        "checked_at": timestamp(state.checked_at),
    }


def revealed_json(server: Server) -> Json:
    """With its secrets, and its variables expanded. Only the CLI shows this. Raises `UpstreamError`."""
    # No person's value is shown, so each `${personal:NAME}` stands for itself.
    nobody = Owner(0, "", {name: f"${{personal:{name}}}" for name in server.personal_names})
    spec = expand(replace(spec_of(server), oauth=oauth_of(server), owner=nobody), this_host())
    expanded = ("command", "cwd", "url", "headers", "env", "client_key")
    secrets = {name: getattr(server, name) for name in names_of(Server, secret=True)}
    revealed = secrets | vars(spec.oauth) | {name: getattr(spec, name) for name in expanded}
    shown = server_json(server) | {"args": list(spec.args), "roots": list(spec.roots), "inputs": server.inputs}
    return {name: revealed.get(name, value) for name, value in shown.items()}


def key_json(key: Key) -> Json:
    owner = key.user.username if key.user else None
    return {**{name: getattr(key, name) for name in KEY_FIELDS}, "user": owner, **_bearer_json(key)}


def service_keys_json(keys: list[Key]) -> list[Json]:
    return [{"tenant": key.tenant.slug, "name": key.name, "id": key.public_id} for key in keys]


def app_json(app: App) -> Json:
    about = {
        "tenant": app.tenant.slug,
        "user": app.user.username,
        "client": app.client_name,
        "client_id": app.client_id,
    }
    return {**about, **{name: getattr(app, name) for name in APP_FIELDS}, **_bearer_json(app)}


def token_json(token: Token) -> Json:
    return {"name": token.name, "user": token.user.username, **_bearer_json(token)}


def member_json(member: Membership) -> Json:
    return {"user": member.user.username, "role": member.role}


def user_json(user: User) -> Json:
    return {
        "name": user.username,
        "superuser": user.is_superuser,
        "active": user.is_active,
        "tenants": {member.tenant.slug: member.role for member in user.memberships.all()},
    }


def audit_json(row: AuditRow) -> Json:
    differing = {"time": timestamp(row.time), "tenant": row.tenant_slug}
    return {name: differing[name] if name in differing else getattr(row, name) for name in AUDIT_FIELDS}


def change_json(change: Change) -> Json:
    described = {name: getattr(change, name) for name in ("actor", "via", "action", "kind", "name", "details")}
    return {"id": change.pk, "time": timestamp(change.time), "tenant": change.tenant_slug, **described}


def _bearer_json(bearer: Key | App | Token) -> Json:
    times = ("expires_at", "created_at", "last_used_at", "revoked_at")
    return {
        "id": bearer.public_id,
        "status": bearer.status,
        **{name: timestamp(getattr(bearer, name)) for name in times},
    }
