"""What a view can resolve a `tools/call` to."""

from collections.abc import Callable
from dataclasses import dataclass

from routerapp.catalog.tools import Tool
from routerapp.core.errors import RpcError
from routerapp.core.statuses import CallStatus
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


@dataclass(frozen=True)
class Refusal:
    """An attempted call that cannot go on. `reason` is for the audit row, and only `result` is for the caller."""

    server: str
    tool: str
    arguments: object
    status: CallStatus
    reason: str
    result: Json | RpcError


Outcome = Reply | Search | Invocation | Refusal
