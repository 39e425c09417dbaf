"""A light MCP client on one kept-alive connection, so that the gateway and not the driver is what is measured."""

import asyncio
import itertools
import json
import socket
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import httptools

Json = dict[str, Any]

VERSIONS = {"handshake": "2025-11-25", "stateless": "2026-07-28"}
_INFO = {"name": "relay", "version": "1"}
ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": VERSIONS["stateless"],
    "io.modelcontextprotocol/clientInfo": _INFO,
    "io.modelcontextprotocol/clientCapabilities": {},
}


@dataclass(frozen=True)
class Target:
    port: int
    path: str
    # From an upstream tool's name and arguments to this gateway's `tools/call` params.
    wrap: Callable[[str, Json], Json]
    key: str = ""
    quick_ack: bool = False


class Client(asyncio.Protocol):
    def __init__(self, target: Target, era: str) -> None:
        self._target, self._era = target, era
        self._ids = itertools.count(1)
        self._parser = httptools.HttpResponseParser(self)
        self._chunks: list[bytes] = []
        self._body: asyncio.Future[bytes] = asyncio.Future()
        self._head = (
            f"POST {target.path} HTTP/1.1\r\nhost: 127.0.0.1:{target.port}\r\ncontent-type: application/json\r\n"
            f"accept: application/json, text/event-stream\r\nmcp-protocol-version: {VERSIONS[era]}\r\n"
        ) + (f"authorization: Bearer {target.key}\r\n" if target.key else "")

    @classmethod
    async def connect(cls, target: Target, era: str) -> "Client":
        client = cls(target, era)
        await asyncio.get_running_loop().create_connection(lambda: client, "127.0.0.1", target.port)
        if era == "handshake":
            await client.request(
                "initialize", {"protocolVersion": VERSIONS[era], "capabilities": {}, "clientInfo": _INFO}
            )
            await client._post({"jsonrpc": "2.0", "method": "notifications/initialized"})
        await client.request("tools/list", {})
        return client

    async def call(self, tool: str, arguments: Json, expected: str) -> None:
        result = await self.request("tools/call", self._target.wrap(tool, arguments))
        if result.get("isError") or result["content"][0]["text"] != expected:
            raise ValueError(f"A wrong reply: {str(result)[:300]}")

    async def request(self, method: str, params: Json) -> Json:
        message = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}
        routing = ""
        if self._era == "stateless":
            message["params"] = {**params, "_meta": ENVELOPE}
            routing = f"mcp-method: {method}\r\n" + (f"mcp-name: {params['name']}\r\n" if "name" in params else "")
        reply = json.loads(_last_message(await self._post(message, routing)))
        if reply.get("id") != message["id"] or "result" not in reply:
            raise ValueError(f"A wrong reply: {str(reply)[:300]}")
        result: Json = reply["result"]
        return result

    def close(self) -> None:
        self._transport.close()

    def _post(self, message: Json, routing: str = "") -> "asyncio.Future[bytes]":
        body = json.dumps(message)
        self._body = asyncio.Future()
        self._transport.write(f"{self._head}{routing}content-length: {len(body)}\r\n\r\n{body}".encode())
        return self._body

    def connection_made(self, transport: Any) -> None:
        self._transport, self._socket = transport, transport.get_extra_info("socket")

    def connection_lost(self, error: Exception | None) -> None:
        if not self._body.done():
            self._body.set_exception(ConnectionError("The gateway closed the connection."))

    def data_received(self, data: bytes) -> None:
        if self._target.quick_ack:
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        self._parser.feed_data(data)

    def on_header(self, name: bytes, value: bytes) -> None:
        if name.lower() == b"mcp-session-id" and "mcp-session-id" not in self._head:
            self._head += f"mcp-session-id: {value.decode()}\r\n"

    def on_body(self, chunk: bytes) -> None:
        self._chunks.append(chunk)

    def on_message_complete(self) -> None:
        self._body.set_result(b"".join(self._chunks))
        self._chunks.clear()


def _last_message(body: bytes) -> bytes:
    """Of a JSON body or an event stream."""
    if body.startswith(b"{"):
        return body
    return [line.removeprefix(b"data:") for line in body.splitlines() if line.startswith(b"data:")][-1]
