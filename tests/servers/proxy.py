"""A forward proxy on loopback. It knows only the names that a test gives it, and refuses every other."""

import base64
import os
import select
import socket
import threading
from contextlib import suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit


def forget_proxy_variables(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


class Proxy(ThreadingTCPServer):
    """Each of `names` resolves to 127.0.0.1. `asked` holds the method and host of each connection."""

    daemon_threads = True

    def __init__(self, *names, credentials=""):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.names, self.credentials, self.asked = set(names), credentials, []
        self.url = f"http://{credentials + '@' if credentials else ''}127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        method, target, version = self.rfile.readline().decode().split()
        lines = [line.decode().strip().partition(": ") for line in iter(self.rfile.readline, b"\r\n")]
        headers = {name.lower(): value for name, _, value in lines}
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        self.server.asked.append((method, url.hostname))
        expected = f"Basic {base64.b64encode(self.server.credentials.encode()).decode()}"
        if self.server.credentials and headers.pop("proxy-authorization", "") != expected:
            return self._refuse("407 Proxy Authentication Required")
        if url.hostname not in self.server.names:
            return self._refuse("403 Forbidden")
        with socket.create_connection(("127.0.0.1", url.port)) as origin:
            if method == "CONNECT":
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                fields = "".join(f"{name}: {value}\r\n" for name, value in (headers | {"connection": "close"}).items())
                path = url._replace(scheme="", netloc="").geturl()
                origin.sendall(f"{method} {path} {version}\r\n{fields}\r\n".encode())
            return self._relay(origin)

    def _refuse(self, status):
        self.wfile.write(f"HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n".encode())
        self.rfile.read()  # closing with a body unread would reset the connection

    def _relay(self, origin):
        other = {origin: self.connection, self.connection: origin}
        with suppress(OSError):
            while data := (source := select.select(list(other), [], [])[0][0]).recv(65536):
                other[source].sendall(data)
