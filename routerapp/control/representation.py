"""Rows as the JSON that the CLI prints and the REST API returns. Secrets are masked."""

from collections import defaultdict
from dataclasses import replace

from django.contrib.auth.models import User
from django.db.models import QuerySet

from routerapp.control.access.apps import APP_FIELDS
from routerapp.control.access.keys import KEY_FIELDS
from routerapp.control.records.history import RemovedTenant
from routerapp.control.rules.changes import RULE_FIELDS
from routerapp.control.rules.groups import Group
from routerapp.control.servers.auth_state import auth_state
from routerapp.control.servers.changes import SERVER_FIELDS
from routerapp.control.servers.from_library import shown_inputs
from routerapp.control.tenants import TENANT_SETTINGS
from routerapp.core.timestamps import timestamp
from routerapp.core.wire import Json
from routerapp.store.specs import oauth_of, spec_of, state_of, this_host
from routerapp.upstream.spec import Owner
from routerapp.upstream.variables import expand
from tenants.models import App, Key, Membership, Rule, Server, Tenant, Token
from tenants.models.base import is_suspended
from tenants.setting import masked_setting, names_of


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
    expanded = ("command", "cwd", "url", "openapi", "headers", "env", "client_key")
    secrets = {name: getattr(server, name) for name in names_of(Server, secret=True)}
    revealed = secrets | vars(spec.oauth) | {name: getattr(spec, name) for name in expanded}
    shown = server_json(server) | {"args": list(spec.args), "roots": list(spec.roots), "inputs": server.inputs}
    return {name: revealed.get(name, value) for name, value in shown.items()}


def key_json(key: Key) -> Json:
    owner = key.user.username if key.user else None
    return {**{name: getattr(key, name) for name in KEY_FIELDS}, "user": owner, **_bearer_json(key)}


def app_json(app: App) -> Json:
    about = {
        "tenant": app.tenant.slug,
        "user": app.user.username,
        "client": app.client_name,
        "client_id": app.client_id,
    }
    return {**about, **{name: getattr(app, name) for name in APP_FIELDS}, **_bearer_json(app)}


def token_json(token: Token) -> Json:
    return {"name": token.name, "user": token.user.username, "only": token.only or None, **_bearer_json(token)}


def member_json(member: Membership) -> Json:
    return {"user": member.user.username, "role": member.role, "groups": member.groups}


def rule_settings(rule: Rule) -> Json:
    return {name: getattr(rule, name) for name in RULE_FIELDS}


def rule_json(rule: Rule) -> Json:
    return {**rule_settings(rule), "all_tenants": rule.all_tenants, "created_at": timestamp(rule.created_at)}


def group_json(group: Group) -> Json:
    return {name: getattr(group, name) for name in ("name", "users", "from_provider", "keys", "rules")}


def user_json(user: User) -> Json:
    return users_json(User.objects.filter(pk=user.pk))[0]


def _user_json(user: User, roles: dict[str, str]) -> Json:
    return {
        "name": user.username,
        "superuser": user.is_superuser,
        "active": user.is_active,
        "suspended": is_suspended(user),
        "second_factor": hasattr(user, "second_factor"),
        "tenants": roles,
    }


def users_json(users: QuerySet[User]) -> list[Json]:
    roles = defaultdict[int, dict[str, str]](dict)
    for user_id, slug, role in Membership.objects.filter(user__in=users).values_list("user", "tenant__slug", "role"):
        roles[user_id][slug] = role
    ordered = users.order_by("username").select_related("second_factor", "identity").defer("second_factor__secret")
    return [_user_json(user, roles[user.pk]) for user in ordered]


def _bearer_json(bearer: Key | App | Token) -> Json:
    times = ("expires_at", "created_at", "last_used_at", "revoked_at")
    return {
        "id": bearer.public_id,
        "status": bearer.status,
        **{name: timestamp(getattr(bearer, name)) for name in times},
    }
