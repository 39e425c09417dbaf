"""The HTTP+SSE transport of 2024-11-05: one GET stream brings every message, and names where to POST ours."""

import asyncio
from http import HTTPStatus

import httpx2

from routerapp.core.wire import Json
from routerapp.upstream.errors import NeverRanError, RejectedError, UpstreamError
from routerapp.upstream.network.http_client import Response
from routerapp.upstream.session.inbox import Request
from routerapp.upstream.transports.http_link import EVENT_STREAM, HttpLink, is_client_error, is_success, media_type


class OldSseLink(HttpLink):
    transport = "sse"

    async def open(self) -> None:
        try:
            async with asyncio.timeout(self._connect_timeout / 2):
                await self._open_stream()
        except TimeoutError:
            # A Streamable HTTP server may also answer GET with a stream, and then say nothing.
            message = "The server did not name an endpoint for messages within half of its connect timeout."
            raise RejectedError(message, HTTPStatus.METHOD_NOT_ALLOWED) from None

    async def _open_stream(self) -> None:
        response = await self._request("GET", self._url, {"accept": EVENT_STREAM})
        if not is_success(response) or media_type(response) != EVENT_STREAM:
            response.release()
            if is_success(response):
                raise RejectedError("The server's answer is not an event stream. Check its URL.", response.status)
            raise self._rejection(response, {})
        self._endpoint: httpx2.URL | None = None
        self._announced = asyncio.Event()
        self._tasks.start(self._read_stream(response))
        await self._announced.wait()
        if self.inbox.failure:
            raise self.inbox.failure

    async def deliver(self, request: Request, message: Json) -> None:
        await self.send(message)

    async def send(self, message: Json) -> None:
        assert self._endpoint
        response = await self._request("POST", self._endpoint, {"content-type": "application/json"}, message)
        try:
            if not is_success(response):
                refusal = await self._refusal(response)
                # Here a POST only hands a message over, so a client error means that it was not taken.
                if refusal.status == HTTPStatus.NOT_FOUND or (
                    is_client_error(response) and refusal.says_session_is_lost
                ):
                    raise NeverRanError("The server has forgotten its session.")
                raise self._rejection(response, refusal.message)
            await self._read(response)
        finally:
            response.release()

    async def _read_stream(self, response: Response) -> None:
        try:
            async for event in self._events(response):
                if event.event == "endpoint":
                    self._endpoint = self._within_origin(self._url, event.data.strip())
                    self._announced.set()
                elif event.event == "message" and event.data and self._endpoint:
                    await self.inbox.receive(event.data, shared=True)
            raise UpstreamError("The server closed its event stream.")
        except UpstreamError as error:
            self.inbox.fail(error)
        finally:
            self._announced.set()
            response.release()
