"""What crosses between a script and the gateway."""

import math
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, time

from routerapp.core import wire
from routerapp.core.limits import MAX_BODY_BYTES, MAX_NESTING, MIB
from routerapp.core.text import well_formed, well_formed_json
from routerapp.core.wire import Json, as_list, as_object, as_text

# Handing values to a script holds the event loop, and many more would not fit in its memory.
_MOST_VALUES = 1_000_000


def value_of(result: Json) -> object:
    """A result's structured content, or else its text as JSON, or else its text. With no text, its blocks."""
    value = result.get("structuredContent")
    if value is None:
        blocks = list(map(as_object, as_list(result.get("content"))))
        texts = [as_text(block.get("text")) for block in blocks if block.get("type") == "text"]
        value = "\n".join(texts) if texts or not blocks else blocks
        with suppress(ValueError):
            value = wire.decode(value) if isinstance(value, str) else value
    if isinstance(value, str):
        return well_formed(value)
    if not wire.is_small(value, _MOST_VALUES, characters_per_value=MIB):
        raise ValueError(f"The call ran, but its result passes a script's limit of {_MOST_VALUES:,} values.")
    return well_formed_json(value)


def as_json(value: object) -> object:
    """A copy in JSON's types. A few lists that hold each other can stand for gigabytes, so it counts as it goes."""
    room = MAX_BODY_BYTES

    def copy(node: object, depth: int) -> object:
        nonlocal room
        room -= len(node) + 1 if isinstance(node, str) else 8
        if room < 0 or depth > MAX_NESTING:
            raise ValueError(f"The value passes the limit of {MAX_BODY_BYTES // MIB} MiB, or of {MAX_NESTING} levels.")
        if isinstance(node, Mapping):
            return {_key(copy(key, depth + 1)): copy(item, depth + 1) for key, item in node.items()}
        if isinstance(node, list | tuple | set | frozenset):
            return [copy(item, depth + 1) for item in node]
        if isinstance(node, float) and not math.isfinite(node):
            return None
        if isinstance(node, int) and node.bit_length() > 64:
            room -= len(str(node))
        if node is None or isinstance(node, str | int | float):
            return node
        if isinstance(node, date | time):
            return node.isoformat()
        raise ValueError(f"A value of type {type(node).__name__} is not JSON. Turn it into a dict, a list or a string.")

    return copy(value, 0)


def _key(key: object) -> str:
    return key if isinstance(key, str) else wire.compact(key)
