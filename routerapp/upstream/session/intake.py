"""Turns a server's bytes into messages. Every result, error, progress message, log line and question passes here."""

from routerapp.core import protocol, wire
from routerapp.core.masking.known import KnownSecrets
from routerapp.core.wire import Json

Data = bytes | bytearray | str

_MAX_BATCH = 1000


def messages_in(data: Data, secrets: KnownSecrets) -> list[Json] | ValueError:
    """Repaired, without the server's own credentials, and with each result's size."""
    try:
        decoded = wire.decode_leniently(data)
    except ValueError as error:
        return error
    batch = decoded[:_MAX_BATCH] if isinstance(decoded, list) else [decoded]
    messages = [message for message in batch if type(message) is dict]
    for message in messages:
        if secrets.may_be_in(data):
            message |= {
                part: secrets.redact(message[part]) for part in ("result", "params", "error") if part in message
            }
        if type(result := message.get("result")) is dict:
            message["result"] = wire.sized(result, len(data))
        # A notification is relayed by a function that cannot wait, so a large one is encoded here, off the loop.
        if len(data) > wire.FEW_BYTES and isinstance(params := message.get("params"), dict):
            message["params"] = wire.with_large_fields_encoded(params)
    return messages


def drop_own_hop(result: Json) -> None:
    """The server names itself to its client, which is the gateway."""
    if isinstance(meta := result.get("_meta"), dict) and protocol.SERVER_INFO_KEY in meta:
        del meta[protocol.SERVER_INFO_KEY]
        if not meta:
            del result["_meta"]
