"""Turns a name into a condition on a log's rows.

A name stands for whatever has it now, and finds its rows under any name that they were written with. Where nothing has
the name, it finds the rows that were written with it.
"""

import re
from typing import Any

from django.contrib.auth.models import User
from django.db.models import Q, QuerySet

from routerapp.control.records.history import USER_KINDS
from tenants.models import Key, LibraryEntry, Server, Tenant, Token


def calls_to_server(name: str) -> Q:
    return _in_each_tenant(Server.objects.filter(name=name), "server_id", Q(server=name))


def calls_of_key(name_or_id: str) -> Q:
    as_written = Q(key=name_or_id) | Q(key_id=name_or_id)
    # Apps and callers on this machine have no key's row.
    return _in_each_tenant(Key.objects.filter(_bearer(name_or_id)), "key_pk", as_written) | as_written & Q(key_pk=None)


def calls_of_user(name: str) -> Q:
    return _of_user(name, "user_id", Q(user=name))


def calls_under_rule(name: str) -> Q:
    """Those to which it applied, or which it watched, by the name that it had then."""
    quoted = f'"{name}"'
    # On SQLite, `contains` is quick but ignores case.
    applied, watched = (
        Q((f"{column}__contains", quoted), (f"{column}__regex", re.escape(quoted))) for column in ("rules", "watched")
    )
    return applied | watched


def changes_by(name: str) -> Q:
    # The command line's actor is a user of the system, not of the gateway.
    return _of_user(name, "actor_id", Q(actor=name)) | Q(actor=name, via__in=("cli", "sso", "upstream"))


def changes_of(name: str) -> Q:
    """Of any kind of thing. A key and a token may also be named by their ID."""
    as_written = Q(name=name)
    kinds = {
        "server": _in_each_tenant(Server.objects.filter(name=name), "object_id", as_written),
        "key": _in_each_tenant(Key.objects.filter(_bearer(name)), "object_id", as_written),
        "token": _of_no_tenant(Token.objects.filter(_bearer(name)), as_written),
        "library entry": _of_no_tenant(LibraryEntry.objects.filter(name=name), as_written),
        **dict.fromkeys(USER_KINDS, _of_user(name, "object_id", as_written)),
    }
    found = as_written & ~Q(kind__in=kinds)
    for kind, rows in kinds.items():
        found |= Q(kind=kind) & rows
    return found


def _bearer(name_or_id: str) -> Q:
    return Q(name=name_or_id) | Q(public_id=name_or_id)


def _in_each_tenant(named: QuerySet[Any], id_column: str, as_written: Q) -> Q:
    return Q((f"{id_column}__in", named.values("pk"))) | as_written & ~Q(tenant__in=named.values("tenant"))


def _of_no_tenant(named: QuerySet[Any], as_written: Q) -> Q:
    return Q(object_id__in=named.values("pk")) if named.exists() else as_written


def _of_user(name: str, id_column: str, as_written: Q) -> Q:
    user = User.objects.filter(username=name).first()
    if user is None:
        return as_written
    # Someone who takes a name elsewhere must not hide a tenant's rows of the person who had it there.
    theirs = Tenant.objects.managed_by(user) | Tenant.objects.filter(pk__in=user.memberships.values("tenant"))
    return Q((id_column, user.pk)) | as_written & Q(tenant__isnull=False) & ~Q(tenant__in=theirs)
