"""Whether each server is up, as its accounts last found it. A change becomes an event for the tenant's webhook."""

from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from routerapp.catalog.listing import ServerStatus
from tenants.models import Server, ServerState, Webhook
from tenants.models.server import ServerEvent

_VOUCHES_FOR = timedelta(minutes=1)


def record_health(server: Server, principal_id: str, status: str) -> None:
    """The caller has locked the server's row, so of the workers that find one change, one records it."""
    is_up = status == ServerStatus.OK
    # A person who has to sign in again says nothing about the server.
    is_down = status == ServerStatus.UNAVAILABLE or (status == ServerStatus.NEEDS_SIGN_IN and not principal_id)
    state = ServerState.objects.filter(server=server)
    was_up = state.values_list("is_up", flat=True).first()
    if not (is_up or is_down) or was_up == is_up:
        return
    if is_down and (was_up is None or _works_for_another(server, principal_id)):
        return
    if not state.update(is_up=is_up):
        ServerState.objects.create(server=server, is_up=is_up)
    if was_up is not None and Webhook.objects.filter(tenant=server.tenant_id).exists():
        ServerEvent.objects.create(server=server, is_up=is_up)


def servers_up(limit: int) -> list[tuple[str, str, bool]]:
    """Each enabled server that has been tried, with its tenant's slug. Those that are down come first."""
    tried = ServerState.objects.filter(
        Q(is_up__isnull=False) | Q(status=ServerStatus.UNAVAILABLE), server__enabled=True
    )
    rows = tried.values_list("server__tenant__slug", "server__name", "is_up")
    return sorted(((tenant, name, bool(is_up)) for tenant, name, is_up in rows), key=lambda row: row[2])[:limit]


def _works_for_another(server: Server, principal_id: str) -> bool:
    working = server.accounts.filter(status=ServerStatus.OK, checked_at__gt=timezone.now() - _VOUCHES_FOR)
    return working.exclude(principal_id=principal_id).exists()
