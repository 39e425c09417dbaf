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
from routerapp.store.labels import in_force
from routerapp.store.snapshots import Principal
from tenants.models import Approval, Label, Webhook
from tenants.revisions import hold_tenant

State = Approval.State

MAX_PENDING_PER_KEY = 20
MAX_PENDING_PER_TENANT = 200
MAX_ARGUMENT_BYTES = MIB
_PENDING_FOR = timedelta(hours=24)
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
    method: str = "tools/call"
    is_confirmation: bool = False
    reason: str = ""

    @cached_property
    def fingerprint(self) -> str:
        """Keyed, so that a copy of the database cannot be used to test guesses at the arguments."""
        call = [self.tenant_id, self.principal.id, self.server_id, self.tool, self.arguments]
        # A confirmation never stands in for an approval, nor a prompt's for a tool's.
        if self.is_confirmation or self.method != "tools/call":
            call += [self.method, self.is_confirmation]
        return salted_hmac("toolcrib.approval", json.dumps(call, sort_keys=True), algorithm="sha256").hexdigest()


@dataclass(frozen=True)
class Verdict:
    """The state is USED if this very request has used the approval."""

    id: str
    state: Approval.State
    url: str
    is_new: bool
    decided_by: str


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
    remedy = "Ask the user to decide on them." if request.is_confirmation else "Ask an admin to decide."
    if own.count() >= MAX_PENDING_PER_KEY:
        kind = request.principal.kind
        raise NotFiledError(f"this {kind} has reached its limit of {MAX_PENDING_PER_KEY} waiting calls. {remedy}")
    if pending.count() >= MAX_PENDING_PER_TENANT:
        raise NotFiledError(f"this tenant has reached its limit of {MAX_PENDING_PER_TENANT} waiting calls. {remedy}")
    labels = in_force(Label.objects.filter(tenant=request.tenant_id, principal_id=request.principal.id))
    is_announced = not request.is_confirmation and Webhook.objects.filter(tenant=request.tenant_id).exists()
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
        is_confirmation=request.is_confirmation,
        reason=request.reason,
        labels=list(labels.values("name", "server", "tool")),
        fingerprint=request.fingerprint,
        expires_at=now + _PENDING_FOR,
        announce_at=now if is_announced else None,
    )
