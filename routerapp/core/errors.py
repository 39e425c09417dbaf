"""The root of the exception tree."""

from typing import Any

# What OAuth's routes answer while it is off. A client shows the description to its user.
NO_OAUTH = {
    "error": "invalid_request",
    "error_description": (
        "Use a toolcrib key, not OAuth: send it as Authorization: Bearer KEY. `toolcrib connect` shows how."
    ),
}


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
