"""What crosses between a script and the gateway."""

import math
import re
import reprlib
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, time

from routerapp.core import wire
from routerapp.core.limits import MAX_BODY_BYTES, MAX_NESTING, MIB
from routerapp.core.text import clip, well_formed_json
from routerapp.core.wire import Json, as_list, as_object, as_text
from routerapp.gateway.scripts import literals
from routerapp.gateway.scripts.awaiting import ADVICE, shows_pending_call

# Handing values to a script holds the event loop, and many more would not fit in its memory.
_MOST_VALUES = 1_000_000
_BASE64 = re.compile(r"[A-Za-z0-9+/]+={0,2}")
_GLIMPSE_LENGTH = 500


def value_of(result: Json, as_blocks: bool) -> object:
    """A result's structured content. Or else its text, parsed if it can be, or its blocks if not all are text."""
    blocks = list(map(as_object, as_list(result.get("content"))))
    value = blocks if as_blocks else result.get("structuredContent")
    if value is None and any(block.get("type") != "text" for block in blocks):
        value = blocks
    elif value is None:
        value = _parsed("\n".join(as_text(block.get("text")) for block in blocks))
    if not wire.is_small(value, _MOST_VALUES, characters_per_value=MIB):
        raise ValueError(f"The call ran, but its result passes a script's limit of {_MOST_VALUES:,} values.")
    return value


def _parsed(text: str) -> object:
    for decode in (wire.decode, literals.decode):
        with suppress(ValueError):
            return well_formed_json(decode(text))
    return text


def glimpse_of(value: object) -> str:
    """Its type and its start. Long strings and lists are cut first, so that the keys after them still show."""
    short = reprlib.Repr()
    short.maxstring, short.maxlist, short.maxdict, short.maxlevel = 160, 2, 20, 4
    start = repr(clip(value, _GLIMPSE_LENGTH)) if isinstance(value, str) else short.repr(value)
    return f"{type(value).__name__} {clip(start, _GLIMPSE_LENGTH)}"


def output_of(value: object) -> tuple[str, list[Json]]:
    """A script's last expression as text, and the images, sounds and files in it, which a model cannot read as text."""
    media: list[Json] = []

    def lift(node: object) -> object:
        if isinstance(node, dict) and _is_media(node):
            media.append(node)
            return f"[{node['type']} {len(media)}]"
        if isinstance(node, dict):
            return {name: lift(item) for name, item in node.items()}
        return [lift(item) for item in node] if isinstance(node, list) else node

    rest = lift(as_json(value))
    return "" if rest is None else _text_of(rest), well_formed_json(media)


def _is_media(block: Json) -> bool:
    match block:
        case {"type": "image" | "audio", "data": str(data), "mimeType": str()}:
            return bool(_BASE64.fullmatch(data))
        case {"type": "resource", "resource": {"uri": str(), "blob": str(data)}}:
            return bool(_BASE64.fullmatch(data))
    return False


def as_json(value: object) -> object:
    """A copy in JSON's types. A few lists that hold each other can stand for gigabytes, so it counts as it goes."""
    room = MAX_BODY_BYTES

    def copy(node: object, depth: int) -> object:
        nonlocal room
        room -= len(node) + 1 if isinstance(node, str) else 8
        if room < 0 or depth > MAX_NESTING:
            raise ValueError(f"The value passes the limit of {MAX_BODY_BYTES // MIB} MiB, or of {MAX_NESTING} levels.")
        if isinstance(node, Mapping):
            return {_text_of(copy(key, depth + 1)): copy(item, depth + 1) for key, item in node.items()}
        if isinstance(node, list | tuple | set | frozenset):
            return [copy(item, depth + 1) for item in node]
        if isinstance(node, float) and not math.isfinite(node):
            return None
        if isinstance(node, int) and node.bit_length() > 64:
            room -= len(str(node))
        if isinstance(node, str) and shows_pending_call(node):
            raise ValueError(f"It holds a call that was never awaited. {ADVICE}")
        if node is None or isinstance(node, str | int | float):
            return node
        return copy(_as_text(node), depth)

    return copy(value, 0)


def _as_text(value: object) -> str:
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Exception):  # from gather(return_exceptions=True)
        return f"{type(value).__name__}: {value}"
    raise ValueError(f"A value of type {type(value).__name__} is not JSON. Turn it into a dict, a list or a string.")


def _text_of(value: object) -> str:
    return value if isinstance(value, str) else wire.compact(value)
