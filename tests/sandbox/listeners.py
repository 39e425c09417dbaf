"""Servers on loopback for a sandbox to dial, and a resolver that knows only them."""

import socket
import struct
import threading
from contextlib import suppress
from ipaddress import ip_address
from socketserver import BaseRequestHandler, ThreadingTCPServer


class Listener(ThreadingTCPServer):
    """Answers HTTP, and PostgreSQL's first message, with its `word`. `requests` has what each connection began with."""

    daemon_threads = True

    def __init__(self, word, address="127.0.0.1", port=0):
        super().__init__((address, port), _Handler)
        self.word, self.requests, self.port = word, [], self.server_address[1]
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseRequestHandler):
    def handle(self):
        word = self.server.word.encode()
        with suppress(OSError):
            asked = self.request.recv(65536)
            self.server.requests.append(asked)
            if asked.startswith(b"GET"):
                head = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nConnection: close\r\nContent-Length: %d\r\n\r\n"
                self.request.sendall(head % len(word) + word)
            elif asked.startswith(b"ECHO"):
                self.request.sendall(asked + b"".join(iter(lambda: self.request.recv(65536), b"")))
            else:
                fields = b"SFATAL\0C28000\0M" + word + b"\0\0"
                self.request.sendall(b"E" + struct.pack("!I", len(fields) + 4) + fields)


class Resolver:
    """Takes the place of this process's. `asked` holds each name that was looked up."""

    def __init__(self, monkeypatch, names):
        self.names, self.asked = {"localhost": "127.0.0.1", **names}, []
        monkeypatch.setattr(socket, "getaddrinfo", self._look_up)

    def _look_up(self, host, port, *_, **__):
        try:
            address = str(ip_address(host))
        except ValueError:
            self.asked.append(host)
            address = self.names.get(host)
        if address is None or not ip_address(address).is_loopback:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_STREAM, 6, "", (address, port))]
