"""The requests in flight on one connection, and the matching of each message from the server to its request."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from itertools import count
from typing import Protocol

from routerapp.core import protocol, wire
from routerapp.core.errors import RpcError
from routerapp.core.masking.known import KnownSecrets
from routerapp.core.protocol import severity
from routerapp.core.tasks import Tasks, off_loop
from routerapp.core.wire import Json, as_object
from routerapp.upstream.errors import UpstreamError
from routerapp.upstream.parties import Caller
from routerapp.upstream.session.features import Features
from routerapp.upstream.session.intake import Data, drop_own_hop, messages_in
from routerapp.upstream.session.questions import LIST_ROOTS, refusal_of

MAX_OPEN_QUESTIONS = 1000

_LIST_CHANGED = {f"notifications/{kind}/list_changed" for kind in ("tools", "prompts", "resources")}
_VERSION = rb'"jsonrpc"\s*:\s*"2\.0"'
_LEADING_ID = re.compile(
    rb'\{\s*(?:%s\s*,\s*)?"id"\s*:\s*(\d+)\s*,\s*(?:%s\s*,\s*)?"(?:result|error)"' % (_VERSION, _VERSION)
)
_TRAILING_ID = re.compile(rb'"id"\s*:\s*(\d+)\s*(?:,\s*%s\s*)?\}\s*$' % _VERSION)


@dataclass(slots=True)
class Position:
    """Where an event stream that was closed can be resumed, and how long its server asked us to wait first."""

    event_id: str = ""
    retry_seconds: float | None = None

    def advance(self, event_id: str, retry_milliseconds: int | None) -> None:
        if event_id and event_id.isascii():
            self.event_id = event_id
        if retry_milliseconds is not None:
            self.retry_seconds = min(max(retry_milliseconds, 10), 3_600_000) / 1000


@dataclass(slots=True, eq=False)
class Request:
    """`caller_id` is None for the gateway's own requests, such as listings."""

    stateless: bool
    caller: Caller | None = None
    caller_id: str | None = None
    input_schema: Json | None = None
    id: int = 0
    progress_token: object = None
    acknowledged: asyncio.Event | None = None
    position: Position | None = None
    reply: asyncio.Future[Json | UpstreamError] = field(default_factory=asyncio.Future)
    questions: dict[object, asyncio.Task[Json]] = field(default_factory=dict)

    def settle(self, reply: Json | UpstreamError) -> None:
        if not self.reply.done():
            self.reply.set_result(reply)


class Requests:
    def __init__(self) -> None:
        self.in_flight: dict[int, Request] = {}
        self._ids = count(1)
        self._first_caller_id: str | None = None
        self._has_had_several_callers = False

    def add(self, request: Request) -> None:
        request.id = next(self._ids)
        self.in_flight[request.id] = request
        if self._first_caller_id is None:
            self._first_caller_id = request.caller_id
        elif request.caller_id not in (None, self._first_caller_id):
            self._has_had_several_callers = True

    def remove(self, request: Request) -> None:
        del self.in_flight[request.id]
        for question in request.questions.values():
            question.cancel()

    def find(self, request_id: object) -> Request | None:
        """Some servers send a numeric id back as a string."""
        if isinstance(request_id, str) and request_id.isdecimal() and len(request_id) < 20:
            request_id = int(request_id)
        return self.in_flight.get(request_id) if isinstance(request_id, int) else None

    def only(self) -> Request | None:
        """The one call that a message on a shared channel can be about, if there is just one.

        A call that has ended may have started a job, so nothing is certain once two callers have used the connection.
        """
        if self._has_had_several_callers:
            return None
        running = [each for each in self.in_flight.values() if each.caller_id is not None and not each.reply.done()]
        return running[0] if len(running) == 1 else None


class Listener(Protocol):
    """Receives the events that concern the whole connection."""

    def lists_changed(self) -> None: ...

    def resource_updated(self, uri: str) -> None: ...

    def lost(self, error: UpstreamError) -> None:
        """The connection can take no more calls."""


