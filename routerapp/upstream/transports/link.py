"""What the transports have in common."""

from abc import ABC, abstractmethod

from routerapp.core.limits import MAX_UPSTREAM_MESSAGE_BYTES, MIB
from routerapp.core.wire import Json
from routerapp.upstream.session.inbox import Inbox, Request
from routerapp.upstream.spec import Transport

TOO_LARGE = f"The server sent a message over the limit of {MAX_UPSTREAM_MESSAGE_BYTES // MIB} MiB."


class Link(ABC):
    """Carries messages to a server, and hands those that come back to the inbox."""

    transport: Transport

    def __init__(self, inbox: Inbox) -> None:
        self.inbox = inbox
        self.handshake_version = ""

    @abstractmethod
    async def open(self) -> None: ...

    @abstractmethod
    async def deliver(self, request: Request, message: Json) -> None:
        """Send a request. Its reply has reached the inbox by the time that this returns, or will."""

    @abstractmethod
    async def send(self, message: Json) -> None:
        """Send a notification, or the answer to a question."""

    @abstractmethod
    async def close(self) -> None: ...

    @property
    def is_starting(self) -> bool:
        """Whether the server's process has yet to read anything."""
        return False

    @property
    def notices_restarts(self) -> bool:
        """Whether a request fails if the server has been replaced since the last one."""
        return True

    def greeted(self) -> None:  # noqa: B027
        """The server has answered its first request."""

    def explain(self, reason: str) -> str:
        """The reason for a failure, with whatever else the link knows of its cause."""
        return reason

    def stderr_tail(self) -> str:
        return ""
