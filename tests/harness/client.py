"""A small MCP client for both eras that exposes the raw messages."""

import itertools
import json
import time
from contextlib import contextmanager

from tests.harness.waiting import PATIENCE_SECONDS

ERAS = ("handshake", "stateless")
VERSIONS = {"handshake": "2025-11-25", "stateless": "2026-07-28"}
META = "io.modelcontextprotocol/"
INFO = {"name": "tests", "version": "1"}


class RpcError(Exception):
    def __init__(self, error):
        super().__init__(error)
        self.code, self.message, self.data = error["code"], error["message"], error.get("data")


class McpClient:
    """`answers` maps a question's method to its answer, or to a function of its params. They set the capabilities.

    `heard` collects the notifications that came with calls, and `asked` the questions.
    """

    def __init__(self, http, url, key, era="stateless", answers=None, version=None, capabilities=None):
        self.http, self.url, self.key, self.era = http, url, key, era
        self.version = version or VERSIONS[era]
        self.answers = answers or {}
        self.capabilities = capabilities or {method.partition("/")[0]: {} for method in self.answers}
        self.heard, self.asked = [], []
        self.session = None
        self._ids = itertools.count(1)
        if era == "handshake":
            self._initialize()

    def tools(self):
        return self.request("tools/list")["tools"]

    def call(self, name, arguments=None, **params):
        return self.request("tools/call", {"name": name, "arguments": arguments or {}, **params})

    def invoke(self, tool, arguments=None, server="sample", **params):
        return self.call("invoke_tool", {"server": server, "tool": tool, "arguments": arguments or {}}, **params)

    def request(self, method, params=None, id=None):
        """The final result, after answering any questions."""
        result = self.round(method, params, id)
        while result.get("resultType") == "input_required":
            answers = {name: self._answer(question) for name, question in result.get("inputRequests", {}).items()}
            result = self.round(method, {**params, "inputResponses": answers, "requestState": result["requestState"]})
        return result

    def round(self, method, params=None, id=None):
        """The result of one request, which may be `input_required`."""
        with self.stream(self.message(method, params, id)) as messages:
            for message in messages:
                if "error" in message:
                    raise RpcError(message["error"])
                if "result" in message:
                    return message["result"]
                if "id" in message:
                    self.post({"jsonrpc": "2.0", "id": message["id"], "result": self._answer(message)})
                else:
                    self.heard.append(message)
        raise EOFError("The response ended without a result.")

    def notify(self, method, params=None):
        assert self.post({"jsonrpc": "2.0", "method": method, "params": params or {}}).status_code == 202

    def message(self, method, params=None, id=None):
        params = dict(params or {})
        if self.era == "stateless":
            envelope = {"protocolVersion": self.version, "clientInfo": INFO, "clientCapabilities": self.capabilities}
            params["_meta"] = {META + name: value for name, value in envelope.items()} | params.get("_meta", {})
        return {"jsonrpc": "2.0", "id": next(self._ids) if id is None else id, "method": method, "params": params}

    def headers(self, message=None):
        headers = {
            "authorization": f"Bearer {self.key}",
            "accept": "application/json, text/event-stream",
            "content-type": "application/json",
            "mcp-protocol-version": self.version,
        }
        if self.session:
            headers["mcp-session-id"] = self.session
        if self.era == "stateless" and message and "method" in message:
            headers["mcp-method"] = message["method"]
            if name := next(filter(None, map(message["params"].get, ("name", "uri", "taskId"))), None):
                headers["mcp-name"] = _header_value(name)
        return headers

    def post(self, message, headers=None):
        """The raw response. A header given as None is left out."""
        headers = {
            name: value for name, value in (self.headers(message) | (headers or {})).items() if value is not None
        }
        request = self.http.build_request("POST", self.url, content=json.dumps(message), headers=headers)
        if "accept" not in headers:
            del request.headers["accept"]
        return self.http.send(request)

    @contextmanager
    def stream(self, message):
        with self.http.stream("POST", self.url, content=json.dumps(message), headers=self.headers(message)) as response:
            yield messages_in(response)

    @contextmanager
    def listening(self, *uris):
        """The notifications on this era's standing stream, which follows these resources."""
        if self.era == "stateless":
            wanted = {f"{name}ListChanged": True for name in ("tools", "prompts", "resources")}
            params = {"notifications": {**wanted, "resourceSubscriptions": list(uris)}}
            with self.stream(self.message("subscriptions/listen", params)) as messages:
                assert next(messages)["method"] == "notifications/subscriptions/acknowledged"
                yield (message for message in messages if "method" in message)
            return
        with self.http.stream("GET", self.url, headers=self.headers()) as response:
            assert response.status_code == 200
            for uri in uris:
                self.request("resources/subscribe", {"uri": uri})
            yield messages_in(response)

    def _initialize(self):
        params = {"protocolVersion": self.version, "capabilities": self.capabilities, "clientInfo": INFO}
        response = self.post(self.message("initialize", params), {"mcp-protocol-version": None})
        assert response.status_code == 200, response.text
        self.session, self.introduction = response.headers["mcp-session-id"], response.json()["result"]
        self.notify("notifications/initialized")

    def _answer(self, question):
        self.asked.append(question)
        answer = self.answers[question["method"]]
        return answer(question.get("params")) if callable(answer) else answer


def messages_in(response):
    if response.headers.get("content-type") != "text/event-stream":
        yield json.loads(response.read())
        return
    waiting_since = time.monotonic()
    for line in response.iter_lines():
        if line.startswith("data:"):
            yield json.loads(line.removeprefix("data:"))
            waiting_since = time.monotonic()
        # Keep-alives would hold off the read timeout for ever.
        assert time.monotonic() - waiting_since < PATIENCE_SECONDS, "The stream stayed open and said nothing."


def _header_value(text):
    if text.isascii() and text.isidentifier():
        return text
    from mcp.shared.inbound import encode_header_value  # importing the SDK takes seconds

    return encode_header_value(text)
