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
    if not server.pin_tools:
        return None
    # An account's own listing is never accepted unseen, not even its first: it is held against the tenant's.
    return _stored_pins(server) or (Accepted.all_of(listing_of(server)) if server.is_isolated else None)


def changes_waiting(server: Server, accepted: Accepted, listing: Listing) -> dict[str, Redefinition]:
    """By their IDs, in the tenant's `listing` and in those of the server's other accounts."""
    listings = [listing]
    if server.is_isolated:
        listings += [Listing(**row.content) for row in server.listings.exclude(accounts=None).order_by("pk")]
    return {change.id_at(server.pk): change for each in listings for change in accepted.changes_in(each)}


def screened_listing(server: Server) -> tuple[Listing, frozenset[str]]:
    """What a model may see of the server, and the tools that are withheld."""
    listing, accepted = listing_of(server), accepted_of(server)
    if accepted is None:
        return listing, frozenset()
    screened, withheld = accepted.screen(listing)
    return screened.interned(), withheld


def save_pins(server: Server, accepted: Accepted, listing: Listing) -> None:
    """The caller has locked the server's row."""
    fields = {**vars(accepted), "waiting": len(changes_waiting(server, accepted, listing))}
    Pins.objects.update_or_create(server=server, defaults=fields)


def update_pins(server: Server, old: Listing, new: Listing) -> None:
    """After any account's listing has changed. `old` and `new` are the tenant's. Needs the server's row lock."""
    if server.pin_tools:
        stored = _stored_pins(server)
        accepted = stored or Accepted.all_of(old)
        if stored or differences(old, new) or changes_waiting(server, accepted, new):
            save_pins(server, accepted, new)


def record_relisting(server: Server, changes: list[Redefinition]) -> None:
    if not changes:
        return
    Change.objects.create(
        time=timezone.now(),
        tenant_id=server.tenant_id,
        tenant_slug=server.tenant.slug,
        actor=server.name,
        via="upstream",
        action="redefine",
        kind="server",
        object_id=server.pk,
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


def _stored_pins(server: Server) -> Accepted | None:
    pins = getattr(server, "pins", None)
    return Accepted(pins.tools, pins.instructions) if pins else None


def differences(old: Listing, new: Listing) -> list[Redefinition]:
    before = Accepted.all_of(old)
    removed = before.tools.keys() - {tool["name"] for tool in new.tools}
    return before.changes_in(new) + [Redefinition(name, before.tools[name], None) for name in sorted(removed)]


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
