"""A call as data: who asks, what is asked, where progress goes, and what the call has come to mean."""

import hashlib
import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import KW_ONLY, astuple, dataclass, field

from django.core import signing
from mcp_types import CLIENT_CAPABILITIES_META_KEY, CLIENT_INFO_META_KEY, LOG_LEVEL_META_KEY, PROTOCOL_VERSION_META_KEY

from routerapp.catalog.tools import Tool
from routerapp.catalog.views import View
from routerapp.core.errors import RpcError, ToolcribError
from routerapp.core.masking import Mask
from routerapp.core.protocol import INTERNAL_ERROR, INVALID_PARAMS, METHOD_NOT_FOUND
from routerapp.core.results import error_result
from routerapp.core.statuses import CallStatus
from routerapp.core.wire import Json, as_object, encode, is_small
from routerapp.gateway.sessions.sessions import Client, Exchange
from routerapp.gateway.tenants.catalogs import LiveCatalog
from routerapp.gateway.tenants.live import LiveTenant
from routerapp.gateway.tracing import Span
from routerapp.store.approvals import Verdict
from routerapp.store.snapshots import Principal
from routerapp.upstream.parties import Caller
from routerapp.upstream.spec import Account

STATE_LIFETIME_SECONDS = 15 * 60

_ENVELOPE = {PROTOCOL_VERSION_META_KEY, CLIENT_INFO_META_KEY, CLIENT_CAPABILITIES_META_KEY, LOG_LEVEL_META_KEY}


@dataclass(frozen=True)
class _Unattended:
    """The caller of a call that has no client to take progress or answer questions."""

    capabilities: Json = field(default_factory=dict)
    log_level: str | None = None

    def notify(self, method: str, params: Json) -> None:
        pass

    async def ask(self, method: str, params: Json) -> Json:
        raise RpcError(METHOD_NOT_FOUND, "This caller cannot answer questions.")


@dataclass(slots=True)
class Step:
    """Ties a call to the script that makes it, which learns here how the call ended."""

    script_row: int | None
    status: CallStatus = CallStatus.RUNNING


@dataclass(slots=True)
class Call:
    """One attempt to use an upstream: a tool call, a prompt get or a resource read."""

    tenant: LiveTenant
    principal: Principal
    client: Client
    method: str
    # As the client sent them, with the names that the principal's view exposes.
    params: Json
    # Takes the upstream's progress, log messages and questions.
    caller: Caller = field(default_factory=_Unattended)
    # A stateless request's, over HTTP.
    headers: Mapping[str, str] | None = None

    _: KW_ONLY
    server: str = ""
    # The tool's name, the prompt's name or the resource's URI, as the upstream knows it.
    name: str = ""
    arguments: object = None
    tool: Tool | None = None
    step: Step | None = None
    # While traces are on: its request's span, and its own once it has an audit row.
    span: Span | None = None
    # Whether work that reads all its params belongs off the loop.
    is_large: bool = field(init=False)

    # Of what is asked, to which a `requestState` is tied. It is worked out when it is first needed.
    digest: str = ""
    # Set when this repeats a call that was answered with `input_required`.
    state: "RoundState | None" = None
    # The approval that this call has asked for, used or been denied.
    verdict: Verdict | None = None
    # The approval that this call has used, and for which of its rounds.
    approval: str | None = None
    rounds: int = 0
    # False only while it is certain that the upstream has not run the call.
    may_have_run: bool = False
    # What the guards must undo or release before the caller is answered, however the call ends.
    afterwards: list[Callable[[], Awaitable[None]]] = field(default_factory=list)
    # The secrets of each connection that the call was sent on, with variables expanded and OAuth tokens included.
    masks: list[Mask] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.is_large = not is_small(self.params)

    @classmethod
    def of(cls, exchange: Exchange, *, server: str = "", name: str = "", arguments: object = None) -> "Call":
        asked = exchange.tenant, exchange.principal, exchange.client, exchange.method, exchange.params
        headers = exchange.headers if exchange.client.stateless else None
        return cls(*asked, exchange, headers, server=server, name=name, arguments=arguments, span=exchange.span)

    @property
    def catalog(self) -> LiveCatalog:
        return self.tenant.catalog_for(self.principal)

    @property
    def view(self) -> View:
        """A script names a server and a tool, as the router does, whatever its principal's view."""
        return self.catalog.compiled.router if self.step else self.catalog.view

    @property
    def takes_whole_results(self) -> bool:
        return self.principal.whole_results or self.step is not None

    @property
    def account(self) -> Account:
        """Looked up each time, since the server may be edited or disabled while the call waits."""
        if (account := self.tenant.account(self.principal, self.server)) is None:
            raise CallError(CallStatus.FAILED, f"Server {self.server} has just been disabled or removed.")
        return account

    @property
    def passed_on(self) -> Json:
        """The client's `_meta`, such as its progress token and trace context, without what describes this hop."""
        meta = {name: value for name, value in as_object(self.params.get("_meta")).items() if name not in _ENVELOPE}
        if self.span:
            meta |= self.span.context()
        return {"_meta": meta} if meta else {}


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


class StaleStateError(RpcError):
    def __init__(self) -> None:
        super().__init__(INVALID_PARAMS, "The requestState has expired or is not this call's. Call again without it.")


@dataclass(frozen=True)
class RoundState:
    """The `requestState` that a stateless client carries between rounds. It is signed for one principal and call."""

    # A stateless upstream's own state, which the pool may have wrapped.
    upstream: object = None
    # The call that waits for its answers at a handshake-era upstream.
    parked: str | None = None
    # The approval on which the call runs, and how many of its rounds have.
    approval: str | None = None
    rounds: int = 0
    # The round asked the person to open links for an upstream that had refused the call, and expects no answers.
    links: bool = False

    def seal(self, call: Call) -> str:
        return _signer(call).sign_object(astuple(self))

    @classmethod
    def open(cls, call: Call) -> "RoundState | None":
        if (sealed := call.params.get("requestState")) is None:
            return None
        try:
            return cls(*_signer(call).unsign_object(str(sealed), max_age=STATE_LIFETIME_SECONDS))
        except (signing.BadSignature, UnicodeError):
            raise StaleStateError from None


def digest_of(call: Call) -> str:
    params = call.params
    asked = [call.method, params.get("name"), params.get("uri"), params.get("arguments") or {}]
    # Only the standard encoder sorts keys, and it cannot take turns with other threads.
    return hashlib.sha256(json.dumps(asked, sort_keys=True).encode() if is_small(asked) else encode(asked)).hexdigest()


def _signer(call: Call) -> signing.TimestampSigner:
    digest = call.digest or digest_of(call)
    return signing.TimestampSigner(salt=f"toolcrib.round.{call.tenant.snapshot.id}.{call.principal.id}.{digest}")
