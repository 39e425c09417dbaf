"""Approves or denies a call that waits for an admin."""

from datetime import timedelta

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from routerapp.control.actor import Actor
from routerapp.control.edits import locked
from routerapp.control.moments import timestamp
from routerapp.control.records.history import record
from routerapp.core import wire
from routerapp.core.errors import ToolcribError
from routerapp.core.wire import Json
from tenants.models import Approval, Tenant

State = Approval.State

_APPROVED_FOR = timedelta(hours=1)
# Long enough to stop a model that keeps asking, and short enough that a mistaken denial soon ends.
_DENIED_FOR = timedelta(minutes=15)


class NotOpenError(ToolcribError):
    pass


@transaction.atomic
def approve(actor: Actor, approval: Approval) -> None:
    stored = _open(actor, approval, State.PENDING)
    if is_own(actor, stored):
        raise PermissionDenied("Nobody approves their own call. Ask another admin.")
    if (caller := stored.key or stored.app) and caller.status != "active":
        raise NotOpenError(
            f"The {caller._meta.verbose_name} {caller} is {caller.status}, so its call cannot run. "
            f"Deny approval {stored.pk} to clear it."
        )
    if not stored.arguments:
        raise NotOpenError(f"The arguments of approval {stored.pk} were discarded. Deny it, so that it can be redone.")
    _decide(actor, stored, "approve", State.APPROVED, _APPROVED_FOR)
    approval.refresh_from_db()


@transaction.atomic
def deny(actor: Actor, approval: Approval) -> None:
    """This also takes back an approval that has not been used."""
    _decide(actor, _open(actor, approval, State.PENDING, State.APPROVED), "deny", State.DENIED, _DENIED_FOR)
    approval.refresh_from_db()


def is_own(actor: Actor, approval: Approval) -> bool:
    return actor.user is not None and actor.user.pk == approval.user_id


def find_approval(tenant: Tenant, approval_id: str) -> Approval | None:
    return tenant.approvals.filter(pk=wire.storable(approval_id)).first()


def listed(approvals: QuerySet[Approval]) -> QuerySet[Approval]:
    """With what a list shows, and without the arguments, which can be a megabyte each."""
    return approvals.select_related("tenant", "server").defer(
        "arguments", "server__client_secret", "server__client_key"
    )


def with_status(approvals: QuerySet[Approval], status: str) -> QuerySet[Approval]:
    if status == "expired":
        return approvals.filter(state__in=(State.PENDING, State.APPROVED), expires_at__lte=timezone.now())
    if status in (State.PENDING, State.APPROVED):
        return approvals.filter(state=status, expires_at__gt=timezone.now())
    return approvals if status == "all" else approvals.filter(state=status)


def arguments_for(actor: Actor, approval: Approval) -> Json | None:
    """They are not masked, so only those who may decide see them."""
    if not actor.manages(approval.tenant) or not approval.arguments or approval.expires_at <= timezone.now():
        return None
    arguments: Json = wire.decode(approval.arguments)
    return arguments


def approval_json(approval: Approval) -> Json:
    return {
        "id": approval.pk,
        "status": approval.status,
        "key": approval.key_name,
        "user": approval.user_name or None,
        "client": approval.client,
        "server": approval.server.name,
        "tool": approval.tool,
        "url": approval.url,
        "decided_by": approval.decided_by,
        **{name: timestamp(getattr(approval, name)) for name in ("created_at", "decided_at", "expires_at")},
    }


def _open(actor: Actor, approval: Approval, *statuses: str) -> Approval:
    stored = locked(approval)
    actor.require_admin(stored.tenant)
    if stored.status not in statuses:
        raise NotOpenError(f"Approval {stored.pk} is already {stored.status}.")
    return stored


def _decide(actor: Actor, stored: Approval, action: str, state: str, holds_for: timedelta) -> None:
    details = {
        "status": {"old": stored.state, "new": str(state)},
        "call": {"old": None, "new": f"{stored} by {stored.user_name or stored.key_name}"},
    }
    now = timezone.now()
    stored.state, stored.decided_by, stored.decided_at = state, actor.name[:200], now
    stored.expires_at = now + holds_for
    stored.save(update_fields=["state", "decided_by", "decided_at", "expires_at"])
    record(actor, stored.tenant, action, "approval", stored.pk, details)
