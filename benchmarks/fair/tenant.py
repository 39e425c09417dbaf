"""The tenant that causes the load, and a client that can leave its answers unread."""

import json
import socket
import sys
from contextlib import ExitStack, closing
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path

from benchmarks.speed.client import ENVELOPE, VERSIONS, Json
from benchmarks.speed.ours import Toolcrib

_SLUG = "heavy"
_HEAVY = ["-S", str(Path(__file__).with_name("heavy.py"))]
_PATIENCE_SECONDS = 120


class HeavyTenant(ExitStack):
    """Its connections stay open until it is closed."""

    def __init__(self, toolcrib: Toolcrib) -> None:
        super().__init__()
        self.toolcrib = toolcrib
        toolcrib.cli("tenant", "add", _SLUG, "--view", "flat")
        self.key = self.add_key("first")

    def cli(self, *arguments: str) -> str:
        return self.toolcrib.cli("-t", _SLUG, *arguments).strip()

    def add_key(self, name: str) -> str:
        return self.cli("key", "add", name)

    def add_servers(self, count: int, tools: int | str) -> None:
        names = [f"s{number}" for number in range(count)]
        servers = {name: {"command": sys.executable, "args": [*_HEAVY, name, str(tools)]} for name in names}
        (file := self.toolcrib.home / "servers.json").write_text(json.dumps({"mcpServers": servers}))
        self.cli("import", "--no-sandbox", str(file))

    def request(self, method: str, params: Json) -> Json:
        reply = json.load(self.send(method, params, accept="application/json"))
        return dict(reply.get("result") or reply)

    def call(self, tool: str, arguments: Json) -> Json:
        return self.request("tools/call", {"name": f"s0_{tool}", "arguments": arguments})

    def listen(self, key: str = "") -> HTTPResponse:
        return self.send("subscriptions/listen", {"notifications": {"toolsListChanged": True}}, key)

    def send(self, method: str, params: Json, key: str = "", accept: str = "text/event-stream") -> HTTPResponse:
        params = {**params, "_meta": ENVELOPE | params.get("_meta", {})}
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}, separators=(",", ":"))
        headers = {"content-type": "application/json", "accept": accept, "mcp-method": method}
        headers |= {"mcp-protocol-version": VERSIONS["stateless"]}
        headers |= {"mcp-name": params["name"]} if "name" in params else {}
        return self.open("POST", f"/t/{_SLUG}/mcp", key or self.key, body, headers)

    def open(
        self, method: str, path: str, key: str, body: str = "", headers: dict[str, str] | None = None
    ) -> HTTPResponse:
        connection = HTTPConnection("127.0.0.1", self.toolcrib.port, timeout=_PATIENCE_SECONDS)
        self.enter_context(closing(connection)).connect()
        # So that what is unread waits in the gateway, and not in this end's buffer.
        connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 * 1024)
        connection.request(method, path, body, {"authorization": f"Bearer {key}", **(headers or {})})
        return connection.getresponse()
