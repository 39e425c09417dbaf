"""One attempt to use an upstream: a tool call, a prompt get or a resource read."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from mcp_types.jsonrpc import INTERNAL_ERROR

from routerapp.catalog.tools import Tool
from routerapp.core.errors import RpcError, ToolcribError
from routerapp.core.results import error_result
from routerapp.core.statuses import CallStatus
from routerapp.core.wire import Json
from routerapp.gateway.calls.round_state import RoundState
from routerapp.gateway.sessions.exchange import Exchange
from routerapp.store.approvals import Verdict
from routerapp.upstream.spec import Account, ServerSpec


@dataclass(slots=True)
class Call:
    exchange: Exchange
    server: str
    # The tool's name, the prompt's name or the resource's URI, as the upstream knows it.
    name: str
    arguments: object = None
    tool: Tool | None = None
    # Set when this repeats a call that was answered with `input_required`.
    state: RoundState | None = None
    # The approval that this call has asked for, used or been denied.
    verdict: Verdict | None = None
    # The approval that this call has used, and for which of its rounds.
    approval: str | None = None
    rounds: int = 0
    # False only while it is certain that the upstream has not run the call.
    may_have_run: bool = False
    # What the guards must undo or release before the caller is answered, however the call ends.
    afterwards: list[Callable[[], Awaitable[None]]] = field(default_factory=list)

    @property
    def account(self) -> Account:
        if (account := self.exchange.tenant.account(self.exchange.principal, self.server)) is None:
            raise CallError(CallStatus.FAILED, f"Server {self.server} has just been disabled or removed.")
        return account

    @property
    def spec(self) -> ServerSpec:
        return self.account.spec


class CallError(ToolcribError):
    """Ends a call. The message is for the audit row, and for the caller too unless there is an `answer`."""

    def __init__(self, status: CallStatus, reason: str, answer: Json | RpcError | None = None) -> None:
        super().__init__(reason)
        self.status = status
        self._answer = answer

    def answer(self, method: str) -> Json:
        """A model can act on a tool result, so that is how a tool call fails."""
        if isinstance(self._answer, dict):
            return self._answer
        if self._answer is None and method == "tools/call":
            return error_result(str(self))
        raise self._answer or RpcError(INTERNAL_ERROR, str(self))
