"""Approvals as the call path uses them. A tenant's requests are serialized, so each approval lets one call through."""

import json
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

from django.db import transaction
from django.db.models import F
from django.utils import timezone
from django.utils.crypto import salted_hmac

from routerapp.core import wire
from routerapp.core.errors import ToolcribError
from routerapp.core.limits import MIB
from routerapp.store.snapshots import Principal
from tenants.models import Approval, Webhook
from tenants.revisions import hold_tenant

State = Approval.State

MAX_PENDING_PER_KEY = 20
MAX_PENDING_PER_TENANT = 200
MAX_ARGUMENT_BYTES = MIB
_PENDING_FOR = timedelta(hours=24)
_CLAIMED_FOR = timedelta(seconds=15)
# By the number of attempts so far.
_RETRY_AFTER = {1: timedelta(seconds=2), 2: timedelta(seconds=30)}
_LISTED_FOR = timedelta(days=7)


class NotFiledError(ToolcribError):
    """A limit keeps the request from being put to an admin."""


@dataclass(frozen=True)
class Request:
    tenant_id: int
    principal: Principal
    client: str
    server_id: int
    tool: str
    arguments: object

    @cached_property
    def fingerprint(self) -> str:
        """Keyed, so that a copy of the database cannot be used to test guesses at the arguments."""
        call = [self.tenant_id, self.principal.id, self.server_id, self.tool, self.arguments]
        return salted_hmac("toolcrib.approval", json.dumps(call, sort_keys=True), algorithm="sha256").hexdigest()


@dataclass(frozen=True)
class Verdict:
    """The state is USED if this very request has used the approval."""

    id: str
    state: Approval.State
    url: str
    is_new: bool
    decided_by: str


@dataclass(frozen=True)
class Announcement:
    url: str
    secret: str
    approval: wire.Json


def check_size(arguments: object) -> None:
    if len(wire.compact(arguments).encode("utf-8", "surrogatepass")) > MAX_ARGUMENT_BYTES:
        raise NotFiledError(f"its arguments pass the limit of {MAX_ARGUMENT_BYTES // MIB} MiB. Send less at a time.")


@transaction.atomic
def use_or_file(request: Request) -> Verdict:
    hold_tenant(pk=request.tenant_id)
    live = Approval.objects.select_for_update().filter(fingerprint=request.fingerprint, expires_at__gt=timezone.now())
    found = {approval.state: approval for approval in live.exclude(state=State.USED).defer("arguments")}
    approval = found.get(State.DENIED) or found.get(State.APPROVED) or found.get(State.PENDING) or _file(request)
    if approval.state == State.APPROVED:
        approval.state, approval.rounds = State.USED, 1
        approval.save(update_fields=["state", "rounds"])
    return Verdict(approval.pk, State(approval.state), approval.url, is_new=not found, decided_by=approval.decided_by)


def use_again(request: Request, approval_id: str, rounds: int) -> bool:
    """Let the next round of an approved call through, once."""
    so_far = Approval.objects.filter(pk=approval_id, fingerprint=request.fingerprint, state=State.USED, rounds=rounds)
    return bool(so_far.update(rounds=F("rounds") + 1))


def verdict_of(approval_id: str) -> Verdict:
    approval = Approval.objects.defer("arguments").get(pk=approval_id)
    return Verdict(approval.pk, State(approval.state), approval.url, is_new=False, decided_by=approval.decided_by)


def give_back(approval_id: str, rounds: int) -> None:
    """The latest round never ran."""
    state = State.APPROVED if rounds == 1 else State.USED
    Approval.objects.filter(pk=approval_id, state=State.USED, rounds=rounds).update(state=state, rounds=rounds - 1)


def due_announcements() -> list[str]:
    return list(Approval.objects.filter(announce_at__lte=timezone.now()).values_list("pk", flat=True))


def claim_announcement(approval_id: str) -> Announcement | None:
    """None if another worker has it. It falls due again unless `record_delivery` follows, as after a crash."""
    now = timezone.now()
    due = Approval.objects.filter(pk=approval_id, announce_at__lte=now)
    if not due.update(announce_at=now + _CLAIMED_FOR, announcements=F("announcements") + 1):
        return None
    webhook = Webhook.objects.filter(tenant__approvals=approval_id).first()
    approval = Approval.objects.defer("arguments").filter(pk=approval_id, expires_at__gt=now).first()
    if webhook is None or approval is None:
        Approval.objects.filter(pk=approval_id).update(announce_at=None)
        return None
    about: wire.Json = {"id": approval.pk, "tenant": webhook.tenant.slug, "key": approval.key_name}
    about["user"] = approval.user_name or None
    about |= {"server": approval.server.name, "tool": approval.tool, "url": approval.url}
    return Announcement(webhook.url, webhook.secret, about | {"expires_at": approval.expires_at.isoformat()})


def record_delivery(approval_id: str, error: str) -> None:
    approval = Approval.objects.filter(pk=approval_id)
    pause = _RETRY_AFTER.get(approval.values_list("announcements", flat=True).first() or 0) if error else None
    approval.update(announce_at=pause and timezone.now() + pause)
    webhook = Webhook.objects.filter(tenant__approvals=approval_id)
    webhook.update(last_sent_at=timezone.now(), last_error=wire.storable(error))


def sweep() -> None:
    now = timezone.now()
    # Reading first spares an idle SQLite database the write lock.
    if (expired := Approval.objects.filter(expires_at__lte=now)).exists():
        expired.exclude(arguments="").update(arguments="")
        expired.filter(expires_at__lte=now - _LISTED_FOR).delete()


def _file(request: Request) -> Approval:
    now, arguments = timezone.now(), wire.compact(request.arguments)
    pending = Approval.objects.filter(tenant=request.tenant_id, state=State.PENDING, expires_at__gt=now)
    person = request.principal.person
    own = pending.filter(key=request.principal.key_pk, app=request.principal.app_pk, user=person.id if person else None)
    for holder, waiting, most in (
        (request.principal.kind, own, MAX_PENDING_PER_KEY),
        ("tenant", pending, MAX_PENDING_PER_TENANT),
    ):
        if waiting.count() >= most:
            raise NotFiledError(f"this {holder} has reached its limit of {most} waiting calls. Ask an admin to decide.")
    return Approval.objects.create(
        tenant_id=request.tenant_id,
        key_id=request.principal.key_pk,
        app_id=request.principal.app_pk,
        key_name=request.principal.name,
        user_id=person.id if person else None,
        user_name=person.name if person else "",
        client=request.client,
        server_id=request.server_id,
        tool=wire.storable(request.tool),
        arguments=arguments,
        fingerprint=request.fingerprint,
        expires_at=now + _PENDING_FOR,
        announce_at=now if Webhook.objects.filter(tenant=request.tenant_id).exists() else None,
    )
