"""One request, from its arrival to its answer. It is the caller that an upstream hears from and talks back to."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from mcp_types import LOG_LEVEL_META_KEY

from routerapp.catalog.views import View
from routerapp.core.wire import Json, as_object
from routerapp.gateway import jsonrpc
from routerapp.gateway.sessions.client import Client
from routerapp.gateway.tenants.directory import LiveCatalog, LiveTenant
from routerapp.store.snapshots import Principal

if TYPE_CHECKING:
    from routerapp.gateway.runtime import Gateway

LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")

Outlet = Callable[[Json], object]


@dataclass(eq=False, slots=True)
class Exchange:
    gateway: "Gateway"
    tenant: LiveTenant
    principal: Principal
    client: Client
    id: jsonrpc.RequestId
    method: str
    params: Json
    # Takes messages for the client ahead of the answer. None when the client takes no stream, or has gone.
    outlet: Outlet | None = None
    headers: Mapping[str, str] | None = None
    task: "asyncio.Task[Any] | None" = None
    cancelled: bool = False
    # Why, if it was not the client that cancelled. Such a client is still waiting for an answer.
    cancel_reason: str = ""
    # The ids of the questions that the client has yet to answer.
    questions: set[str] = field(default_factory=set)

    @classmethod
    def of(
        cls, gateway: "Gateway", tenant: LiveTenant, principal: Principal, client: Client, request: Json
    ) -> "Exchange":
        return cls(gateway, tenant, principal, client, request["id"], request["method"], request.get("params") or {})

    @property
    def catalog(self) -> LiveCatalog:
        return self.tenant.catalog_for(self.principal)

    @property
    def view(self) -> View:
        return self.catalog.view

    @property
    def meta(self) -> Json:
        return as_object(self.params.get("_meta"))

    @property
    def capabilities(self) -> Json:
        return self.client.capabilities if self.client.stateless or self.outlet else {}

    @property
    def log_level(self) -> str | None:
        if not self.client.stateless:
            return self.gateway.sessions.log_level(self.client.session)
        level = self.meta.get(LOG_LEVEL_META_KEY)
        return str(level) if level in LOG_LEVELS else None

    def notify(self, method: str, params: Json) -> None:
        if self.outlet and (method != "notifications/message" or self._wants_log(params.get("level"))):
            self.outlet(jsonrpc.notification(method, params))

    async def ask(self, method: str, params: Json) -> Json:
        return await self.gateway.questions.ask(self, method, params)

    def withdraw(self, *question_ids: str) -> None:
        for question_id in self.questions.intersection(question_ids):
            self.questions.remove(question_id)
            self.notify("notifications/cancelled", {"requestId": question_id})

    def cancel(self, reason: str = "") -> None:
        if self.task and not self.cancelled:
            self.cancelled, self.cancel_reason = True, reason
            self.task.cancel()

    def hang_up(self) -> None:
        """The client has gone. In a session only a notification cancels, but nobody is left to answer a question."""
        self.outlet = None
        if not self.client.session or self.questions:
            self.cancel()

    def _wants_log(self, level: object) -> bool:
        wanted = self.log_level
        return wanted is not None and level in LOG_LEVELS[LOG_LEVELS.index(wanted) :]
