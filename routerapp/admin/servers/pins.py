"""What a pinned server has changed, on the server's page."""

from itertools import islice

from django.http import HttpRequest

from routerapp.admin.requester import requester_of
from routerapp.control.servers.pins import accept_changes, redefinition_json, waiting_changes
from routerapp.core.text import counted
from routerapp.core.wire import Json
from tenants.models import Server

_MOST_SHOWN = 50


def pins_panel(server: Server) -> Json:
    waiting = waiting_changes(server)
    shown = [redefinition_json(server, change) for change in islice(waiting.values(), _MOST_SHOWN)]
    return {"changes": shown, "count": len(waiting)}


def accept(request: HttpRequest, server: Server) -> str:
    count = accept_changes(requester_of(request).actor, server, request.POST.get("ids", "").split())
    return f"Accepted {counted(count, 'change')} of {server}."
