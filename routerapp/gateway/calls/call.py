"""A call as data, and the shape of the stages that it passes through."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from routerapp.catalog.decision import ALLOWED, Decision
from routerapp.catalog.tools import Tool
from routerapp.catalog.views import View
from routerapp.core import protocol
from routerapp.core.errors import RpcError, ToolcribError
from routerapp.core.results import error_result
from routerapp.core.statuses import CallStatus
from routerapp.core.wire import Json, as_object
from routerapp.gateway.sessions.sessions import Client, Exchange
from routerapp.gateway.tenants.catalogs import LiveCatalog
from routerapp.gateway.tenants.live import LiveTenant
from routerapp.gateway.tracing import Span
from routerapp.store.audit import AuditEntry
from routerapp.store.snapshots import Principal
from routerapp.upstream.parties import Caller
from routerapp.upstream.spec import AccountSpec

_ENVELOPE = {protocol.VERSION_KEY, protocol.CLIENT_INFO_KEY, protocol.CAPABILITIES_KEY, protocol.LOG_LEVEL_KEY}


@dataclass(frozen=True)
class _Unattended:
    """The caller of a call that has no client to take progress or answer questions."""

    capabilities: Json = field(default_factory=dict)
    log_level: str | None = None

    def notify(self, method: str, params: Json) -> None:
        pass

    async def ask(self, method: str, params: Json) -> Json:
        raise RpcError(protocol.METHOD_NOT_FOUND, "This caller cannot answer questions.")


@dataclass(frozen=True)
class RoundState:
    """What a stateless client carries between the rounds of a call, signed, as its `requestState`."""

    # A stateless upstream's own state, which the pool may have wrapped.
    upstream: object = None
    # The call that waits for its answers at a handshake-era upstream.
    parked: str | None = None
    # The approval on which the call runs, and how many of its rounds have.
    approval: str | None = None
    rounds: int = 0
    # The round asked the person to open links for an upstream that had refused the call, and expects no answers.
    links: bool = False


FIRST_ROUND = RoundState()


@dataclass(slots=True)
class Trail:
    """What has become of a call. Later stages note it here for earlier ones, and for the script that made the call."""

    # Unset for a completion or a subscription, which has no audit row.
    entry: AuditEntry = field(init=False)
    # False only while it is certain that the upstream has not run the call.
    may_have_run: bool = False

    @property
    def is_audited(self) -> bool:
        return hasattr(self, "entry")

    def note(self, decision: Decision) -> None:
        if (decision.rules or decision.watched) and self.is_audited:
            self.entry.rules = tuple(rule.name for rule in decision.rules)
            self.entry.watched = tuple(rule.name for rule in decision.watched)


class Call(NamedTuple):
    """One attempt to use a tool, a prompt or a resource. A stage that changes it passes on a copy.

    A frozen dataclass of this size is slower to make and to copy.
    """

    tenant: LiveTenant
    principal: Principal
    client: Client
    method: str
    # As the client sent them, with the names that the principal's view exposes.
    params: Json
    trail: Trail
    # Takes the upstream's progress, log messages and questions.
    caller: Caller = _Unattended()
    # A stateless HTTP request's, where they can mirror the tool's arguments.
    headers: Mapping[str, str] | None = None
    address: str | None = None
    # While traces are on: its request's span, and its own once it has an audit row.
    span: Span | None = None
    # The id of the audit row of the script that makes it.
    script_row: int | None = None

    # Empty for a tool that the gateway runs itself.
    server: str = ""
    # The tool's name, the prompt's name or the resource's URI, as the upstream knows it.
    name: str = ""
    arguments: object = None
    tool: Tool | None = None

    # The labels that its principal's earlier calls have left.
    seen: tuple[str, ...] = ()
    decision: Decision = ALLOWED
    state: RoundState = FIRST_ROUND

    @classmethod
    def of(cls, exchange: Exchange, *, server: str = "", name: str = "", arguments: object = None) -> "Call":
        return cls(
            tenant=exchange.tenant,
            principal=exchange.principal,
            client=exchange.client,
            method=exchange.method,
            params=exchange.params,
            trail=Trail(),
            caller=exchange,
            headers=exchange.headers if exchange.client.stateless else None,
            address=exchange.address,
            span=exchange.span,
            server=server,
            name=name,
            arguments=arguments,
        )

    @property
    def catalog(self) -> LiveCatalog:
        return self.tenant.catalog_for(self.principal)

    @property
    def view(self) -> View:
        """A script names a server and a tool, as the router does, whatever its principal's view."""
        return self.catalog.compiled.router if self.script_row else self.catalog.view

    @property
    def takes_whole_results(self) -> bool:
        return self.principal.whole_results or self.script_row is not None

    @property
    def account(self) -> AccountSpec:
        """Looked up each time, since the server may be edited or disabled while the call waits."""
        if (account := self.catalog.accounts.get(self.server)) is None:
            raise CallError(CallStatus.FAILED, f"Server {self.server} has just been disabled or removed.")
        return account

    @property
    def passed_on(self) -> Json:
        """The client's `_meta`, such as its progress token and trace context, without what describes this hop."""
        meta = {name: value for name, value in as_object(self.params.get("_meta")).items() if name not in _ENVELOPE}
        if self.span:
            meta |= self.span.context()
        return {"_meta": meta} if meta else {}


Handler = Callable[[Call], Awaitable[Json]]
# It may refuse the call with a `CallError`, change it, or change its result. The handler is the rest of the pipeline.
Stage = Callable[[Call, Handler], Awaitable[Json]]


class CallError(ToolcribError):
    """Ends a call. The message is for the audit row, and for the caller too unless there is an `answer`."""

    def __init__(
        self, status: CallStatus, reason: str, answer: Json | RpcError | None = None, *, quotes_arguments: bool = False
    ) -> None:
        super().__init__(reason)
        # Such a reason stays out of the row of a tenant that logs no arguments.
        self.quotes_arguments = quotes_arguments
        self.status = status
        self.own_answer = answer

    def answer(self, method: str) -> Json:
        """A model can act on a tool result, so that is how a tool call fails."""
        if isinstance(self.own_answer, dict):
            return self.own_answer
        if self.own_answer is None and method == "tools/call":
            return error_result(str(self))
        raise self.own_answer or RpcError(protocol.INTERNAL_ERROR, str(self))
