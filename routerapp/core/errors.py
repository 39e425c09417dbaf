"""The root of the exception tree."""

from typing import Any


class ToolcribError(Exception):
    """A failure whose message names its cause, holds no secret and can be shown as it is."""


class RpcError(ToolcribError):
    """A JSON-RPC error: one that we answer with, or one that a peer answered."""

    def __init__(self, code: int, message: str, data: object = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.data = data

    def as_json(self) -> dict[str, Any]:
        error: dict[str, Any] = {"code": self.code, "message": self.message}
        if self.data is not None:
            error["data"] = self.data
        return error
