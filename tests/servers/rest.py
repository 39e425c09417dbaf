"""A REST API on loopback, which records each request as it arrived and answers as it is told."""

import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Received:
    method: str
    target: str
    headers: Message
    body: bytes


class RestApi(ThreadingHTTPServer):
    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.received = []
        self.answers = {}

    def answer(self, path, body=b"", status=200, **headers):
        """With the status 0 it hangs up. Any other path gets `{}`."""
        if not isinstance(body, bytes):
            body, headers = json.dumps(body).encode(), {"content_type": "application/json"} | headers
        self.answers[path] = status, {name.replace("_", "-"): value for name, value in headers.items()}, body
        return self.url + path

    def handle_error(self, request, client_address):
        """A client that refuses a long answer hangs up."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        target = self.requestline.split(" ")[1]
        self.server.received.append(Received(self.command, target, self.headers, body))
        usual = 200, {"content-type": "application/json"}, b"{}"
        status, headers, content = self.server.answers.get(target.partition("?")[0], usual)
        if not status:
            self.close_connection = True
            return
        self.send_response(status)
        for name, value in (headers | {"content-length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = respond

    def log_message(self, *_):
        pass


@contextmanager
def rest_api(port=0):
    with RestApi(port) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
