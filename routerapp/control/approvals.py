"""Decides on a held call. An admin approves or denies it, and the person who called confirms or refuses it."""

import json
import re
from datetime import timedelta

from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from routerapp.control.access.invitees import inviters_of
from routerapp.control.actor import Actor
from routerapp.control.edits import locked
from routerapp.control.records.history import record
from routerapp.core import wire
from routerapp.core.errors import ToolcribError
from routerapp.core.text import legible_json, without_location
from routerapp.core.timestamps import timestamp
from routerapp.core.wire import Json
from tenants.models import Approval, Tenant

State = Approval.State

_APPROVED_FOR = timedelta(hours=1)
# Long enough to stop a model that keeps asking, and short enough that a mistaken denial soon ends.
_DENIED_FOR = timedelta(minutes=15)
_DOMAIN = re.compile(r"(?:@|://)([\w-]+(?:\.[\w-]+)+)")


class NotOpenError(ToolcribError):
    pass


@transaction.atomic
def approve(actor: Actor, approval: Approval) -> None:
    actor.require_admin(approval.tenant)
    if approval.is_confirmation:
        raise PermissionDenied(f"Only {approval.user_name} can confirm this call, in a browser at {approval.url}")
    stored = _open(approval, State.PENDING)
    if is_own(actor, stored):
        raise PermissionDenied(
            "Nobody approves their own call, or that of a key whose secret they were given. Ask another admin."
        )
    if conflict := inviter_conflict(actor, stored):
        raise PermissionDenied(conflict)
    _require_runnable(stored, "Deny")
    _decide(actor, stored, "approve", State.APPROVED, _APPROVED_FOR)
    approval.refresh_from_db()


@transaction.atomic
def deny(actor: Actor, approval: Approval) -> None:
    """This also takes back an approval that has not been used."""
    actor.require_admin(approval.tenant)
    _decide(actor, _open(approval, State.PENDING, State.APPROVED), "deny", State.DENIED, _DENIED_FOR)
    approval.refresh_from_db()


@transaction.atomic
def confirm(actor: Actor, approval: Approval) -> None:
    _require_own_confirmation(actor, approval)
    stored = _open(approval, State.PENDING)
    _require_runnable(stored, "Refuse")
    _decide(actor, stored, "confirm", State.APPROVED, _APPROVED_FOR)


@transaction.atomic
def refuse(actor: Actor, approval: Approval) -> None:
    """This also takes back a confirmation that has not been used."""
    _require_own_confirmation(actor, approval)
    _decide(actor, _open(approval, State.PENDING, State.APPROVED), "refuse", State.DENIED, _DENIED_FOR)


def held_calls_of(user: User) -> QuerySet[Approval]:
    """Of both kinds, in the tenants where the user may still call."""
    return listed(Approval.objects.usable_by(user).filter(user=user))


def is_own(actor: Actor, approval: Approval) -> bool:
    """Whoever was given a service key's secret could have made any of its calls."""
    return actor.user is not None and actor.user.pk in _callers(approval)


def inviter_conflict(actor: Actor, approval: Approval) -> str | None:
    """Why the actor may not approve, if the caller could have used the link that made the actor's user."""
    if actor.user is None or not inviters_of(actor.user) & _callers(approval):
        return None
    return (
        "Your user comes from this caller's invitation, so another admin must approve. An operator can confirm who "
        f"you are, with `toolcrib -t {approval.tenant.slug} user set {actor.user} --role admin --confirm`."
    )


def withdraw(actor: Actor, tenant: Tenant, approvals: QuerySet[Approval]) -> None:
    """Denies those that could still be used. Unlike `deny`, it lets the same call ask again at once."""
    now, denied = timezone.now(), State.DENIED.value
    unused = approvals.filter(state__in=(State.PENDING, State.APPROVED), expires_at__gt=now)
    for approval_id, state in unused.values_list("pk", "state"):
        record(actor, tenant, "deny", "approval", approval_id, {"status": {"old": state, "new": denied}})
    unused.update(state=denied, decided_by=actor.name[:200], decided_at=now, expires_at=now, arguments="")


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
    """They are not masked, so only the tenant's admins and the person who called see them."""
    if not _sees_content(actor, approval) or not approval.arguments or approval.expires_at <= timezone.now():
        return None
    arguments: Json = wire.decode(approval.arguments)
    return arguments


def review_of(actor: Actor, approval: Approval) -> Json:
    """For a page: the arguments, and the domain of each mail address and URL in them, which a long text could hide."""
    named = approval_json(actor, approval)
    review = {"tool": named["tool"], "after_reading": named["labels"]}
    if (arguments := arguments_for(actor, approval)) is None:
        return review | {"arguments": None, "domains": []}
    domains = dict.fromkeys(_DOMAIN.findall(json.dumps(arguments, ensure_ascii=False).lower()))
    # Escaped, so that a letter of another script cannot pass for a Latin one.
    return review | {"arguments": legible_json(arguments), "domains": [ascii(domain)[1:-1] for domain in domains]}


def approval_json(actor: Actor, approval: Approval) -> Json:
    shown = str if _sees_content(actor, approval) else without_location
    return {
        "id": approval.pk,
        "kind": approval.kind,
        "status": approval.status,
        "key": approval.key_name,
        "user": approval.user_name or None,
        "client": approval.client,
        "server": approval.server.name,
        "tool": shown(approval.tool),
        "reason": approval.reason,
        "labels": [label | {"tool": shown(label["tool"])} for label in approval.labels],
        "url": approval.url,
        "decided_by": approval.decided_by,
        **{name: timestamp(getattr(approval, name)) for name in ("created_at", "decided_at", "expires_at")},
    }


def approval_in_full(actor: Actor, approval: Approval) -> Json:
    return approval_json(actor, approval) | {"arguments": arguments_for(actor, approval)}


def _callers(approval: Approval) -> set[int | None]:
    return {approval.user_id, approval.key.secret_seen_by_id if approval.key else None}


def _sees_content(actor: Actor, approval: Approval) -> bool:
    return actor.is_in_person(approval.user_id) or actor.manages(approval.tenant)


def _open(approval: Approval, *statuses: str) -> Approval:
    stored = locked(approval)
    if stored.status not in statuses:
        raise NotOpenError(f"{stored.kind.capitalize()} {stored.pk} is already {stored.status}.")
    return stored


def _require_own_confirmation(actor: Actor, approval: Approval) -> None:
    if not approval.is_confirmation:
        raise PermissionDenied("This call waits for an admin, who decides on it.")
    if not actor.is_in_person(approval.user_id):
        raise PermissionDenied("Only the person who made a call can confirm or refuse it, on their own page.")


def _require_runnable(stored: Approval, remedy: str) -> None:
    name = f"{stored.kind} {stored.pk}"
    if (caller := stored.key or stored.app) and caller.status != "active":
        raise NotOpenError(
            f"The {caller._meta.verbose_name} {caller} is {caller.status}, so its call cannot run. "
            f"{remedy} {name} to clear it."
        )
    if not stored.arguments:
        raise NotOpenError(f"The arguments of {name} were discarded. {remedy} it, so that it can be redone.")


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
