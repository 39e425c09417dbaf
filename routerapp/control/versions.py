"""Tells whether a row has changed since someone read it, without revealing what it holds."""

import json
from collections.abc import Iterable

from django.contrib.auth.models import User
from django.db.models import Model
from django.utils.crypto import salted_hmac

from routerapp.control.access.apps import APP_FIELDS
from routerapp.control.access.keys import KEY_FIELDS
from routerapp.control.access.users import USER_FIELDS
from routerapp.control.library import ENTRY_FIELDS
from routerapp.control.rules.changes import RULE_FIELDS
from routerapp.control.servers.changes import SERVER_FIELDS
from routerapp.control.tenants import TENANT_FIELDS
from tenants.models import App, Key, LibraryEntry, Membership, Rule, Server, Tenant, Token, Webhook

# What people change. A status or a time of last use changes by itself, and must not fail anyone's edit.
_SETTINGS: dict[type[Model], tuple[str, ...]] = {
    Tenant: TENANT_FIELDS,
    Server: SERVER_FIELDS,
    LibraryEntry: ENTRY_FIELDS,
    Key: (*KEY_FIELDS, "digest", "revoked_at"),
    App: (*APP_FIELDS, "revoked_at"),
    Token: ("digest", "revoked_at"),
    User: (*USER_FIELDS, "password"),
    Membership: ("role", "groups"),
    Rule: RULE_FIELDS,
    Webhook: ("url", "secret"),
}


def fingerprints(row: Model) -> dict[str, str]:
    """A keyed hash of each setting. Headers, variables and inputs count singly, as in `env.HOME`."""
    values = {name: getattr(row, name) for name in _SETTINGS.get(type(row), ())}
    if isinstance(row, Server):
        for field in ("headers", "env"):
            values |= {value_setting(field, each.name): each.value for each in getattr(row, field).all()}
        values |= {value_setting("inputs", name): value for name, value in row.inputs.items()}
    if isinstance(row, LibraryEntry):
        for field in ("headers", "env", "inputs"):
            values |= {value_setting(field, name): value for name, value in getattr(row, field).items()}
    return {name: _hash([row._meta.label, row.pk, name, value]) for name, value in values.items()}


def value_setting(field: str, name: str) -> str:
    return f"{field}.{name.lower() if field == 'headers' else name}"


def version_of(rows: Iterable[Model]) -> str:
    return _hash(sorted(each for row in rows for each in fingerprints(row).values()))


def _hash(value: object) -> str:
    return salted_hmac("toolcrib.version", json.dumps(value, default=str), algorithm="sha256").hexdigest()[:24]
