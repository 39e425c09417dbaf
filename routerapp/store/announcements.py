"""What is due at a tenant's webhook. Each row holds its own retries, so that any worker can make them."""

from dataclasses import dataclass
from datetime import timedelta

from django.db.models import Exists, F, OuterRef, QuerySet
from django.utils import timezone

from routerapp.core import wire
from routerapp.core.text import without_location
from tenants.models import Approval, Webhook
from tenants.models.server import ServerEvent

_CLAIMED_FOR = timedelta(seconds=15)
# By the number of attempts so far.
_RETRY_AFTER = {1: timedelta(seconds=2), 2: timedelta(seconds=30)}

Subject = Approval | ServerEvent
# For the call path, which imports no model.
APPROVAL = Approval


@dataclass(frozen=True)
class Announcement:
    url: str
    secret: str
    type: str
    data: wire.Json


def due_announcements() -> list[tuple[type[Subject], str]]:
    """A server's events go one at a time, so that its return is not heard before its outage."""
    earlier = ServerEvent.objects.filter(server=OuterRef("server"), time__lt=OuterRef("time"))
    waiting = (Approval.objects.all(), ServerEvent.objects.filter(~Exists(earlier)))
    due = (rows.filter(announce_at__lte=timezone.now()) for rows in waiting)
    return [(rows.model, str(pk)) for rows in due for pk in rows.values_list("pk", flat=True)]


def claim_announcement(model: type[Subject], pk: str) -> Announcement | None:
    """None if another worker has it. It falls due again unless `record_delivery` follows, as after a crash."""
    now = timezone.now()
    due = model.objects.filter(pk=pk, announce_at__lte=now)
    if not due.update(announce_at=now + _CLAIMED_FOR, announcements=F("announcements") + 1):
        return None
    webhook = _webhook_for(model, pk).first()
    about = _about_approval(pk) if model is Approval else _about_event(pk)
    if webhook is None or about is None:
        _finish(model, pk)
        return None
    kind, data = about
    return Announcement(webhook.url, webhook.secret, kind, {"id": pk, "tenant": webhook.tenant.slug, **data})


def record_delivery(model: type[Subject], pk: str, error: str) -> None:
    row = model.objects.filter(pk=pk)
    _webhook_for(model, pk).update(last_sent_at=timezone.now(), last_error=wire.storable(error))
    if error and (pause := _RETRY_AFTER.get(row.values_list("announcements", flat=True).first() or 0)):
        row.update(announce_at=timezone.now() + pause)
    else:
        _finish(model, pk)


def _webhook_for(model: type[Subject], pk: str) -> QuerySet[Webhook]:
    return Webhook.objects.filter(tenant__in=model.objects.filter(pk=pk).values_list("server__tenant", flat=True))


def _finish(model: type[Subject], pk: str) -> None:
    if model is Approval:
        Approval.objects.filter(pk=pk).update(announce_at=None)
    else:
        ServerEvent.objects.filter(pk=pk).delete()


def _about_approval(pk: str) -> tuple[str, wire.Json] | None:
    approval = Approval.objects.defer("arguments").filter(pk=pk, expires_at__gt=timezone.now()).first()
    if approval is None:
        return None
    return "approval.requested", {
        "key": approval.key_name,
        "user": approval.user_name or None,
        "server": approval.server.name,
        "tool": without_location(approval.tool),
        "url": approval.url,
        "expires_at": approval.expires_at.isoformat(),
    }


def _about_event(pk: str) -> tuple[str, wire.Json] | None:
    event = ServerEvent.objects.filter(pk=pk).first()
    if event is None:
        return None
    return "server.up" if event.is_up else "server.down", {
        "server": event.server.name,
        "url": event.url,
        "time": event.time.isoformat(),
    }
