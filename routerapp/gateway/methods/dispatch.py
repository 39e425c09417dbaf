"""From a client's message to our answer, whichever transport carried it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial

from mcp_types import SERVER_INFO_META_KEY
from mcp_types.methods import CACHEABLE_METHODS, INPUT_REQUIRED_METHODS

from routerapp.core import mcp_tasks, wire
from routerapp.core.errors import RpcError, ToolcribError
from routerapp.core.protocol import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    RESOURCE_NOT_FOUND,
    URL_ELICITATION_REQUIRED,
)
from routerapp.core.results import error_result, with_object_content
from routerapp.core.wire import Json, as_object
from routerapp.gateway.calls.call import Call
from routerapp.gateway.methods import lifecycle
from routerapp.gateway.methods.lifecycle import SERVER_INFO
from routerapp.gateway.methods.listen import Listener
from routerapp.gateway.methods.prompts import Prompts
from routerapp.gateway.methods.resources import Resources
from routerapp.gateway.methods.tasks import Tasks
from routerapp.gateway.methods.tools import Tools
from routerapp.gateway.sessions.questions import Questions
from routerapp.gateway.sessions.sessions import Client, Exchange, Sessions, Work
from routerapp.gateway.tracing import Tracer

logger = logging.getLogger(__name__)

# The stateless era forbids these codes of the handshake era: resource not found, and URL elicitation required.
_RETIRED_CODES = {RESOURCE_NOT_FOUND: INVALID_PARAMS, URL_ELICITATION_REQUIRED: INTERNAL_ERROR}
_STATELESS_FIELDS = ("resultType", "ttlMs", "cacheScope")

Method = Callable[[Exchange], Awaitable[Json]]


class Dispatcher:
    """`running` holds each request and call for as long as it is being answered."""

    def __init__(
        self,
        running: set[Work],
        sessions: Sessions,
        questions: Questions,
        tools: Tools,
        prompts: Prompts,
        resources: Resources,
        listener: Listener,
        tasks: Tasks,
        tracer: Tracer | None,
    ) -> None:
        self._tracer = tracer
        self._running = running
        self._sessions = sessions
        self._questions = questions
        self._tools = tools
        both_eras: dict[str, Method] = {
            "tools/list": tools.list_tools,
            "tools/call": lambda exchange: tools.call_tool(Call.of(exchange)),
            "prompts/list": prompts.list_prompts,
            "prompts/get": prompts.get_prompt,
            "completion/complete": prompts.complete,
            "resources/list": resources.list_resources,
            "resources/templates/list": resources.list_templates,
            "resources/read": resources.read_resource,
        }
        self._handshake: dict[str, Method] = {
            **both_eras,
            "initialize": lifecycle.initialize,
            "ping": lifecycle.ping,
            "logging/setLevel": partial(lifecycle.set_log_level, sessions),
            "resources/subscribe": resources.subscribe,
            "resources/unsubscribe": resources.unsubscribe,
        }
        self._stateless: dict[str, Method] = {
            **both_eras,
            "server/discover": lifecycle.discover,
            "subscriptions/listen": listener.listen,
            **dict.fromkeys(mcp_tasks.METHODS, tasks.answer),
        }

    def answer(self, exchange: Exchange) -> Awaitable[Json | None]:
        """The response to a request, or None if its client cancelled it."""
        if self._tracer and (exchange.method in self._handshake or exchange.method in self._stateless):
            return self._traced(self._tracer, exchange)
        return self._answer(exchange)

    async def _traced(self, tracer: Tracer, exchange: Exchange) -> Json | None:
        attributes = {
            "jsonrpc.request.id": str(exchange.id)[:100],
            "mcp.protocol.version": exchange.client.version,
            "mcp.session.id": exchange.client.session,
            "network.transport": "tcp" if exchange.headers else "pipe",
            "toolcrib.tenant": exchange.tenant.snapshot.slug,
        }
        carriers = as_object(exchange.params.get("_meta")), exchange.headers or {}
        span = exchange.span = tracer.serve(exchange.method, attributes, *carriers)
        response = None
        try:
            response = await self._answer(exchange)
        finally:
            span.end(_error_type(response))
        return response

    async def _answer(self, exchange: Exchange) -> Json | None:
        try:
            result = await self._run(exchange, exchange.method, self._result(exchange))
        except RpcError as error:
            code = _RETIRED_CODES.get(error.code, error.code) if exchange.client.stateless else error.code
            return wire.error_response(exchange.id, RpcError(code, error.message, error.data))
        finally:
            exchange.withdraw(*exchange.unanswered)
        return None if result is None else wire.response(exchange.id, result)

    async def accept(self, client: Client, message: Json) -> None:
        """Take a notification or a response."""
        if "method" not in message:
            await self._questions.answer(client.session, message)
        elif message["method"] == "notifications/cancelled":
            await self._sessions.cancel(client, wire.id_of(message.get("params"), "requestId"))

    async def call_tool(self, call: Call) -> Json:
        """For a call that no client sent. Every failure is a result with `isError`."""
        try:
            result = await self._run(Work(call.tenant, call.principal), call.method, self._tools.call_tool(call))
        except RpcError as error:
            return error_result(error.message)
        return error_result("The call was cancelled.") if result is None else _for_handshake(result)

    async def _result(self, exchange: Exchange) -> Json:
        methods = self._stateless if exchange.client.stateless else self._handshake
        if exchange.method not in methods:
            raise RpcError(METHOD_NOT_FOUND, f"Method not found: {exchange.method[:100]}")
        result = await methods[exchange.method](exchange)
        needs_object = exchange.method == "tools/call" and not exchange.client.stateless
        if needs_object and not isinstance(result.get("structuredContent", {}), dict):
            result = await exchange.tenant.work(with_object_content, result, on=result)
        return wire.sized_like(result, _for_era(exchange, result))

    async def _run(self, work: Work, method: str, result: Awaitable[Json]) -> Json | None:
        """`Work.cancel` interrupts this task, and None says that the client did so. Every failure is an `RpcError`."""
        task = work.task = asyncio.current_task()
        self._running.add(work)
        try:
            return await result
        except asyncio.CancelledError:
            if not work.cancelled or task is None or task.uncancel():
                raise
            if work.cancel_reason:
                raise RpcError(INTERNAL_ERROR, work.cancel_reason) from None
            return None
        except RpcError:
            raise
        except ToolcribError as error:
            raise RpcError(INTERNAL_ERROR, str(error)) from None
        except Exception:  # the client still gets an answer, and only the log has the details
            logger.exception("Answering %r failed.", method)
            raise RpcError(INTERNAL_ERROR, "Internal error.") from None
        finally:
            work.task = None
            self._running.discard(work)


def _error_type(response: Json | None) -> str:
    if response is None:
        return "cancelled"
    if "error" in response:
        return str(response["error"]["code"])
    return "tool_error" if response["result"].get("isError") is True else ""


def _for_handshake(result: Json) -> Json:
    return {name: value for name, value in result.items() if name not in _STATELESS_FIELDS}


def _for_era(exchange: Exchange, result: Json) -> Json:
    if not exchange.client.stateless:
        return _for_handshake(result)
    result = {"resultType": "complete", **result}
    if exchange.method in CACHEABLE_METHODS and result["resultType"] == "complete":
        # What a principal sees is its own, and an edit may change it at any moment.
        result = {"ttlMs": 0, **result, "cacheScope": "private"}
    if exchange.method not in INPUT_REQUIRED_METHODS:  # those are an upstream's results
        result["_meta"] = as_object(result.get("_meta")) | {SERVER_INFO_META_KEY: SERVER_INFO}
    return result
