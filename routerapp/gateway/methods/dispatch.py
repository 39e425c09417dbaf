"""From a client's message to our answer, whichever transport carried it."""

import asyncio
import logging

from mcp_types import SERVER_INFO_META_KEY
from mcp_types.jsonrpc import INTERNAL_ERROR, INVALID_PARAMS, METHOD_NOT_FOUND
from mcp_types.methods import CACHEABLE_METHODS, INPUT_REQUIRED_METHODS

from routerapp.core.errors import RpcError, ToolcribError
from routerapp.core.results import with_object_content
from routerapp.core.wire import Json, as_object
from routerapp.gateway import jsonrpc, methods
from routerapp.gateway.methods.lifecycle import SERVER_INFO
from routerapp.gateway.runtime import Gateway
from routerapp.gateway.sessions.client import Client
from routerapp.gateway.sessions.exchange import Exchange

logger = logging.getLogger(__name__)

# The stateless era forbids these codes of the handshake era: resource not found, and URL elicitation required.
_RETIRED_CODES = {-32002: INVALID_PARAMS, -32042: INTERNAL_ERROR}


async def answer(exchange: Exchange) -> Json | None:
    """The response to a request, or None if its client cancelled it. `Exchange.cancel` interrupts this task."""
    task = exchange.task = asyncio.current_task()
    exchange.gateway.exchanges.add(exchange)
    try:
        return jsonrpc.response(exchange.id, _for_era(exchange, await _method(exchange)(exchange)))
    except asyncio.CancelledError:
        if not exchange.cancelled or task is None or task.uncancel():
            raise
        if exchange.cancel_reason:
            return jsonrpc.error_response(exchange.id, RpcError(INTERNAL_ERROR, exchange.cancel_reason))
        return None
    except RpcError as error:
        code = _RETIRED_CODES.get(error.code, error.code) if exchange.client.stateless else error.code
        return jsonrpc.error_response(exchange.id, RpcError(code, error.message, error.data))
    except ToolcribError as error:
        return jsonrpc.error_response(exchange.id, RpcError(INTERNAL_ERROR, str(error)))
    except Exception:  # the client is owed an answer, and the details are for the log alone
        logger.exception("Answering %r failed.", exchange.method)
        return jsonrpc.error_response(exchange.id, RpcError(INTERNAL_ERROR, "Internal error."))
    finally:
        exchange.withdraw(*exchange.questions)
        exchange.task = None
        exchange.gateway.exchanges.discard(exchange)


async def accept(gateway: Gateway, client: Client, message: Json) -> None:
    """Take a notification or a response."""
    if "method" not in message:
        await gateway.questions.answer(client, message)
    elif message["method"] == "notifications/cancelled":
        await gateway.sessions.cancel(client, jsonrpc.id_of(message.get("params"), "requestId"))


def _method(exchange: Exchange) -> methods.Method:
    known = methods.STATELESS if exchange.client.stateless else methods.HANDSHAKE
    if exchange.method not in known:
        raise RpcError(METHOD_NOT_FOUND, f"Method not found: {exchange.method[:100]}")
    return known[exchange.method]


def _for_era(exchange: Exchange, result: Json) -> Json:
    if not exchange.client.stateless:
        if exchange.method == "tools/call" and not exchange.principal.whole_results:
            result = with_object_content(result)
        return {name: value for name, value in result.items() if name != "resultType"}
    result = {"resultType": "complete", **result}
    if exchange.method in CACHEABLE_METHODS and result["resultType"] == "complete":
        # What a key sees is its own, and an edit may change it at any moment.
        result = {"ttlMs": 0, **result, "cacheScope": "private"}
    if exchange.method not in INPUT_REQUIRED_METHODS:  # those are an upstream's results, relayed untouched
        result["_meta"] = as_object(result.get("_meta")) | {SERVER_INFO_META_KEY: SERVER_INFO}
    return result
