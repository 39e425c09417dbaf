"""Handshake-era sessions. No worker owns one: its id is a signed value, and what changes later is told to all."""

from dataclasses import astuple
from functools import lru_cache
from typing import TYPE_CHECKING

from django.core import signing

from routerapp.gateway import jsonrpc
from routerapp.gateway.sessions.client import Client
from routerapp.store import subscriptions
from routerapp.store.snapshots import Principal

if TYPE_CHECKING:
    from routerapp.gateway.runtime import Gateway

_REMEMBERED = 10_000
_ENDED = "ended"


class Sessions:
    def __init__(self, gateway: "Gateway") -> None:
        self._gateway = gateway
        # A log level, or _ENDED. Forgetting either is harmless, since a session is worth nothing without its key.
        self._states: dict[str, str] = {}
        gateway.bus.on("session", self._changed)
        gateway.bus.on("cancel", self._cancel)

    def id_for(self, principal: Principal, client: Client) -> str:
        return _signer(principal.generation).sign_object(astuple(client))

    def resume(self, principal: Principal, session_id: str) -> Client | None:
        try:
            client = _verified(principal.generation, session_id)
        except signing.BadSignature:
            return None
        return None if self._states.get(client.session) == _ENDED else client

    def log_level(self, session: str) -> str | None:
        state = self._states.get(session, "debug")
        return None if state == _ENDED else state

    async def set_log_level(self, client: Client, level: str) -> None:
        if client.session:
            await self._gateway.bus.publish("session", session=client.session, state=level)

    async def cancel(self, client: Client, request_id: jsonrpc.RequestId | None) -> None:
        if client.session:
            await self._gateway.bus.publish("cancel", session=client.session, request_id=request_id)

    async def end(self, client: Client) -> None:
        await self._gateway.bus.publish("session", session=client.session, state=_ENDED)
        self._gateway.background.start(self._forget_subscriptions(client.session))

    async def _forget_subscriptions(self, session: str) -> None:
        await self._gateway.writer.run(subscriptions.remove_all, session)

    def _changed(self, session: str, state: str) -> None:
        self._states[session] = state
        if len(self._states) > _REMEMBERED:
            del self._states[next(iter(self._states))]
        if state == _ENDED:
            self._gateway.streams.close_session(session)
            for exchange in self._gateway.exchanges:
                if exchange.client.session == session:
                    exchange.cancel()

    def _cancel(self, session: str, request_id: jsonrpc.RequestId | None) -> None:
        for exchange in self._gateway.exchanges:
            if (exchange.client.session, exchange.id) == (session, request_id):
                exchange.cancel()


def _signer(generation: str) -> signing.Signer:
    return signing.Signer(salt=f"toolcrib.session.{generation}", sep=".")


@lru_cache(maxsize=_REMEMBERED)
def _verified(generation: str, session_id: str) -> Client:
    return Client(*_signer(generation).unsign_object(session_id))
