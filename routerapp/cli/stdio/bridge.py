"""`toolcrib stdio --url`: relays a stdio client to a remote tenant, in either era. It needs no Django or database."""

import asyncio
import sys
from collections.abc import Coroutine
from contextlib import suppress
from http import HTTPStatus
from typing import Any

from routerapp.cli.output import note
from routerapp.cli.stdio.remote import GatewayError, Remote
from routerapp.cli.stdio.standard_streams import Send, input_lines, is_too_long, on_stop_signal, protocol_output
from routerapp.core import wire
from routerapp.core.errors import RpcError
from routerapp.core.limits import BODY_TOO_LARGE, DRAIN_SECONDS
from routerapp.core.protocol import INTERNAL_ERROR, VERSION_KEY
from routerapp.core.wire import Json, as_object
from routerapp.upstream.transports.http_headers import mirrored_headers

_SECONDS_TO_LEAVE = 2
_LONGEST_PAUSE = 15
_INITIALIZED = {"jsonrpc": "2.0", "method": "notifications/initialized"}


def run_bridge(url: str, key: str) -> None:
    """Returns at the end of input or on a signal. Exits with status 1 if the gateway failed every message."""
    remote = Remote(url, key)
    with protocol_output() as send:
        bridge = Bridge(remote, send)
        asyncio.run(bridge.run())
    if bridge.failed and not bridge.served:
        sys.exit(1)


