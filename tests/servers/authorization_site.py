"""A small site on a loopback port. It runs on threads of the test's process, so a test can read and set its state."""

import json
import threading
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: Message
    body: bytes

    @property
    def form(self):
        return dict(parse_qsl(self.body.decode()))


@dataclass
class Reply:
    status: int
    body: dict | str = ""
    headers: dict = field(default_factory=dict)


class Site:
    def __init__(self, address="127.0.0.1", tls=None):
        self.requests = []
        self.redirects = {}
        self._server = ThreadingHTTPServer((address, 0), _Handler)
        self._server.site = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.origin = f"{'https' if tls else 'http'}://{address}:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def answer(self, request):
        raise NotImplementedError


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site, url = self.server.site, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), self.headers, body)
        site.requests.append(request)
        moved = site.redirects.get(url.path)
        reply = Reply(307, headers={"Location": moved}) if moved else site.answer(request)
        is_json = isinstance(reply.body, dict)
        content = (json.dumps(reply.body) if is_json else reply.body).encode()
        self.send_response(reply.status)
        headers = {"Content-Type": "application/json" if is_json else "text/html", "Content-Length": len(content)}
        for name, value in (headers | reply.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_DELETE = do_GET

    def log_message(self, *_):
        pass
