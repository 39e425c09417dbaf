"""What a view can resolve a `tools/call` to."""

from collections.abc import Callable
from dataclasses import dataclass

from routerapp.catalog.tools import Tool
from routerapp.core.errors import RpcError
from routerapp.core.results import error_result, reason_of
from routerapp.core.statuses import CallStatus
from routerapp.core.text import well_formed
from routerapp.core.wire import Json


@dataclass(frozen=True)
class Reply:
    """A look-up or help. It is not audited."""

    result: Json


@dataclass(frozen=True)
class Search:
    """A reply that takes long enough to belong in a thread."""

    answer: Callable[[], Json]


@dataclass(frozen=True)
class Invocation:
    """A call to an exposed tool, with arguments that are not validated yet."""

    tool: Tool
    arguments: object
    # The request named the tool itself and gave these arguments, with no `invoke_tool` or group around them.
    is_direct: bool = False


@dataclass(frozen=True)
class Refusal:
    """An attempted call that cannot go on. `reason` is for the audit row, and only `result` is for the caller."""

    server: str
    tool: str
    arguments: object
    status: CallStatus
    reason: str
    result: Json | RpcError
    # Gives more text for the result. Like a `Search`, it belongs in a thread.
    suggest: Callable[[], str] | None = None

    def answer(self) -> Json | RpcError:
        if not (self.suggest and (more := self.suggest())):
            return self.result
        if isinstance(self.result, RpcError):
            return RpcError(self.result.code, well_formed(f"{self.result.message}\n{more}"))
        return error_result(f"{reason_of(self.result)}\n{more}")


Outcome = Reply | Search | Invocation | Refusal