class Bridge:
    def __init__(self, remote: Remote, send: Send) -> None:
        self.served = self.failed = False
        self._remote, self._send = remote, send
        self._greeting: Json | None = None
        self._session: dict[str, str] = {}
        self._renewal = asyncio.Lock()
        self._schemas: dict[str, Json] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._streams: set[asyncio.Task[None]] = set()
        self._requests: dict[str, asyncio.Task[None]] = {}
        # The id of each question that the client has not answered, with the id of the request that it holds up.
        self._questions: dict[str, object] = {}
        self._input_ended = False

    async def run(self) -> None:
        relaying = asyncio.create_task(self._relay_input())
        on_stop_signal(relaying.cancel)
        with suppress(asyncio.CancelledError):
            await relaying
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        with suppress(GatewayError, TimeoutError):
            if "mcp-session-id" in self._session:
                async with asyncio.timeout(_SECONDS_TO_LEAVE), self._remote.exchange("DELETE", self._session):
                    pass
        await self._remote.close()

    async def _relay_input(self) -> None:
        async for line in input_lines():
            try:
                message = _parse(line)
            except RpcError as error:
                self._answer(None, error.as_json())
            else:
                await self._dispatch(message)
        self._input_ended = True
        self._cancel_unanswerable()
        with suppress(TimeoutError):
            async with asyncio.timeout(DRAIN_SECONDS):
                while calls := self._tasks - self._streams:
                    await asyncio.wait(calls)

    async def _dispatch(self, message: Any) -> None:
        method = _method(message)
        if method in ("initialize", "notifications/initialized"):
            # What follows needs the session, and a client may send it without waiting.
            await self._relay(message)
        elif method == "notifications/cancelled":
            self._cancel(message)
        else:
            if isinstance(message, dict) and method is None:
                self._questions.pop(wire.compact(message.get("id")), None)
            task = self._start(self._relay(message), is_stream=method == "subscriptions/listen")
            if method and "id" in message:
                self._track(wire.compact(message["id"]), task)

    def _start(self, work: Coroutine[Any, Any, None], is_stream: bool = False) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        for group in (self._tasks, self._streams) if is_stream else (self._tasks,):
            group.add(task)
            task.add_done_callback(group.discard)
        return task

    def _track(self, request_id: str, task: asyncio.Task[None]) -> None:
        self._requests[request_id] = task
        task.add_done_callback(lambda _: self._requests.get(request_id) is task and self._requests.pop(request_id))

    def _cancel(self, notification: Json) -> None:
        """Closing the response is the signal in the stateless era. A session needs to be told as well."""
        if task := self._requests.get(wire.compact(as_object(notification.get("params")).get("requestId"))):
            task.cancel()
        if self._session:
            self._start(self._relay(notification))

    def _cancel_unanswerable(self) -> None:
        while self._input_ended and self._questions:
            _, request_id = self._questions.popitem()
            self._cancel(wire.notification("notifications/cancelled", {"requestId": request_id}))

    async def _relay(self, message: Any) -> None:
        try:
            await self._post_with_renewal(message)
            self.served = True
        except RpcError as error:
            self._answer(message, error.as_json())
        except GatewayError as error:
            self.failed = True
            if error.answer is None:
                note(str(error))
            self._answer(message, error.answer or RpcError(INTERNAL_ERROR, str(error)).as_json())

    async def _post_with_renewal(self, message: Any) -> None:
        session = self._session
        try:
            await self._post(message)
        except GatewayError as error:
            if error.status != HTTPStatus.NOT_FOUND or "mcp-session-id" not in self._headers(message):
                raise
            # The gateway does not know the session, so it ran nothing, and the message can go again.
            async with self._renewal:
                if self._session is session:
                    await self._post(self._greeting, quietly=True)
                    await self._post(_INITIALIZED)
            await self._post(message)

    async def _post(self, message: Any, quietly: bool = False) -> None:
        answered = not (_method(message) and "id" in message)
        async with self._remote.exchange("POST", self._headers(message), message) as response:
            async for reply in self._remote.messages(response):
                if not answered and isinstance(reply, dict) and "method" not in reply:
                    answered = True
                    self._learn(message, as_object(reply.get("result")), response.headers.get("mcp-session-id"))
                if not answered and _method(reply) and "id" in reply:
                    self._questions[wire.compact(reply["id"])] = message["id"]
                    self._cancel_unanswerable()
                if not quietly:
                    self._send(reply)
        if not answered:
            raise self._remote.lost("it ended before the answer")
        if _method(message) == "notifications/initialized":
            self._start(self._listen(self._session), is_stream=True)

    def _headers(self, message: Any) -> dict[str, str]:
        params = as_object(message.get("params")) if _method(message) else {}
        version = as_object(params.get("_meta")).get(VERSION_KEY)
        if not isinstance(version, str):
            return {} if _method(message) == "initialize" else self._session
        schema = self._schemas.get(str(params.get("name"))) if message["method"] == "tools/call" else None
        headers = mirrored_headers(message, schema) | {"mcp-protocol-version": version}
        # What no header can carry is left for the gateway to refuse.
        return {name: value for name, value in headers.items() if value.isascii() and value.isprintable()}

    def _learn(self, request: Json, result: Json, session_id: str | None) -> None:
        if request["method"] == "initialize" and "protocolVersion" in result:
            self._greeting = request
            self._session = {"mcp-protocol-version": result["protocolVersion"]}
            self._session |= {"mcp-session-id": session_id} if session_id else {}
        elif request["method"] == "tools/list":
            self._schemas |= {tool["name"]: tool["inputSchema"] for tool in result.get("tools", [])}

    async def _listen(self, session: dict[str, str]) -> None:
        """Holds a session's stream of changes open, through restarts of the gateway."""
        pause = 0.25
        while self._session is session:
            try:
                async with self._remote.exchange("GET", session) as response:
                    pause = 0.25
                    async for message in self._remote.messages(response):
                        self._send(message)
            except GatewayError as error:
                if error.status and error.status < HTTPStatus.INTERNAL_SERVER_ERROR:
                    return
            pause = min(pause * 2, _LONGEST_PAUSE)
            await asyncio.sleep(pause)

    def _answer(self, message: Any, error: Json) -> None:
        """Only a notification or a response goes without an answer."""
        if not isinstance(message, dict):
            self._send({"jsonrpc": "2.0", "id": None, "error": error})
        elif "result" not in message and "error" not in message and ("id" in message or not _method(message)):
            self._send({"jsonrpc": "2.0", "id": message.get("id"), "error": error})


def _parse(line: bytes) -> Any:
    if is_too_long(line):
        raise wire.invalid_request(BODY_TOO_LARGE)
    message = wire.parse_message(line)
    if not isinstance(message, dict | list):
        raise wire.invalid_request("a message must be one JSON object")
    return message


def _method(message: Any) -> str | None:
    method = message.get("method") if isinstance(message, dict) else None
    return method if isinstance(method, str) else None
