"""The changes that a pinned server holds back, and accepting them."""

from collections.abc import Collection

from django.db import transaction

from routerapp.catalog.pins import Redefinition
from routerapp.control.actor import Actor
from routerapp.control.edits import locked
from routerapp.control.records.history import record
from routerapp.core.errors import ToolcribError
from routerapp.core.text import quoted, well_formed_json
from routerapp.core.wire import Json
from routerapp.store.pins import accepted_of, changes_waiting, history_details, save_pins
from routerapp.store.specs import listing_of
from tenants.models import Server
from tenants.revisions import touch_tenant


def waiting_changes(server: Server) -> dict[str, Redefinition]:
    """By their IDs."""
    accepted = accepted_of(server)
    return changes_waiting(server, accepted, listing_of(server)) if accepted else {}


@transaction.atomic
def accept_changes(actor: Actor, server: Server, ids: Collection[str]) -> int:
    """All of them or none. Returns how many."""
    stored = locked(server)
    actor.require_admin(stored.tenant)
    waiting = waiting_changes(stored)
    if gone := [each for each in ids if each not in waiting]:
        raise ToolcribError(
            f"Nothing was accepted: no change {quoted(gone[0])} waits at {stored.name}. "
            "It has been accepted already, or the server has changed again. Review the changes anew."
        )
    chosen = [waiting[each] for each in dict.fromkeys(ids)]
    if chosen and (accepted := accepted_of(stored)):
        save_pins(stored, accepted.including(chosen), listing_of(stored))
        record(actor, stored.tenant, "accept", "server", stored.name, history_details(chosen))
        touch_tenant(stored.tenant_id)
    server.refresh_from_db()
    return len(chosen)


def redefinition_json(server: Server, change: Redefinition) -> Json:
    about = {"id": change.id_at(server.pk), "server": server.name, "tool": change.tool, "kind": change.kind}
    shown: Json = well_formed_json(about | {"difference": change.difference()})
    return shown
