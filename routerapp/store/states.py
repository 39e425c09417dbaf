"""Stores what was learned from a server, and tells the other gateways when that is news."""

from typing import Any
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from routerapp.catalog.listing import Listing, ServerStatus
from routerapp.core.masking import mask_text
from routerapp.core.wire import storable
from routerapp.store.pins import record_relisting
from routerapp.upstream.errors import SignInNeededError, StillStartingError, UpstreamError
from routerapp.upstream.spec import Era, ServerSpec, Transport
from tenants.models import Server, ServerState
from tenants.revisions import hold_tenant, touch_tenant

_STATUS_OF = {SignInNeededError: ServerStatus.NEEDS_SIGN_IN, StillStartingError: ServerStatus.STARTING}


def record_listing(spec: ServerSpec, listing: Listing, era: Era, transport: Transport) -> None:
    _record(
        spec,
        stderr_tail="",
        status=ServerStatus.OK.value,
        reason="",
        listing=vars(listing),
        tool_count=len(listing.tools),
        era=era,
        transport=transport,
        listed_revision=UUID(spec.revision),
    )


def record_failure(spec: ServerSpec, error: UpstreamError) -> None:
    status = next((status for kind, status in _STATUS_OF.items() if isinstance(error, kind)), ServerStatus.UNAVAILABLE)
    reason, stderr_tail = (mask_text(storable(text)) for text in (str(error), error.stderr_tail))
    _record(spec, stderr_tail=stderr_tail, status=status.value, reason=reason)


@transaction.atomic
def _record(spec: ServerSpec, stderr_tail: str, **seen_by_clients: Any) -> None:
    hold_tenant(servers=spec.id)
    # A report about settings that have since been edited says nothing about the server as it is now.
    current = Server.objects.select_for_update().filter(pk=spec.id, revision=spec.revision)
    if (server := current.only("tenant", "name", "pin_tools").first()) is None:
        return
    state, _ = ServerState.objects.get_or_create(server=server)
    news = {name: value for name, value in seen_by_clients.items() if getattr(state, name) != value}
    ServerState.objects.filter(pk=state.pk).update(checked_at=timezone.now(), stderr_tail=stderr_tail, **news)
    if "listing" in news and state.listing is not None:
        record_relisting(server, Listing(**state.listing), Listing(**news["listing"]))
    if news:
        touch_tenant(server.tenant_id)