class Inbox:
    def __init__(
        self,
        tenant: str,
        send: Callable[[Json], Awaitable[None]],
        tasks: Tasks,
        features: Features,
        secrets: KnownSecrets,
        hold_calls_for: Callable[[asyncio.Task[None]], None],
    ) -> None:
        self.tenant = tenant
        self.requests = Requests()
        self.listener: Listener | None = None
        self.failure: UpstreamError | None = None
        self._send = send
        self._tasks = tasks
        self._features = features
        self._secrets = secrets
        self._hold_calls_for = hold_calls_for
        self._open_questions = 0

    async def receive(self, data: Data, stream_of: Request | None = None, *, shared: bool = False) -> None:
        """`stream_of` is the call whose response carried the data. A `shared` channel carries every call's."""
        if len(data) <= wire.FEW_BYTES:
            self.receive_small(data, stream_of, shared=shared)
        else:
            self._take(data, await off_loop(self.tenant, messages_in, data, self._secrets), stream_of, shared)

    def receive_small(self, data: Data, stream_of: Request | None = None, *, shared: bool = False) -> None:
        self._take(data, messages_in(data, self._secrets), stream_of, shared)

    def fail(self, error: UpstreamError) -> None:
        """Fail every request in flight, because the channel has broken."""
        if self.failure:
            return
        self.failure = error
        for request in self.requests.in_flight.values():
            request.settle(error)
        if self.listener:
            self.listener.lost(error)

    def _take(self, data: Data, messages: list[Json] | ValueError, stream_of: Request | None, shared: bool) -> None:
        if isinstance(messages, ValueError):
            return self._unreadable(data, messages)
        for message in messages:
            # Servers also print JSON logs on their standard output.
            if shared and "jsonrpc" not in message:
                continue
            if "result" in message or "error" in message:
                self._reply(message, stream_of, shared)
            elif isinstance(message.get("method"), str):
                self._incoming(message, self.requests.only() if shared else stream_of)
        return None

    def _reply(self, message: Json, stream_of: Request | None, shared: bool) -> None:
        request_id = message.get("id")
        if request := self.requests.find(request_id):
            if request.caller_id is not None and isinstance(result := message.get("result"), dict):
                drop_own_hop(result)
            request.settle(message)
        # A server that could not parse a request has no id to answer with.
        elif request_id is None and "error" in message and (request := self.requests.only() if shared else stream_of):
            request.settle(message)

    def _unreadable(self, data: Data, error: ValueError) -> None:
        """Other output is skipped, but a reply that cannot be read fails its call now rather than at the timeout."""
        data = data.encode(errors="replace") if isinstance(data, str) else data
        match = _LEADING_ID.match(data) or (data.startswith(b'{"result"') and _TRAILING_ID.search(data[-100:]))
        if match and (request := self.requests.find(match[1].decode())):
            request.settle(UpstreamError(f"The server's reply is not valid JSON: {error}."))

    def _incoming(self, message: Json, request: Request | None) -> None:
        method, params, question_id = message["method"], as_object(message.get("params")), message.get("id")
        if isinstance(question_id, str | int):
            self._question(question_id, method, params, request)
        elif method == "notifications/progress":
            self._progress(params)
        elif method == "notifications/message":
            self._log(params, request)
        elif method == "notifications/cancelled":
            self._withdrawn(params.get("requestId"))
        else:
            self._change(method, params)

    def _progress(self, params: Json) -> None:
        request = self.requests.find(params.get("progressToken"))
        if request and request.caller and request.progress_token is not None and not request.reply.done():
            request.caller.notify("notifications/progress", {**params, "progressToken": request.progress_token})

    def _log(self, params: Json, request: Request | None) -> None:
        caller = request.caller if request else None
        if caller and caller.log_level and severity(params.get("level")) >= severity(caller.log_level):
            caller.notify("notifications/message", params)

    def _change(self, method: str, params: Json) -> None:
        if method == "notifications/subscriptions/acknowledged":
            request = self.requests.find(as_object(params.get("_meta")).get(protocol.SUBSCRIPTION_KEY))
            if request and request.acknowledged:
                request.acknowledged.set()
        elif self.listener and method in _LIST_CHANGED:
            self.listener.lists_changed()
        elif self.listener and method == "notifications/resources/updated" and isinstance(params.get("uri"), str):
            self.listener.resource_updated(params["uri"])

    def _withdrawn(self, request_id: object) -> None:
        """A handshake-era server takes back a question. A stateless one ends a subscription."""
        if (listening := self.requests.find(request_id)) and listening.acknowledged:
            listening.settle({"result": {}})
        elif isinstance(request_id, str | int):
            for request in self.requests.in_flight.values():
                if question := request.questions.pop(request_id, None):
                    question.cancel()

    def _question(self, question_id: str | int, method: str, params: Json, request: Request | None) -> None:
        if self._open_questions >= MAX_OPEN_QUESTIONS:
            return
        self._open_questions += 1
        asking = self._tasks.start(self._answer(question_id, method, params, request))
        asking.add_done_callback(self._question_closed)
        if method == LIST_ROOTS and request is None:
            self._hold_calls_for(asking)

    def _question_closed(self, _: object) -> None:
        self._open_questions -= 1

    async def _answer(self, question_id: str | int, method: str, params: Json, request: Request | None) -> None:
        answer: Json = {"jsonrpc": "2.0", "id": question_id}
        try:
            answer["result"] = {} if method == "ping" else await self._ask(question_id, method, params, request)
        except RpcError as error:
            answer["error"] = error.as_json()
        await self._send(answer)

    async def _ask(self, question_id: str | int, method: str, params: Json, request: Request | None) -> Json:
        caller = request.caller if request and request.id in self.requests.in_flight else None
        if (own := await self._features.own_answer(method, caller)) is not None:
            return own
        if refusal := refusal_of(method, params, caller):
            raise refusal
        assert request and caller  # noqa: PT018
        asking = request.questions[question_id] = self._tasks.start(caller.ask(method, params))
        try:
            await asyncio.wait([asking])
        finally:
            request.questions.pop(question_id, None)
        if asking.cancelled() or not isinstance(asking.exception(), RpcError | None):
            raise RpcError(protocol.INTERNAL_ERROR, "The client did not answer.")
        return asking.result()
