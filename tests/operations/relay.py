"""A TCP relay on loopback that loses one connection as a network can: in silence, with neither end told."""

import select
import socket
import socketserver
import threading
from contextlib import suppress


class Relay(socketserver.ThreadingTCPServer):
    def __init__(self, target_port):
        super().__init__(("127.0.0.1", 0), _Link)
        self.target = ("127.0.0.1", target_port)
        self.port = self.server_address[1]
        self.cue = None
        self.has_lost = threading.Event()
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.05]).start()

    def lose_after(self, cue):
        """The first connection to deliver this to the server carries nothing more."""
        self.cue = cue

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Link(socketserver.BaseRequestHandler):
    def handle(self):
        relay, client = self.server, self.request
        with socket.create_connection(relay.target) as server, suppress(ConnectionError):
            while not relay.closing.is_set():
                for source in select.select([client, server], [], [], 0.1)[0]:
                    if not (data := source.recv(65536)):
                        return
                    (server if source is client else client).sendall(data)
                    if source is client and relay.cue and relay.cue in data and not relay.has_lost.is_set():
                        relay.has_lost.set()
                        relay.closing.wait()
