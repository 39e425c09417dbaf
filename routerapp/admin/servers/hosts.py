"""The hosts that a sandboxed server reached and was refused, on the server's page."""

from django.http import HttpRequest

from routerapp.admin.requester import requester_of
from routerapp.control.servers.hosts import allow_host, contacts_of, is_allowed_by_name
from routerapp.core.wire import Json
from routerapp.upstream.sandbox.network.contacts import Outcome
from routerapp.web.pages import warn
from tenants.models import Server


def hosts_panel(request: HttpRequest, server: Server) -> Json:
    rows = []
    for contact in contacts_of(server):
        is_granted = contact.outcome is Outcome.REFUSED and is_allowed_by_name(server, contact.host)
        rows.append(vars(contact) | {"outcome": "now_allowed" if is_granted else contact.outcome.value})
    return {"rows": rows, "may_allow": requester_of(request).is_operator}


def allow(request: HttpRequest, server: Server) -> str:
    host = request.POST.get("host", "")
    warn(request, allow_host(requester_of(request).actor, server, host))
    return f"{server} may now reach {host}."
