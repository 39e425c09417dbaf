"""JSON, and the JSON-RPC messages made of it.

The standard library is the one codec that keeps big integers and lone surrogates.
"""

import json
import math
import re
from _json import encode_basestring, encode_basestring_ascii, make_encoder
from collections.abc import Callable
from typing import Any, TypeVar

from routerapp.core import large_json
from routerapp.core.errors import RpcError
from routerapp.core.limits import MAX_NESTING
from routerapp.core.protocol import INVALID_PARAMS, INVALID_REQUEST, PARSE_ERROR
from routerapp.core.tasks import off_loop

Json = dict[str, Any]
RequestId = str | int
T = TypeVar("T")

_REVISION_WITH_BATCHES = "2025-03-26"
_MAX_BATCH = 100
_BOM = "\ufeff"
_CONTAINERS = frozenset({dict, list})
_COLLECTIONS = (dict, list)
# This many values, or this many bytes of them, take a millisecond or two to encode or parse.
_FEW_VALUES = 5000
FEW_BYTES = 64 * 1024
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
# The group is an escaped backslash or a whole pair, which stay.
_LONE_SURROGATE = re.compile(r"(\\\\|\\u[dD][89abAB]..\\u[dD][c-fC-F]..)|\\u[dD][89a-fA-F]..")


class Sized(dict[str, Any]):
    """An object with the length of the message that it came in, so that nothing has to walk it to learn that."""

    __slots__ = ("size",)
    size: int


def sized(fields: Json, size: int) -> Sized:
    copy = Sized(fields)
    copy.size = size
    return copy


class TooDeepError(ValueError):
    def __init__(self) -> None:
        super().__init__(f"JSON is nested deeper than the limit of {MAX_NESTING} levels")


def size_of(fields: Json) -> int:
    """In bytes. What the gateway made itself has to be encoded to be measured."""
    return fields.size if type(fields) is Sized else len(encode(fields))


def sized_like(original: Json, fields: Json) -> Json:
    """Fields that were made from the original, and so keep its size."""
    return sized(fields, original.size) if type(original) is Sized else fields


def _finite(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(f"{text[:20]} is not a finite JSON number")
    return number


def _finite_or_null(text: str) -> float | None:
    number = float(text)
    return number if math.isfinite(number) else None


class _Encoder(json.JSONEncoder):
    """Makes the C encoder once. Its parent makes one for each value, which takes longer than encoding a message."""

    def __init__(self, encode_text: Callable[[str], str]) -> None:
        self._pieces_of = make_encoder(None, self.default, encode_text, None, ":", ",", False, False, True)

    def encode(self, value: object) -> str:
        return "".join(self._pieces_of(value, 0))


_decoder = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)
_lenient_decoder = json.JSONDecoder(parse_float=_finite_or_null, parse_constant=_finite_or_null)
_plain_decoder = json.JSONDecoder()
_ascii_encoder = _Encoder(encode_basestring_ascii)
_text_encoder = _Encoder(encode_basestring)


def decode(data: bytes | bytearray | str) -> Any:
    """Parse one JSON value, or raise ValueError."""
    return _parse(_decoder, data if isinstance(data, str) else data.decode().removeprefix(_BOM))


def decode_leniently(data: bytes | bytearray | str) -> Any:
    """Parse a server's reply, which is too late to refuse.

    NaN becomes null. Bytes that are not UTF-8 become U+FFFD, as does half of a surrogate pair.
    """
    text = data if isinstance(data, str) else data.decode(errors="replace").removeprefix(_BOM)
    # A piece at a time, so that other threads run. The pieces overlap by the pattern's length.
    for at in range(0, len(text), FEW_BYTES):
        if _SURROGATE.search(text, at, at + FEW_BYTES + 4):
            text = _LONE_SURROGATE.sub(lambda match: match[1] or "\ufffd", text)
            break
    return _parse(_lenient_decoder, text)


def _parse(decoder: json.JSONDecoder, text: str) -> Any:
    try:
        value = decoder.decode(text) if len(text) <= FEW_BYTES else large_json.decode(decoder, text)
    except RecursionError:
        raise TooDeepError from None
    if len(text) > FEW_BYTES or text.count("[") + text.count("{") > MAX_NESTING:
        _check_nesting(value)
    return value


def decode_stored(text: str) -> Any:
    """What the gateway encoded itself, which needs no checks."""
    return _plain_decoder.decode(text) if len(text) <= FEW_BYTES else large_json.decode(_plain_decoder, text)


def encode(value: object) -> bytes:
    """One line of ASCII, for a peer."""
    if is_small(value):
        return _ascii_encoder.encode(value).encode("ascii")
    return b"".join(piece.encode("ascii") for piece in large_json.pieces(_ascii_encoder, value, is_small))


