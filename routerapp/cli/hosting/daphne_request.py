"""daphne reads a whole body before the application sees its request, so the size limit has to act here."""

from typing import Any

from daphne.http_protocol import HTTPFactory, WebRequest

from routerapp.core import wire
from routerapp.core.limits import BODY_TOO_LARGE, MAX_BODY_BYTES
from routerapp.gateway import jsonrpc

# Closing a socket that has unread data resets it, and the client may then never read the refusal.
_LINGER_SECONDS = 2
_BODY = wire.encode(jsonrpc.error_response(None, jsonrpc.invalid_request(BODY_TOO_LARGE)))
_REFUSAL = (
    b"HTTP/1.1 413 Content Too Large\r\ncontent-type: application/json\r\nconnection: close\r\n"
    b"content-length: %d\r\n\r\n%b" % (len(_BODY), _BODY)
)


class BoundedRequest(WebRequest):  # type: ignore[misc]
    _received = 0
    _refused = False

    def __init__(self, *arguments: Any) -> None:
        # daphne never looks at what Twisted would parse, which takes a tenth of a call's time.
        super().__init__(*arguments, parsePOSTFormSubmission=False)

    def gotLength(self, length: int | None) -> None:
        super().gotLength(length)
        if length and length > MAX_BODY_BYTES:
            self.requestHeaders.removeHeader(b"expect")
            self._refuse()

    def handleContentChunk(self, data: bytes) -> None:
        self._received += len(data)
        if self._received > MAX_BODY_BYTES and not self._refused:
            self._refuse()
        if not self._refused:
            super().handleContentChunk(data)

    def process(self) -> None:
        if not self._refused:
            # No route takes a WebSocket, and an upgrade would bypass the application's answer.
            self.requestHeaders.removeHeader(b"upgrade")
            super().process()

    def dropped_param_headers(self) -> list[tuple[bytes, bytes]]:
        """daphne drops every header with `_` in its name, which a tool may choose for an Mcp-Param-* one."""
        lines = self.requestHeaders.getAllRawHeaders()
        dropped = ((name.lower(), values) for name, values in lines if b"_" in name)
        return [(name, value) for name, values in dropped if name.startswith(b"mcp-param-") for value in values]

    def _refuse(self) -> None:
        self._refused = True
        self.channel.dataReceived = lambda data: None
        self.channel.write(_REFUSAL)
        self.channel.callLater(_LINGER_SECONDS, self.channel.loseConnection)


class BoundedFactory(HTTPFactory):  # type: ignore[misc]
    def buildProtocol(self, addr: Any) -> Any:
        protocol = super().buildProtocol(addr)
        protocol.requestFactory = BoundedRequest
        return protocol

    def log(self, request: Any) -> None:
        """Twisted would format an access line for every request, only for daphne to throw it away."""
