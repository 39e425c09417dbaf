"""A client, its requests in flight, and its session if it is of the handshake era."""

import asyncio
import secrets
from collections.abc import Callable, Mapping, Set
from dataclasses import KW_ONLY, astuple, dataclass, field
from functools import lru_cache
from typing import Any

from django.core import signing
from mcp.shared.inbound import InboundLadderRejection, classify_inbound_request
from mcp_types import CLIENT_CAPABILITIES_META_KEY, LOG_LEVEL_META_KEY, PROTOCOL_VERSION_META_KEY
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS, LATEST_HANDSHAKE_VERSION, MODERN_PROTOCOL_VERSIONS

from routerapp.catalog import apps
from routerapp.core import mcp_tasks, wire
from routerapp.core.errors import RpcError
from routerapp.core.protocol import INTERNAL_ERROR, INVALID_PARAMS, LOG_LEVELS
from routerapp.core.tasks import Background, computed_once
from routerapp.core.wire import Json, RequestId, as_object, as_text, storable, text_param
from routerapp.gateway.bus import Bus
from routerapp.gateway.sessions.questions import Questions
from routerapp.gateway.tenants.catalogs import LiveCatalog
from routerapp.gateway.tenants.live import LiveTenant
from routerapp.gateway.tracing import Span
from routerapp.store import subscriptions
from routerapp.store.snapshots import Principal
from routerapp.store.thread import StoreThread

# Returns False if it drops the message.
Outlet = Callable[[Json], object]

# The capabilities that reach an upstream, each with the features that it may declare.
_RELAYED = {"elicitation": ("form", "url"), "sampling": ("context", "tools"), "roots": ()}
_NAME_LENGTH = 100
_REMEMBERED = 10_000
_ENDED = "ended"


@dataclass(frozen=True)
class Client:
    """The program that asks, as a stateless request or a session's handshake describes it."""

    version: str = LATEST_HANDSHAKE_VERSION
    name: str = ""
    capabilities: Json = field(default_factory=dict)
    session: str = ""

    @computed_once
    def stateless(self) -> bool:
        return self.version in MODERN_PROTOCOL_VERSIONS

    @classmethod
    def from_handshake(cls, params: Json) -> "Client":
        wanted = text_param(params, "protocolVersion")
        return cls(
            version=wanted if wanted in HANDSHAKE_PROTOCOL_VERSIONS else LATEST_HANDSHAKE_VERSION,
            name=_name(params.get("clientInfo")),
            capabilities=_relayed(params.get("capabilities")),
            session=secrets.token_hex(12),
        )

    @classmethod
    def from_envelope(cls, message: Json, headers: Mapping[str, str] | None = None) -> "Client":
        name_param = "taskId" if message.get("method") in mcp_tasks.METHODS else None
        route = classify_inbound_request(message, headers=headers, name_param=name_param)
        if isinstance(route, InboundLadderRejection):
            raise RpcError(route.code, route.message, route.data)
        if not isinstance(route.client_capabilities, dict):
            raise RpcError(INVALID_PARAMS, f"Invalid params: {CLIENT_CAPABILITIES_META_KEY} must be an object.")
        capabilities = _relayed(route.client_capabilities)
        if mcp_tasks.is_declared(route.client_capabilities):
            capabilities = mcp_tasks.declaring(capabilities)
        return cls(route.protocol_version, _name(route.client_info), capabilities)


def has_envelope(message: Json) -> bool:
    meta = as_object(as_object(message.get("params")).get("_meta"))
    return PROTOCOL_VERSION_META_KEY in meta or message.get("method") == "server/discover"


def _name(info: object) -> str:
    parts = (as_text(as_object(info).get(part))[:_NAME_LENGTH] for part in ("name", "version"))
    return storable(" ".join(parts).strip())[:_NAME_LENGTH]


def _relayed(declared: object) -> Json:
    questions: Json = {
        name: {feature: {} for feature in _RELAYED[name] if feature in features}
        for name, features in as_object(declared).items()
        if name in _RELAYED and isinstance(features, dict)
    }
    is_host = isinstance(declared, dict) and "extensions" in declared and apps.is_host(declared)
    return questions | apps.CAPABILITY if is_host else questions


@dataclass(eq=False, slots=True)
class Work:
    """What a worker waits for when it stops, and cancels when the principal is no longer valid."""

    tenant: LiveTenant
    principal: Principal
    _: KW_ONLY
    task: "asyncio.Task[Any] | None" = None
    cancelled: bool = False
    # Why, if it was not the client that cancelled. Such a client is still waiting for an answer.
    cancel_reason: str = ""

    def cancel(self, reason: str = "") -> None:
        if self.task and not self.cancelled:
            self.cancelled, self.cancel_reason = True, reason
            self.task.cancel()