def compact(value: object) -> str:
    """Text for a model or a person, where escapes would only cost tokens."""
    if is_small(value):
        return _text_encoder.encode(value)
    return "".join(large_json.pieces(_text_encoder, value, is_small))


async def encode_fairly(tenant: str, value: object) -> bytes:
    if is_small(value):
        return _ascii_encoder.encode(value).encode("ascii")
    return await off_loop(tenant, encode, value)


async def fairly(tenant: str, about: object, job: Callable[[], T]) -> T:
    """Runs a job whose time grows with the value `about`: at once if that is small, and otherwise off the loop."""
    return job() if is_small(about) else await off_loop(tenant, job)


def with_large_fields_encoded(fields: Json) -> Json:
    """An equal object that is quick to encode, however often. Its large fields must not be changed."""
    return {
        name: value if is_small(value) else large_json.remembering(_ascii_encoder, value, is_small)
        for name, value in fields.items()
    }


def is_small(value: object, most: int = _FEW_VALUES, characters_per_value: int = 64) -> bool:
    """Whether it holds at most this many values. It takes no longer to find out than such a value would."""
    if type(value) is Sized:
        return value.size * _FEW_VALUES // FEW_BYTES <= most
    waiting: list[Any] = [value]
    for node in waiting:
        if isinstance(node, str):
            most -= len(node) // characters_per_value
        elif type(node) is Sized:
            most -= node.size * _FEW_VALUES // FEW_BYTES
        elif isinstance(node, _COLLECTIONS):
            if (most := most - len(node)) < 0:
                return False
            waiting += node.values() if isinstance(node, dict) else node
        elif type(node) is int:
            most -= node.bit_length() >> 6
    return most >= 0


def storable(text: str) -> str:
    """Escape NUL and lone surrogates, which databases refuse."""
    return text.encode("utf-8", "backslashreplace").decode().replace("\0", "\\u0000")


def as_object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def _check_nesting(value: object) -> None:
    level: list[Any] = [[value]]
    for _ in range(MAX_NESTING + 1):
        level = [
            child
            for node in level
            for child in (node.values() if isinstance(node, dict) else node)
            if type(child) in _CONTAINERS
        ]
        if not level:
            return
    raise TooDeepError


def parse_message(data: bytes) -> Any:
    try:
        message = decode(data)
    except TooDeepError as error:
        raise invalid_request(str(error)) from None
    except ValueError as error:
        raise RpcError(PARSE_ERROR, f"Parse error: {error}") from None
    if type(message) is dict and type(params := message.get("params")) is dict:
        message["params"] = sized(params, len(data))
    return message


def checked_message(message: object) -> Json:
    """The message, if it is a request, a notification or a response."""
    if not isinstance(message, dict):
        problem = "a message must be one JSON object"
    elif message.get("jsonrpc") != "2.0":
        problem = '"jsonrpc" must be "2.0"'
    elif "method" not in message:
        is_response = ("result" in message) != ("error" in message)
        problem = "" if is_response else 'a message needs a "method", a "result" or an "error"'
    elif not isinstance(message["method"], str):
        problem = '"method" must be a string'
    elif "id" in message and id_of(message) is None:
        problem = '"id" must be a string or an integer'
    else:
        problem = "" if isinstance(message.get("params"), dict | None) else '"params" must be an object'
    if problem or not isinstance(message, dict):
        raise invalid_request(problem)
    return message


def checked_batch(messages: list[object], version: str) -> list[Json]:
    if version != _REVISION_WITH_BATCHES:
        raise invalid_request(f"only revision {_REVISION_WITH_BATCHES} has batches")
    if not 0 < len(messages) <= _MAX_BATCH:
        raise invalid_request(f"a batch holds 1 to {_MAX_BATCH} messages")
    return [checked_message(message) for message in messages]


def invalid_request(problem: str) -> RpcError:
    return RpcError(INVALID_REQUEST, f"Invalid request: {problem}.")


def id_of(message: object, field: str = "id") -> RequestId | None:
    value = message.get(field) if isinstance(message, dict) else None
    return value if type(value) in (str, int) else None


def is_request(message: Json) -> bool:
    return "method" in message and "id" in message


def text_param(params: Json, name: str) -> str:
    if not isinstance(value := params.get(name), str):
        raise RpcError(INVALID_PARAMS, f'Invalid params: "{name}" must be a string.')
    return value


def request(request_id: RequestId, method: str, params: Json) -> Json:
    return {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}


def notification(method: str, params: Json) -> Json:
    return {"jsonrpc": "2.0", "method": method, "params": params}


def response(request_id: RequestId, result: Json) -> Json:
    return {"jsonrpc": "2.0", "id": request_id, "result": result}


def error_response(request_id: RequestId | None, error: RpcError) -> Json:
    return {"jsonrpc": "2.0", "id": request_id, "error": error.as_json()}
