"""The record of who changed what, and how the logs find a renamed server or a removed tenant."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from django.contrib.auth.models import User
from django.db.models import Model, Q
from django.utils import timezone

from routerapp.control.actor import Actor
from routerapp.core.wire import Json
from tenants.models import Change, Server, Tenant
from tenants.setting import masked_setting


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
    actor: Actor, tenant: Tenant | None, action: str, kind: str, name: str, details: Mapping[str, object] | None = None
) -> None:
    """`details` maps a field to `{"old": ..., "new": ...}`, with secrets already masked: see `Edit.details`."""
    server = Server.objects.filter(tenant=tenant, name=name) if kind == "server" else Server.objects.none()
    Change.objects.create(
        time=timezone.now(),
        tenant_id=tenant.pk if tenant else None,
        tenant_slug=tenant.slug if tenant else "",
        actor=actor.name[:200],
        via=actor.via,
        action=action,
        kind=kind,
        name=name,
        server_id=server.values_list("pk", flat=True).first(),
        details=dict(details or {}),
    )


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


def named_since(user: User) -> datetime:
    """When the user got their present name. Older log rows that bear it may be someone else's."""
    changes = Change.objects.filter(tenant=None, kind="user", action="change", name=user.username)
    renames = (time for time, details in changes.values_list("time", "details") if "username" in details)
    return max([user.date_joined, *renames])


def of_server(name: str, column: str) -> Q:
    """The log rows of the server that has this name now, under whatever name they were written.

    In a tenant that has no such server, the rows with this name in `column`.
    """
    servers = Server.objects.filter(name=name)
    return Q(server_id__in=servers.values("pk")) | (Q((column, name)) & ~Q(tenant__in=servers.values("tenant")))
