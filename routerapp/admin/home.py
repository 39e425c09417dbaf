"""What the home page's panels show, for the tenants that the user may see."""

from django.contrib.auth.models import User
from django.db.models import Q, QuerySet
from django.http import HttpRequest

from routerapp.admin.activity import HOUR, Activity, activity_of, latest_of
from routerapp.admin.requester import requester_of
from routerapp.catalog.listing import ServerStatus
from routerapp.control.approvals import listed, with_status
from routerapp.core.wire import Json
from routerapp.store.chain.outbox import Health, health
from tenants.models import Approval, AuditRow, HourlyUsage, Key, Pins, Server, ServerState, Tenant, Webhook

_PANEL_ROWS = 8
_TROUBLE = (ServerStatus.UNAVAILABLE, ServerStatus.NEEDS_SIGN_IN)


def first_steps(request: HttpRequest) -> Json | None:
    """How far the user has come, until there is a key and a call."""
    requester = requester_of(request)
    keys = Key.objects.managed_by(requester.user)
    totals = HourlyUsage.objects.visible_to(requester.user).filter(calls__gt=0)
    if not requester.manages() or (keys.exists() and (totals.exists() or recent_calls(request))):
        return None
    key = keys.select_related("tenant").last()
    return {
        "tenant": key.tenant if key else Tenant.objects.managed_by(requester.user).first(),
        "has_server": Server.objects.managed_by(requester.user).exists(),
        "has_key": key is not None,
    }


def last_day(request: HttpRequest) -> Activity:
    return activity_of(HourlyUsage.objects.visible_to(request.user), _calls(request), HOUR, 24)


def awaiting_decision(user: User) -> Json:
    calls = with_status(Approval.objects.visible_to(user), "pending")
    servers = Pins.objects.visible_to(user).filter(waiting__gt=0, server__enabled=True)
    approvals = list(listed(calls).order_by("is_confirmation", "-created_at")[:_PANEL_ROWS])
    pins = list(servers.select_related("server__tenant").defer("tools", "instructions").order_by("pk")[:_PANEL_ROWS])
    return {
        "approvals": approvals,
        "pins": pins,
        "left_out": calls.count() + servers.count() - len([*approvals, *pins]),
    }


def needing_attention(user: User) -> Json:
    states = ServerState.objects.visible_to(user).filter(status__in=_TROUBLE, server__enabled=True)
    latest = states.select_related("server__tenant").defer("listing").order_by("-checked_at")
    return {"states": list(latest[:_PANEL_ROWS]), "count": states.count()}


def loosely_confined(user: User) -> Json:
    """The commands that can reach the gateway's files or its network."""
    commands = Server.objects.visible_to(user).filter(enabled=True, transport=Server.Transport.STDIO)
    loose = commands.filter(Q(sandbox=False) | Q(network=True, host_network=True, allow_hosts=[]))
    first = loose.order_by("sandbox", "pk").values("pk", "name", "sandbox", "tenant__slug")[:_PANEL_ROWS]
    return {"servers": list(first), "count": loose.count()}


def failing_webhooks(user: User) -> Json:
    failing = Webhook.objects.visible_to(user).exclude(last_error="")
    latest = failing.select_related("tenant").defer("url", "secret").order_by("-last_sent_at")
    return {"webhooks": list(latest[:_PANEL_ROWS]), "count": failing.count()}


def record_health(request: HttpRequest) -> Health | None:
    return health() if requester_of(request).is_operator else None


def recent_calls(request: HttpRequest) -> list[AuditRow]:
    return list(latest_of(_calls(request)).defer("arguments")[:_PANEL_ROWS])


def has_tenants(request: HttpRequest) -> bool:
    return requester_of(request).is_operator or Tenant.objects.visible_to(request.user).exists()


def _calls(request: HttpRequest) -> QuerySet[AuditRow]:
    return requester_of(request).readable(AuditRow.objects.all())