@dataclass(eq=False, slots=True)
class Exchange(Work):
    """One request, from its arrival to its answer. It passes an upstream's progress and questions to the client."""

    client: Client
    id: RequestId
    method: str
    params: Json
    # Takes messages for the client ahead of the answer. None when the client takes no stream, or has gone.
    outlet: Outlet | None
    _questions: Questions
    _log_level_of: Callable[[str], str | None]
    # If it came over HTTP.
    headers: Mapping[str, str] | None = None
    address: str | None = None
    span: Span | None = None
    # The ids of the questions that the client has yet to answer.
    unanswered: set[str] = field(default_factory=set)

    @property
    def catalog(self) -> LiveCatalog:
        return self.tenant.catalog_for(self.principal)

    @property
    def capabilities(self) -> Json:
        return self.client.capabilities if self.client.stateless or self.outlet else {}

    @property
    def log_level(self) -> str | None:
        if not self.client.stateless:
            return self._log_level_of(self.client.session)
        level = as_object(self.params.get("_meta")).get(LOG_LEVEL_META_KEY)
        return str(level) if level in LOG_LEVELS else None

    def notify(self, method: str, params: Json) -> None:
        if self.outlet and (method != "notifications/message" or self._wants_log(params.get("level"))):
            self.outlet(wire.notification(method, params))

    async def ask(self, method: str, params: Json) -> Json:
        if self.outlet is None:
            raise RpcError(INTERNAL_ERROR, "The client has gone.")
        with self._questions.expecting(self.client.session) as (question_id, answer):
            self.unanswered.add(question_id)
            try:
                if self.outlet(wire.request(question_id, method, params)) is False:
                    raise RpcError(INTERNAL_ERROR, "The client is not reading.")
                return await answer
            except asyncio.CancelledError:
                self.withdraw(question_id)
                raise
            finally:
                self.unanswered.discard(question_id)

    def withdraw(self, *question_ids: str) -> None:
        for question_id in self.unanswered.intersection(question_ids):
            self.unanswered.remove(question_id)
            self.notify("notifications/cancelled", {"requestId": question_id})

    def hang_up(self) -> None:
        """The client has gone. In a session only a notification cancels, but nobody is left to answer a question."""
        self.outlet = None
        if not self.client.session or self.unanswered:
            self.cancel()

    def _wants_log(self, level: object) -> bool:
        wanted = self.log_level
        return wanted is not None and level in LOG_LEVELS[LOG_LEVELS.index(wanted) :]


class Sessions:
    """No worker owns a session: its id is a signed value, and every worker is told of each later change."""

    def __init__(
        self,
        bus: Bus,
        questions: Questions,
        writer: StoreThread,
        background: Background,
        running: Set[Work],
        on_end: Callable[[str], None],
    ) -> None:
        self._bus = bus
        self._questions = questions
        self._writer = writer
        self._background = background
        self._running = running
        self._on_end = on_end
        # A log level, or _ENDED. Forgetting either is harmless, since a session id alone gives no access.
        self._states: dict[str, str] = {}
        bus.on("session", self._changed)
        bus.on("cancel", self._cancel)

    @property
    def exchanges(self) -> list[Exchange]:
        """The requests that this worker is answering."""
        return [work for work in self._running if isinstance(work, Exchange)]

    def new_exchange(
        self, tenant: LiveTenant, principal: Principal, client: Client, request: Json, outlet: Outlet | None
    ) -> Exchange:
        return Exchange(
            tenant,
            principal,
            client=client,
            id=request["id"],
            method=request["method"],
            params=request.get("params") or {},
            outlet=outlet,
            _questions=self._questions,
            _log_level_of=self._log_level,
        )

    def id_for(self, principal: Principal, client: Client) -> str:
        return _signer(principal.id, principal.generation).sign_object(astuple(client))

    def resume(self, principal: Principal, session_id: str) -> Client | None:
        try:
            client = _verified(principal.id, principal.generation, session_id)
        except signing.BadSignature:
            return None
        return None if self._states.get(client.session) == _ENDED else client

    async def set_log_level(self, client: Client, level: str) -> None:
        if client.session:
            await self._bus.publish("session", session=client.session, state=level)

    async def cancel(self, client: Client, request_id: RequestId | None) -> None:
        if client.session:
            await self._bus.publish("cancel", session=client.session, request_id=request_id)

    async def end(self, client: Client) -> None:
        await self._bus.publish("session", session=client.session, state=_ENDED)
        self._background.start(self._forget_subscriptions(client.session))

    def _log_level(self, session: str) -> str | None:
        state = self._states.get(session, "debug")
        return None if state == _ENDED else state

    async def _forget_subscriptions(self, session: str) -> None:
        await self._writer.run(subscriptions.remove_all, session)

    def _changed(self, session: str, state: str) -> None:
        self._states[session] = state
        if len(self._states) > _REMEMBERED:
            del self._states[next(iter(self._states))]
        if state == _ENDED:
            self._on_end(session)
            for exchange in self.exchanges:
                if exchange.client.session == session:
                    exchange.cancel()

    def _cancel(self, session: str, request_id: RequestId | None) -> None:
        for exchange in self.exchanges:
            if (exchange.client.session, exchange.id) == (session, request_id):
                exchange.cancel()


def _signer(principal_id: str, generation: str) -> signing.Signer:
    return signing.Signer(salt=f"toolcrib.session.{principal_id}.{generation}", sep=".")


@lru_cache(maxsize=_REMEMBERED)
def _verified(principal_id: str, generation: str, session_id: str) -> Client:
    return Client(*_signer(principal_id, generation).unsign_object(session_id))
