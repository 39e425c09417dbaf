"""Encodes and decodes JSON. The standard library is the one codec that keeps big integers and lone surrogates."""

import json
import math
from typing import Any

from routerapp.core.limits import MAX_NESTING

Json = dict[str, Any]

_CONTAINERS = frozenset({dict, list})


class TooDeepError(ValueError):
    def __init__(self) -> None:
        super().__init__(f"JSON is nested deeper than the limit of {MAX_NESTING} levels")


def _finite(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(f"{text[:20]} is not a finite JSON number")
    return number


def _finite_or_null(text: str) -> float | None:
    number = float(text)
    return number if math.isfinite(number) else None


_decoder = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)
_lenient_decoder = json.JSONDecoder(parse_float=_finite_or_null, parse_constant=_finite_or_null)
_ascii_encoder = json.JSONEncoder(separators=(",", ":"), check_circular=False)
_text_encoder = json.JSONEncoder(separators=(",", ":"), check_circular=False, ensure_ascii=False)


def decode(data: bytes | bytearray | str) -> Any:
    """Parse one JSON value, or raise ValueError."""
    return _parse(_decoder, data if isinstance(data, str) else data.decode("utf-8-sig"))


def decode_leniently(data: bytes | bytearray | str) -> Any:
    """Parse a server's reply, which is too late to refuse. Bytes that are not UTF-8 become U+FFFD, and NaN null."""
    return _parse(_lenient_decoder, data if isinstance(data, str) else data.decode("utf-8-sig", "replace"))


def _parse(decoder: json.JSONDecoder, text: str) -> Any:
    try:
        value = decoder.decode(text)
    except RecursionError:
        raise TooDeepError from None
    if text.count("[") + text.count("{") > MAX_NESTING:
        _check_nesting(value)
    return value


def encode(value: object) -> bytes:
    """One line of ASCII, for a peer."""
    return _ascii_encoder.encode(value).encode("ascii")


def compact(value: object) -> str:
    """Text for a model or a person, where escapes would only cost tokens."""
    return _text_encoder.encode(value)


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
