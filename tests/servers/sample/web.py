"""The sample server over Streamable HTTP and the old HTTP+SSE transport."""

import json
import select
import sys
import threading
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from socketserver import TCPServer, ThreadingMixIn

from core import STATELESS, Exchange, Peer

ERROR_STATUSES = {-32601: 404, -32020: 400, -32021: 400, -32022: 400}


class Listener(ThreadingMixIn, HTTPServer):
    daemon_threads = True
    request_queue_size = 1024
    server_bind = TCPServer.server_bind  # skips a slow reverse lookup


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    mcp = None
    stateless_peer = Peer()
    replays = {}

    def log_message(self, *args):
        pass

    def handle(self):
        with suppress(OSError):
            super().handle()

    def header_values(self):
        return {name.lower(): value for name, value in self.headers.items()}

    def client_left(self, patience=0):
        poller = select.poll()
        poller.register(self.connection, select.POLLIN)
        return bool(poller.poll(patience * 1000))

    def respond(self, status, body="", **headers):
        self.send_response(status)
        data = body.encode(errors="surrogateescape")
        for name, value in {**self.extra_headers, **headers, "content-length": len(data)}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(data)
        self.responded = True

    def refuse(self, status, code, message):
        error = {"jsonrpc": "2.0", "id": None, "error": {"code": code, "message": message}}
        self.respond(status, json.dumps(error), content_type="application/json")

    def start_stream(self):
        self.send_response(200)
        for name, value in self.extra_headers.items():
            self.send_header(name, value)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        self.streaming = self.responded = True

    def chunk(self, text):
        data = text.encode(errors="surrogateescape")
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def event(self, text):
        with self.writing:
            self.chunk(f"event: message\r\ndata: {text}\r\n\r\n")

    def admitted(self, message):
        self.extra_headers, self.streaming, self.responded, self.writing = {}, False, False, threading.Lock()
        self.mcp.record({**message, "headers": self.header_values(), "path": self.path, "port": self.client_address[1]})
        faults, token = self.mcp.faults, self.mcp.options.token
        if "redirect-to" in faults:
            self.respond(307, location=faults["redirect-to"])
        elif "redirect" in faults and self.path.partition("?")[0] == "/mcp":
            self.respond(int(faults["redirect"] or 307), location="/mcp/")
        elif token and self.headers.get("authorization") != f"Bearer {token}":
            self.respond(401, www_authenticate="Bearer")
        elif not self.path.startswith(("/mcp", "/sse", "/messages")):
            self.respond(404)
        return not self.responded

    def session(self):
        session_id = self.headers.get("mcp-session-id") or self.path.partition("session=")[2]
        if not session_id:
            self.refuse(400, -32000, "Bad Request: Mcp-Session-Id is required")
        elif session_id not in self.mcp.sessions:
            self.refuse_session()
        return self.mcp.sessions.get(session_id)

    def refuse_session(self):
        faults = self.mcp.faults
        status = int(faults.get("forgotten", 404))
        if "forgotten-text" in faults:
            self.respond(status, faults["forgotten-text"])
        else:
            self.refuse(status, -32000, faults.get("forgotten-error", "No valid session ID provided"))

    def do_DELETE(self):
        if self.admitted({"method": "DELETE"}) and self.session():
            del self.mcp.sessions[self.headers["mcp-session-id"]]
            self.respond(200)

    def do_GET(self):
        if not self.admitted({"method": "GET"}):
            return
        if self.mcp.options.transport == "sse":
            session_id = uuid.uuid4().hex
            peer = self.mcp.sessions[session_id] = Peer()
            endpoint = self.mcp.faults.get("endpoint", f"/messages?session={session_id}")
            self.hold_stream(peer, f"event: endpoint\ndata: {endpoint}\n\n")
        elif "get" in self.mcp.faults or self.mcp.options.era == "stateless":
            self.respond(int(self.mcp.faults.get("get", 405)))
        elif reply := self.replays.pop(self.headers.get("last-event-id"), None):
            self.start_stream()
            self.event(reply)
            self.chunk("")
        elif "close-streams" in self.mcp.faults:
            self.close_stream()
        elif peer := self.session():
            self.hold_stream(peer, ": open\n\n")

    def close_stream(self, first=""):
        self.start_stream()
        self.chunk(first + self.mcp.faults["close-streams"] + "\n\n")
        self.chunk("")

    def hold_stream(self, peer, first):
        with self.writing:
            peer.push = self.event
            self.start_stream()
            self.chunk(first)
        self.client_left(patience=3600)
        self.close_connection = True

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if not self.admitted(message):
            return
        if self.mcp.options.transport == "http":
            self.post_streamable(Exchange(self.mcp, self.stateless_peer, message, self.write, self))
        elif not self.path.startswith("/messages"):
            self.respond(405)
        elif peer := self.session():
            self.respond(202)
            self.mcp.receive(Exchange(self.mcp, peer, message, peer.push, OldRequest(self)), in_thread=True)

    def post_streamable(self, exchange):
        self.exchange = exchange
        if exchange.stateless:
            if not self.mirrors_body(exchange):
                return self.refuse(400, -32020, "The headers do not match the body")
            if exchange.method == "subscriptions/listen" and "close-streams" in self.mcp.faults:
                params = {"_meta": {"io.modelcontextprotocol/subscriptionId": exchange.id}}
                opened = {"jsonrpc": "2.0", "method": "notifications/subscriptions/acknowledged", "params": params}
                return self.close_stream(f"data: {json.dumps(opened)}\n\n")
        elif self.mcp.options.era == "stateless":
            return self.refuse(400, -32022, "Unsupported protocol version")
        elif exchange.method == "initialize":
            self.extra_headers["mcp-session-id"] = session_id = uuid.uuid4().hex
            exchange.peer = self.mcp.sessions[session_id] = Peer()
        elif peer := self.session():
            exchange.peer = peer
        else:
            return None
        self.mcp.receive(exchange)
        if self.streaming:
            return self.chunk("")
        return None if self.responded else self.respond(202)

    def mirrors_body(self, exchange):
        name = exchange.params.get("name", exchange.params.get("uri", exchange.params.get("taskId")))
        sent = self.headers.get("mcp-name")
        return (
            self.headers.get("mcp-protocol-version") == STATELESS
            and self.headers.get("mcp-method") == exchange.method
            and (sent == name or str(sent).startswith("=?base64?"))
        )

    def write(self, text):
        is_reply = not text.startswith(('{"jsonrpc": "2.0", "method"', '{"jsonrpc": "2.0", "id": "question-'))
        if self.streaming or not is_reply or self.mcp.options.answers == "sse":
            with self.writing:
                if not self.streaming:
                    self.start_stream()
            self.event(text)
            return
        code = (
            json.loads(text)["error"]["code"] if self.exchange.stateless and '"error": {"code"' in text[:70] else None
        )
        self.respond(ERROR_STATUSES.get(code, 200), text, content_type="application/json")


class OldRequest:
    """What is left of a POST on the old transport once it has been accepted."""

    def __init__(self, handler):
        self.header_values = handler.header_values().copy

    def client_left(self):
        return False


def serve_http(server):
    """Until standard input closes, so that it never outlives the test run."""
    Handler.mcp = server
    listener = Listener(("127.0.0.1", server.options.port), Handler)
    threading.Thread(target=listener.serve_forever, daemon=True).start()
    print(
        f"http://127.0.0.1:{listener.server_address[1]}/{'sse' if server.options.transport == 'sse' else 'mcp'}",
        flush=True,
    )
    sys.stdin.read()
