"""The record of who changed what, and how the logs find a removed tenant."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.contrib.auth.models import User
from django.db.models import Model, QuerySet
from django.utils import timezone

from routerapp.control.actor import Actor
from routerapp.core.wire import Json
from tenants.models import Change, Key, LibraryEntry, Rule, Server, Tenant, Token
from tenants.setting import masked_setting

# The kinds of change that are about a user, and have the user's name and id.
USER_KINDS = ("user", "member", "login", "second factor")


@dataclass(frozen=True)
class RemovedTenant:
    id: int
    slug: str
    removed_at: datetime
    removed_by: str

    @property
    def handle(self) -> str:
        """Identifies a removed tenant even after its slug is used again. No slug has a tilde."""
        return f"{self.slug}~{self.id}"


def record(
    actor: Actor,
    tenant: Tenant | None,
    action: str,
    kind: str,
    name: str,
    details: Mapping[str, object] | None = None,
    *,
    row: Model | None = None,
) -> None:
    """`details` maps a field to `{"old": ..., "new": ...}`, with secrets already masked: see `Edit.details`.

    Give the `row` of a key or a token, whose name does not identify it.
    """
    change = _change(actor, tenant, action, kind, name, details or {})
    change.object_id = row.pk if isinstance(row, Key | Token) else _id_of(kind, name, tenant)
    change.owner = _owner_of(row)
    change.save()


def record_each(
    actor: Actor, tenant: Tenant | None, kind: str, changes: Iterable[tuple[User | Key, str, Json]]
) -> None:
    """In one query. Each change is a row, an action and its details."""
    stored = []
    for row, action, details in changes:
        change = _change(actor, tenant, action, kind, row.name if isinstance(row, Key) else row.username, details)
        change.object_id, change.owner = row.pk, _owner_of(row)
        stored.append(change)
    Change.objects.bulk_create(stored)


def _owner_of(row: Model | None) -> str:
    return row.user.username if isinstance(row, Key | Token) and row.user else ""


def _change(
    actor: Actor, tenant: Tenant | None, action: str, kind: str, name: str, details: Mapping[str, object]
) -> Change:
    return Change(
        time=timezone.now(),
        tenant_id=tenant.pk if tenant else None,
        tenant_slug=tenant.slug if tenant else "",
        actor=actor.name[:200],
        actor_id=actor.user.pk if actor.user else None,
        via=actor.via,
        action=action,
        kind=kind,
        name=name,
        details=dict(details),
    )


def _id_of(kind: str, name: str, tenant: Tenant | None) -> int | None:
    named: dict[str, QuerySet[Any]] = {
        "server": Server.objects.filter(tenant=tenant, name=name),
        "rule": Rule.objects.filter(tenant=tenant, name=name),
        "library entry": LibraryEntry.objects.filter(name=name),
        **dict.fromkeys(USER_KINDS, User.objects.filter(username=name)),
    }
    return named[kind].values_list("pk", flat=True).first() if kind in named else None


def removed_settings(row: Model, fields: Sequence[str]) -> Json:
    """The details of a removal: each setting that was not at its default, masked."""
    defaults = type(row)()
    return {
        name: {"old": masked_setting(type(row), name, getattr(row, name)), "new": None}
        for name in fields
        if getattr(row, name) != getattr(defaults, name)
    }


def removed_tenants() -> list[RemovedTenant]:
    """The latest first."""
    removals = Change.objects.filter(kind="tenant", action="remove")
    return [RemovedTenant(*removal) for removal in removals.values_list("tenant", "tenant_slug", "time", "actor")]


def find_removed_tenants(slug_or_handle: str) -> list[int]:
    return [tenant.id for tenant in removed_tenants() if slug_or_handle in (tenant.slug, tenant.handle)]
