"""The root of the exception tree."""

from routerapp.core.wire import Json


class ToolcribError(Exception):
    """A failure whose message names its cause, holds no secret and can be shown as it is."""


class RpcError(ToolcribError):
    """A JSON-RPC error: one that we answer with, or one that a peer answered."""

    def __init__(self, code: int, message: str, data: object = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.data = data

    def as_json(self) -> Json:
        error: Json = {"code": self.code, "message": self.message}
        if self.data is not None:
            error["data"] = self.data
        return error
