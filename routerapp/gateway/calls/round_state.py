"""The `requestState` that a stateless client carries between rounds: signed, short-lived, for one key and one call."""

import hashlib
import json
from dataclasses import astuple, dataclass

from django.core import signing
from mcp_types.jsonrpc import INVALID_PARAMS

from routerapp.core.errors import RpcError
from routerapp.gateway.sessions.exchange import Exchange

LIFETIME_SECONDS = 15 * 60


class StaleStateError(RpcError):
    def __init__(self) -> None:
        super().__init__(INVALID_PARAMS, "The requestState has expired or is not this call's. Call again without it.")


@dataclass(frozen=True)
class RoundState:
    # A stateless upstream's own state, which the pool may have wrapped.
    upstream: object = None
    # The call that waits for its answers at a handshake-era upstream.
    parked: str | None = None
    # The approval on which the call runs, and how many of its rounds have.
    approval: str | None = None
    rounds: int = 0
    # The round asked the person to open links for an upstream that had refused the call, and expects no answers.
    links: bool = False

    def seal(self, exchange: Exchange) -> str:
        return _signer(exchange).sign_object(astuple(self))

    @classmethod
    def open(cls, exchange: Exchange) -> "RoundState | None":
        if (sealed := exchange.params.get("requestState")) is None:
            return None
        try:
            return cls(*_signer(exchange).unsign_object(str(sealed), max_age=LIFETIME_SECONDS))
        except (signing.BadSignature, UnicodeError):
            raise StaleStateError from None


def _signer(exchange: Exchange) -> signing.TimestampSigner:
    params = exchange.params
    call = [exchange.method, params.get("name"), params.get("uri"), params.get("arguments") or {}]
    digest = hashlib.sha256(json.dumps(call, sort_keys=True).encode()).hexdigest()
    return signing.TimestampSigner(
        salt=f"toolcrib.round.{exchange.tenant.snapshot.id}.{exchange.principal.id}.{digest}"
    )
