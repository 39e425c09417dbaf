"""Applies a server's pins to what it lists, and records each change of its definitions in the history."""

from collections.abc import Iterator
from itertools import islice

from django.utils import timezone

from routerapp.catalog.listing import Listing
from routerapp.catalog.pins import Accepted, Redefinition
from routerapp.core.text import clip, well_formed_json
from routerapp.core.wire import Json, as_object, compact, storable
from routerapp.store.specs import listing_of
from tenants.models import Change, Pins, Server

_MOST_DETAILS = 50
_DETAIL_LENGTH = 1000


def accepted_of(server: Server) -> Accepted | None:
    """None if nothing is held back: the server is not pinned, or has not changed since it was."""
    pins = getattr(server, "pins", None) if server.pin_tools else None
    return Accepted(pins.tools, pins.instructions) if pins else None


def screened_listing(server: Server) -> tuple[Listing, frozenset[str]]:
    """What a model may see of the server, and the tools that are withheld."""
    listing, accepted = listing_of(server), accepted_of(server)
    return accepted.screen(listing) if accepted else (listing, frozenset())


def save_pins(server: Server, accepted: Accepted, listing: Listing) -> None:
    """The caller holds the server's row."""
    fields = {**vars(accepted), "waiting": len(accepted.changes_in(listing))}
    Pins.objects.update_or_create(server=server, defaults=fields)


def record_relisting(server: Server, old: Listing, new: Listing) -> None:
    """The caller holds the server's row."""
    before = Accepted.all_of(old)
    removed = before.tools.keys() - {tool["name"] for tool in new.tools}
    changes = before.changes_in(new) + [Redefinition(name, before.tools[name], None) for name in sorted(removed)]
    if not changes:
        return
    if server.pin_tools:
        save_pins(server, accepted_of(server) or before, new)
    Change.objects.create(
        time=timezone.now(),
        tenant_id=server.tenant_id,
        tenant_slug=server.tenant.slug,
        actor=server.name,
        via="upstream",
        action="redefine",
        kind="server",
        server_id=server.pk,
        name=server.name,
        details=history_details(changes),
    )


def history_details(changes: list[Redefinition]) -> Json:
    """Bounded, since a server decides how much there is."""
    fields = (field for change in changes for field in _fields(change))
    details: Json = {
        storable(clip(name, 200)): {"old": _clipped(old), "new": _clipped(new)}
        for name, old, new in islice(fields, _MOST_DETAILS)
    }
    return details | ({"changes in all": {"old": None, "new": len(changes)}} if next(fields, None) else {})


def _fields(change: Redefinition) -> Iterator[tuple[str, object, object]]:
    if change.tool is None:
        yield "instructions", change.old, change.new
    elif change.old is None or change.new is None:
        yield f"tools.{change.tool}", change.old, change.new
    else:
        old, new = as_object(change.old), as_object(change.new)
        for name in old | new:
            if compact(old.get(name)) != compact(new.get(name)):
                yield f"tools.{change.tool}.{name}", old.get(name), new.get(name)


def _clipped(value: object) -> object:
    text = value if isinstance(value, str) else compact(value)
    return well_formed_json(value if len(text) <= _DETAIL_LENGTH else clip(text, _DETAIL_LENGTH))
