"""Signs the `requestState` of a call that takes several rounds, so that it works for one principal and call only."""

import hashlib
import json
from dataclasses import astuple

from django.core import signing

from routerapp.core.errors import RpcError
from routerapp.core.protocol import INVALID_PARAMS
from routerapp.core.wire import Json, encode, is_small
from routerapp.gateway.calls.call import Call, RoundState

STATE_LIFETIME_SECONDS = 15 * 60


class StaleStateError(RpcError):
    def __init__(self) -> None:
        super().__init__(INVALID_PARAMS, "The requestState has expired or is not this call's. Call again without it.")


async def seal(call: Call, state: RoundState) -> str:
    return (await _signer(call)).sign_object(astuple(state))


async def unseal(call: Call) -> RoundState:
    signer = await _signer(call)
    try:
        return RoundState(*signer.unsign_object(str(call.params["requestState"]), max_age=STATE_LIFETIME_SECONDS))
    except (signing.BadSignature, UnicodeError):
        raise StaleStateError from None


async def _signer(call: Call) -> signing.TimestampSigner:
    digest = await call.tenant.work(_digest, call.method, call.params, on=call.params)
    return signing.TimestampSigner(salt=f"toolcrib.round.{call.tenant.snapshot.id}.{call.principal.id}.{digest}")


def _digest(method: str, params: Json) -> str:
    asked = [method, params.get("name"), params.get("uri"), params.get("arguments") or {}]
    # Only the standard encoder sorts keys, and it cannot take turns with other threads.
    return hashlib.sha256(json.dumps(asked, sort_keys=True).encode() if is_small(asked) else encode(asked)).hexdigest()
