"""The ASGI app at /t/<tenant>/mcp."""

from contextlib import suppress

from routerapp.endpoint.admission import authenticate, check_host_and_origin
from routerapp.endpoint.asgi import ClientGoneError, HttpError, Receive, Scope, Send, send_json, send_refusal
from routerapp.endpoint.visit import Visit
from routerapp.gateway.metrics import report_refusal
from routerapp.gateway.runtime import Gateway

_METHODS = {"POST": Visit.post, "GET": Visit.get, "DELETE": Visit.delete}


async def mcp_endpoint(scope: Scope, receive: Receive, send: Send) -> None:
    gateway = Gateway.for_serving()
    headers = headers_of(scope)
    try:
        check_host_and_origin(headers)
        tenant, key = await authenticate(gateway, scope["url_route"]["kwargs"]["tenant"], headers)
        await serve_visit(Visit(gateway, tenant, key, scope, headers, receive, send))
    except HttpError as error:
        report_refusal(error.status)
        await send_refusal(send, error)


async def no_oauth(scope: Scope, receive: Receive, send: Send) -> None:
    """A 404 in the shape of an OAuth error, whose description a client shows to its user."""
    advice = "Use a toolcrib key, not OAuth: send it as Authorization: Bearer KEY. `toolcrib connect` shows how."
    await send_json(send, 404, {"error": "invalid_request", "error_description": advice})


def headers_of(scope: Scope) -> dict[str, str]:
    return {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}


async def serve_visit(visit: Visit) -> None:
    if (method := visit.scope["method"]) not in _METHODS:
        raise HttpError(405, "Use POST.", [(b"allow", ", ".join(_METHODS).encode())])
    with suppress(ClientGoneError):
        await _METHODS[method](visit)
