"""Receives a sign-in's callback on this machine (RFC 8252), or as a URL pasted into the terminal."""

import queue
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Self
from urllib.parse import parse_qs, urlsplit

from routerapp.core.errors import ToolcribError

_LOOPBACK = {"localhost": "127.0.0.1", "127.0.0.1": "127.0.0.1", "::1": "::1"}


class Loopback(ThreadingTCPServer):
    """`port` replaces the one in `redirect_uri`, and 0 lets the system choose."""

    allow_reuse_address = daemon_threads = True

    def __init__(self, redirect_uri: str, port: int) -> None:
        url = urlsplit(redirect_uri)
        if url.scheme != "http" or url.hostname not in _LOOPBACK:
            raise ToolcribError(
                "The server's redirect URI must start with http://127.0.0.1 or http://localhost to be used here. "
                "Change it, or sign in from the admin."
            )
        is_ipv6 = url.hostname == "::1"
        self.address_family = socket.AF_INET6 if is_ipv6 else socket.AF_INET
        try:
            super().__init__((_LOOPBACK[url.hostname], port), _Handler)
        except OSError as error:
            raise ToolcribError(f"Cannot listen for the callback on port {port}: {error.strerror}.") from None
        host = "[::1]" if is_ipv6 else url.hostname
        self.redirect_uri = url._replace(netloc=f"{host}:{self.server_address[1]}").geturl()
        self.state = ""
        self.answers: queue.SimpleQueue[str] = queue.SimpleQueue()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def is_expected(self, url: str) -> bool:
        return parse_qs(url.partition("?")[2]).get("state") == [self.state]

    def accept_pasted(self) -> None:
        def read() -> None:
            # Unbuffered, since a thread that holds the buffer's lock would abort the interpreter as it exits.
            with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as terminal:
                for line in terminal:
                    if self.is_expected(url := line.decode(errors="replace").strip()):
                        self.answers.put(url)
                        return
                    print("That is not the address that this sign-in ended at.", file=sys.stderr)

        threading.Thread(target=read, daemon=True).start()

    def wait(self, seconds: float) -> str:
        try:
            return self.answers.get(timeout=min(seconds, threading.TIMEOUT_MAX))
        except queue.Empty:
            raise ToolcribError(
                f"The sign-in timed out after {seconds:g} s. --timeout or TOOLCRIB_LOGIN_SECONDS allows longer."
            ) from None


class _Handler(BaseHTTPRequestHandler):
    server: Loopback

    def do_GET(self) -> None:
        if not self.server.is_expected(self.path):
            self.send_error(404)
            return
        page = b"toolcrib has the provider's answer. Close this tab and return to the terminal.\n"
        try:
            self.send_response(200)
            self.send_header("Content-Type", "text/plain")
            self.send_header("Content-Length", str(len(page)))
            self.end_headers()
            self.wfile.write(page)
        finally:
            self.server.answers.put(self.path)

    def log_message(self, *_: object) -> None:
        """The request line holds the authorization code."""
