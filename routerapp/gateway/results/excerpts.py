"""What a model gets in place of a result that is too long: its start, its shape, and then pages."""

from dataclasses import dataclass
from itertools import islice
from typing import Any

from routerapp.core import wire
from routerapp.core.text import clip, counted, well_formed
from routerapp.core.tokens import count_tokens
from routerapp.core.wire import Json, as_list, as_object

# The tokenizer's time grows with the square of a word's length, so text is counted in pieces.
_PIECE_LENGTH = 192
# A page is cut from this many characters for each token. Ordinary text has about four.
CHARACTERS_PER_TOKEN = 16
_FOOTER_TOKENS = 50
_SHAPE_DEPTHS = (6, 4, 3, 2, 1)
_SHAPE_FIELDS = 30
_NOT_JSON = object()


@dataclass(frozen=True)
class LongResult:
    """`text` is what is stored: the one text block as it is, or else JSON with everything that was taken out."""

    result: Json
    text: str
    limit: int

    @classmethod
    def of(cls, result: Json, limit: int) -> "LongResult | None":
        text = _text_of(result)
        return cls(result, text, limit) if fitting(text, limit) != text else None

    def stand_in(self, handle: str) -> Json:
        start = fitting(self.text, self.limit // 5)
        value = _parsed(self.text)
        if isinstance(value, dict | list):
            kind, ways = f"JSON shaped {_fitting_shape(value, self.limit // 5)}", "query (JMESPath), search"
        else:
            lines = counted(self.text.count("\n") + 1, "line")
            kind, ways = f"text in {lines}", "search"
        note = (
            f"[Cut short. The whole result is {len(self.text)} characters of {kind}. "
            f'Call read_result with handle "{handle}" and {ways} or offset {len(start)}.]'
        )
        others = [block for block in as_list(self.result.get("content")) if not _is_text(block)]
        kept = {name: field for name, field in self.result.items() if name != "structuredContent"}
        return kept | {"content": [_block(start), _block(well_formed(note)), *others]}


def page(text: str, offset: int, total: int, limit: int) -> Json:
    """`text` starts at `offset`. The first block is exactly what was stored, and the second says how to go on."""
    shown = fitting(text, limit - _FOOTER_TOKENS)
    end = offset + len(shown)
    onward = f"For more, repeat with offset {end}." if end < total else "That is the end."
    return {"content": [_block(shown), _block(f"[Characters {offset} to {end} of {total}. {onward}]")]}


def fitting(text: str, tokens: int) -> str:
    """The start of the text that costs at most this many tokens. The work depends on the tokens, not on the text."""
    end, length = 0, _PIECE_LENGTH
    while length and end < len(text):
        piece = text[end : end + length]
        # A token starts at a space anyway, so cutting there adds none.
        if end + length < len(text) and (space := piece.rfind(" ")) > length // 2:
            piece = piece[:space]
        if (cost := count_tokens(piece)) <= tokens:
            end, tokens = end + len(piece), tokens - cost
        else:
            length //= 2
    return text[:end]


def _text_of(result: Json) -> str:
    blocks = [block for block in as_list(result.get("content")) if _is_text(block)]
    structured = result.get("structuredContent")
    if not blocks:
        return "" if structured is None else wire.compact(structured)
    if len(blocks) == 1 and blocks[0]["type"] == "text" and _adds_nothing(structured, blocks[0]["text"]):
        return str(blocks[0]["text"])
    return wire.compact({"content": blocks} | ({} if structured is None else {"structuredContent": structured}))


def _is_text(block: object) -> bool:
    fields = as_object(block)
    source = as_object(fields.get("resource")) if fields.get("type") == "resource" else fields
    return fields.get("type") in ("text", "resource") and isinstance(source.get("text"), str)


def _adds_nothing(structured: object, text: str) -> bool:
    """Servers repeat their text as structured content, and SDKs wrap it in one field if it is not an object."""
    if structured is None:
        return True
    wrapped = list(structured.values()) if isinstance(structured, dict) and len(structured) == 1 else []
    return text in wrapped or _parsed(text) in (structured, *wrapped)


def _parsed(text: str) -> object:
    try:
        return wire.decode(text)
    except ValueError:
        return _NOT_JSON


def _fitting_shape(value: object, tokens: int) -> str:
    for depth in _SHAPE_DEPTHS:
        shape = _shape(value, depth, [tokens])
        if (shown := fitting(shape, tokens)) == shape:
            return shape
    return f"{shown}…"


def _shape(value: Any, depth: int, room: list[int]) -> str:
    """An array is shown by its first item. `room` counts down the values, each of which costs a token at least."""
    room[0] -= 1
    opened = depth > 0 and room[0] >= 0
    if isinstance(value, list):
        return f"[{len(value)} x {_shape(value[0], depth, room)}]" if value else "[]"
    if not isinstance(value, dict):
        return {str: "string", bool: "boolean", type(None): "null"}.get(type(value), "number")
    names = list(islice(value, _SHAPE_FIELDS)) if opened else []
    fields = [f"{_field_name(name)}: {_shape(value[name], depth - 1, room)}" for name in names]
    rest = [counted(len(value) - len(names), "more field" if names else "field")] if len(names) < len(value) else []
    return "{" + ", ".join(fields + rest) + "}"


def _field_name(name: str) -> str:
    """As JMESPath spells it."""
    return name if name.isascii() and name.isidentifier() else wire.compact(clip(name, 60))


def _block(text: str) -> Json:
    return {"type": "text", "text": text}
