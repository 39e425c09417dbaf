"""How reaching a server can fail. A JSON-RPC error that the server answers with is an `RpcError` instead."""

from typing import Self

from routerapp.core.errors import ToolcribError


class UpstreamError(ToolcribError):
    """The server could not be reached, or the connection broke."""

    def __init__(self, message: str, stderr_tail: str = "") -> None:
        super().__init__(message)
        self.stderr_tail = stderr_tail

    def reworded(self, message: str, stderr_tail: str) -> Self:
        """A copy of the same kind, which also keeps one failure's many callers from sharing a traceback."""
        copy = type(self).__new__(type(self), message)
        copy.__dict__.update(self.__dict__, stderr_tail=stderr_tail)
        return copy


class UpstreamTimeoutError(UpstreamError):
    """The call timeout passed."""


class StillStartingError(UpstreamError):
    """The connect timeout passed, but the server's command has been left to finish starting."""


class SignInNeededError(UpstreamError):
    """The server wants credentials that we lack, or has rejected the ones that we have."""


class ScopeNeededError(SignInNeededError):
    """The server takes our token, but this request needs scopes that it was not granted."""


class AccountNeededError(SignInNeededError):
    """A personal server was not contacted, because there is no person's account to call it with."""

    def __init__(self) -> None:
        super().__init__("The server is personal: each person connects an account of their own.")


class AddressRefusedError(UpstreamError):
    """The address guard stopped a request."""


class SandboxError(UpstreamError):
    """A server was not started, because its sandbox could not be made. The message says what to do."""


class NoRoomError(UpstreamError):
    """Every child process that the host allows is busy. It says nothing about the server."""


class RedefinedError(UpstreamError):
    """A pinned tool was not called, because the server no longer lists it as it was accepted."""


class RejectedError(UpstreamError):
    """An HTTP status with no JSON-RPC answer: the server may speak another era or transport."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status

    @property
    def suggests_another_protocol(self) -> bool:
        return self.status in (400, 404, 405)


class NeverRanError(UpstreamError):
    """The request was certainly not run, and a new connection may take it."""


class SessionLostError(UpstreamError):
    """The server refuses every request on this session. The one that found this out may have run."""


class UnreachableError(UpstreamError):
    """No socket could be opened."""
