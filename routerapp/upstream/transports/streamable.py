"""The Streamable HTTP transport. A call is read in its caller's own task, so cancelling that closes the stream."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from http import HTTPStatus

import httpx2

from routerapp.core import protocol
from routerapp.core.wire import Json
from routerapp.upstream.errors import NeverRanError, SessionLostError, UpstreamError
from routerapp.upstream.network.http_client import Response
from routerapp.upstream.session.inbox import Position, Request
from routerapp.upstream.transports.http_headers import mirrored_headers, trace_headers
from routerapp.upstream.transports.http_link import (
    EVENT_STREAM,
    ErrorResponse,
    HttpLink,
    is_client_error,
    is_event_stream,
    is_success,
    media_type,
    start_of,
)
from routerapp.upstream.transports.link import TOO_LARGE

_POST_HEADERS = {"content-type": "application/json", "accept": f"application/json, {EVENT_STREAM}"}
_COURTESY_SECONDS = 1
_RESUME_SECONDS = 0.5
_SESSION_CHECK_SECONDS = 5


class StreamableLink(HttpLink):
    transport = "http"
    _session_id = ""

    @property
    def notices_restarts(self) -> bool:
        return bool(self._session_id)

    async def open(self) -> None:
        """Each request opens what it needs."""

    async def deliver(self, request: Request, message: Json) -> None:
        headers = mirrored_headers(message, request.input_schema) if request.stateless else self._session_headers()
        response = await self._request("POST", self._url, _POST_HEADERS | headers | trace_headers(message), message)
        if message["method"] == "initialize" and is_success(response):
            self._session_id = response.headers.get("mcp-session-id", "")
        start = await start_of(response)
        if is_success(response) and is_event_stream(response, start):
            await self._follow(request, response, start)
            return
        body = await self._read(response, start=start)
        if not is_success(response):
            await self._refused(request, response, await self._refusal(response, body))
            return
        await self.inbox.receive(body, request)
        if request.reply.done() and isinstance(reply := request.reply.result(), dict) and "error" in reply:
            await self._check_session(request, response, await self._refusal(response, body))
        if not request.reply.done():
            kind = media_type(response)[:60] or "no content"
            raise self._rejected(f"The server's answer ({kind}) is not an MCP reply. Check its URL.", response.status)

    async def send(self, message: Json) -> None:
        response = await self._request("POST", self._url, _POST_HEADERS | self._session_headers(), message)
        try:
            if not is_success(response):
                raise self._rejection(response, (await self._refusal(response)).message)
            if media_type(response) != EVENT_STREAM:
                await self._read(response)
        finally:
            response.release()

    async def listen(self, position: Position, opened: Callable[[], None]) -> None:
        """Read the handshake era's GET stream until it ends. Raises `RejectedError` if the server has none."""
        response, start = await self._get(position)
        try:
            opened()
            async for event in self._events(response, start):
                await self._take(event, position, None)
        finally:
            response.release()

    async def close(self) -> None:
        try:
            if self._session_id:
                with suppress(UpstreamError, TimeoutError):
                    async with asyncio.timeout(_COURTESY_SECONDS):
                        (await self._request("DELETE", self._url, self._session_headers())).release()
        finally:
            await super().close()

    def _session_headers(self) -> dict[str, str]:
        headers = {"mcp-protocol-version": self.handshake_version} if self.handshake_version else {}
        if self._session_id:
            headers["mcp-session-id"] = self._session_id
        return headers

    async def _follow(self, request: Request, response: Response, start: bytes) -> None:
        """A handshake-era server may hang up and expect a GET for the rest. That does not run the call again."""
        position = request.position or Position()
        while True:
            resumed_from = position.event_id
            try:
                if await self._read_until_reply(request, response, start, position):
                    return
            except UpstreamError as error:
                if request.stateless or position.event_id == resumed_from or str(error) == TOO_LARGE:
                    raise
            if request.stateless or not position.event_id:
                raise UpstreamError("The server closed the stream before it answered.")
            await asyncio.sleep(position.retry_seconds or _RESUME_SECONDS)
            try:
                response, start = await self._get(position)
            except UpstreamError as error:
                raise UpstreamError(f"The stream broke before the answer, and could not be resumed. {error}") from None

    async def _read_until_reply(self, request: Request, response: Response, start: bytes, position: Position) -> bool:
        events = self._events(response, start)
        try:
            async for event in events:
                await self._take(event, position, request)
                if request.reply.done():
                    self._tasks.start(_read_to_end(response, events))
                    return True
        except BaseException:
            response.release()
            raise
        return False

    async def _take(self, event: httpx2.ServerSentEvent, position: Position, request: Request | None) -> None:
        position.advance(event.id, event.retry)
        if event.data and event.event == "message":
            await self.inbox.receive(event.data, request)

    async def _get(self, position: Position) -> tuple[Response, bytes]:
        """The stream, and what has been read of it. One that is labelled as such may stay silent for hours."""
        headers = {"accept": EVENT_STREAM} | self._session_headers()
        if position.event_id:
            headers["last-event-id"] = position.event_id
        response = await self._request("GET", self._url, headers)
        start = b"" if media_type(response) == EVENT_STREAM or not is_success(response) else await start_of(response)
        if is_success(response) and is_event_stream(response, start):
            return response, start
        response.release()
        raise self._rejection(response, {})

    async def _refused(self, request: Request, response: Response, refusal: ErrorResponse) -> None:
        await self._check_session(request, response, refusal)
        status, message = refusal.status, refusal.message
        is_answer = message.get("id") == request.id or (status == HTTPStatus.BAD_REQUEST and self._session_id)
        if (
            message
            and status != HTTPStatus.UNAUTHORIZED
            and (is_answer or refusal.code == protocol.UNSUPPORTED_VERSION)
        ):
            request.settle(message)
        else:
            raise self._rejection(response, message)

    async def _check_session(self, request: Request, response: Response, refusal: ErrorResponse) -> None:
        """Raises if the refusal is due to a lost session.

        Apart from a 404, the refusal alone cannot tell: a browser tool that has run may also say "No active session".
        The session is lost if a harmless request is refused in the same way.
        """
        session_id = response.request_info.headers.get("mcp-session-id")
        if not session_id or refusal.code in (protocol.METHOD_NOT_FOUND, protocol.UNSUPPORTED_VERSION):
            return
        is_not_found = refusal.status == HTTPStatus.NOT_FOUND
        if not (is_not_found or (_may_be_about_session(refusal) and await self._recurs(refusal, request, session_id))):
            return
        self._session_id = ""
        if is_not_found or (is_client_error(response) and refusal.says_session_is_lost):
            raise NeverRanError("The server has forgotten its session.")
        raise SessionLostError(
            f"{str(self._rejection(response, refusal.message)).rstrip('.')}. It seems to have lost its session, so "
            "the next call opens a new one. This one was not sent again, since it may have run."
        )

    async def _recurs(self, refusal: ErrorResponse, request: Request, session_id: str) -> bool:
        # Not every server knows `ping`, but this one has listed its tools.
        check = {"jsonrpc": "2.0", "id": f"check-{request.id}", "method": "tools/list", "params": {}}
        headers = _POST_HEADERS | self._session_headers() | {"mcp-session-id": session_id}
        with suppress(UpstreamError, TimeoutError):
            async with asyncio.timeout(_SESSION_CHECK_SECONDS):
                response = await self._request("POST", self._url, headers, check)
                try:
                    return media_type(response) != EVENT_STREAM and refusal.resembles(await self._refusal(response))
                finally:
                    response.release()
        return False


def _may_be_about_session(refusal: ErrorResponse) -> bool:
    """A busy server also refuses everything, with 429 or 503, and its session is worth keeping."""
    if refusal.status == HTTPStatus.OK:
        return refusal.code is not None and (refusal.says_session_is_lost or refusal.message.get("id") is None)
    return refusal.says_session_is_lost or refusal.status in (
        HTTPStatus.BAD_REQUEST,
        HTTPStatus.GONE,
        HTTPStatus.INTERNAL_SERVER_ERROR,
    )


async def _read_to_end(response: Response, events: AsyncIterator[httpx2.ServerSentEvent]) -> None:
    """Only a response that was read to its end leaves its socket reusable."""
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(_COURTESY_SECONDS):
                async for _ in events:
                    pass
    finally:
        response.release()
