"""The hosts that a sandboxed server has asked for, and allowing one."""

from django.core.exceptions import ValidationError
from django.db import transaction

from routerapp.control.actor import Actor
from routerapp.control.edits import locked
from routerapp.control.library import save_entry
from routerapp.control.servers.changes import save_server
from routerapp.core.confinement.hosts import ANY_PUBLIC_HOST, Destination, allowing
from routerapp.upstream.sandbox.network.contacts import Contact, read_contacts
from tenants.homes import homes_of
from tenants.models import Server


def contacts_of(server: Server) -> list[Contact]:
    homes = homes_of(server)
    return read_contacts(homes) if homes and _is_filtered(server) else []


def is_allowed_by_name(server: Server, host: str) -> bool:
    """A refused lookup has no port, so a host without one is allowed if any of its ports is."""
    try:
        asked = Destination.parse(host)
    except ValueError:  # a server may dial what no rule can name, such as port 0
        return False
    rules = [rule for rule in map(Destination.parse, server.allow_hosts) if rule.host != ANY_PUBLIC_HOST]
    covered = (rule.covers_host(host) or rule.covers(asked) for rule in rules)
    return server.network and any(covered)


@transaction.atomic
def allow_host(actor: Actor, server: Server, host: str) -> list[str]:
    """It keeps what it reached before. One from the library changes with its entry. Returns warnings."""
    actor.require_operator("allow a host")
    row = locked(server.library_entry or server)
    if not _is_filtered(server):
        raise ValidationError(f"{server} already reaches whatever the gateway can.")
    changes = {"network": True, "allow_hosts": allowing([host.strip()], row.allow_hosts, row.network)}
    return save_server(actor, row, changes) if isinstance(row, Server) else save_entry(actor, row, changes).warnings


def _is_filtered(server: Server) -> bool:
    return server.transport == Server.Transport.STDIO and server.sandbox and not server.has_host_network
