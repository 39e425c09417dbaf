"""Large JSON, parsed and encoded a piece at a time.

The standard codec holds the interpreter's lock until it has finished, so even in a thread it would stop the event
loop, for a second on 16 MiB. Here it still does the work, but other threads run between its pieces.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from json.decoder import WHITESPACE, scanstring  # type: ignore[attr-defined]
from typing import Any

_WINDOW = 32 * 1024
# A surrogate pair, as two escapes.
_LONGEST_ESCAPE = 12
_MEMBERS_AT_ONCE = 4000
_CHARACTERS_AT_ONCE = 256 * 1024
_SHORT_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
_CLOSERS = {"[": "]", "{": "}"}

IsSmall = Callable[[object], bool]


def decode(decoder: json.JSONDecoder, text: str) -> Any:
    reader = _Reader(decoder, text)
    value, end = reader.value(reader.skip(0))
    if (end := reader.skip(end)) < len(text):
        raise json.JSONDecodeError("Extra data", text, end)
    return value


class _Reader:
    """Each method takes a position in the text, and returns what it read there with the position after it."""

    def __init__(self, decoder: json.JSONDecoder, text: str) -> None:
        self._decode, self._text = decoder.raw_decode, text
        self._window, self._window_start = "", 0
        # Up to here, members are read one by one.
        self._no_runs_until = 0

    def skip(self, at: int) -> int:
        return int(WHITESPACE.match(self._text, at).end())

    def value(self, at: int) -> tuple[Any, int]:
        if self._text.startswith('"', at) and not _SHORT_STRING.match(self._text, at, at + _WINDOW):
            return self._string(at)
        if self._text[at : at + 1] not in _CLOSERS:
            return self._decode(self._text, at)
        if at >= self._window_start + len(self._window) // 2:
            self._window, self._window_start = self._text[at : at + _WINDOW], at
        with suppress(json.JSONDecodeError):  # it goes on past the window
            value, end = self._decode(self._window, at - self._window_start)
            return value, self._window_start + end
        return self._container(at)

    def _string(self, start: int) -> tuple[Any, int]:
        texts, at = [], start + 1
        while piece := self._piece_of_string(at):
            text, length, is_last = piece
            texts.append(text)
            at += length
            if is_last:
                return "".join(texts), at
        return self._decode(self._text, start)

    def _piece_of_string(self, at: int) -> tuple[str, int, bool] | None:
        """Its text, its length in JSON, and whether it ends the string. It is never cut inside an escape or a pair."""
        for reach in range(_WINDOW + _LONGEST_ESCAPE, _WINDOW, -1):
            with suppress(json.JSONDecodeError):
                text, end = scanstring((source := self._text[at : at + reach]) + '"', 0)
                if end <= len(source):
                    return text, end, True
                if source and not "\ud800" <= text[-1] <= "\udbff":
                    return text, len(source), False
        return None

    def _container(self, at: int) -> tuple[Any, int]:
        opener = self._text[at]
        members: Any = [] if opener == "[" else {}
        add = members.extend if opener == "[" else members.update
        at = self.skip(at + 1)
        if self._text.startswith(_CLOSERS[opener], at):
            return members, at + 1
        while True:
            some, at = self._run(opener, at) or self._member(opener, at)
            add(some)
            if self._text.startswith(_CLOSERS[opener], at := self.skip(at)):
                return members, at + 1
            at = self._after(",", at)

    def _run(self, opener: str, at: int) -> tuple[Any, int] | None:
        """The members up to the last comma in reach, if that comma turns out to lie between two of them."""
        if at < self._no_runs_until:
            return None
        if (comma := self._text.rfind(",", at, at + _WINDOW)) > at:
            with suppress(json.JSONDecodeError):
                some, length = self._decode(opener + self._text[at:comma] + _CLOSERS[opener])
                return (some, at + length - 2) if some else None
        self._no_runs_until = at + _WINDOW
        return None

    def _member(self, opener: str, at: int) -> tuple[Any, int]:
        if opener == "[":
            item, at = self.value(at)
            return [item], at
        if not self._text.startswith('"', at):
            raise json.JSONDecodeError("Expecting property name enclosed in double quotes", self._text, at)
        name, at = self._decode(self._text, at)
        item, at = self.value(self._after(":", self.skip(at)))
        return {name: item}, at

    def _after(self, delimiter: str, at: int) -> int:
        if not self._text.startswith(delimiter, at):
            raise json.JSONDecodeError(f"Expecting {delimiter!r} delimiter", self._text, at)
        return self.skip(at + 1)


class _Remembering:
    encoder: json.JSONEncoder
    encoded: list[str]


_REMEMBERING = {kind: type(f"Encoded{kind.__name__}", (kind, _Remembering), {}) for kind in (str, list, dict)}


def remembering(encoder: json.JSONEncoder, value: Any, is_small: IsSmall) -> Any:
    """An equal string, list or dict that keeps its encoding, which `pieces` then reuses."""
    copy = _REMEMBERING[type(value)](value)
    copy.encoder, copy.encoded = encoder, list(pieces(encoder, value, is_small))
    return copy


def pieces(encoder: json.JSONEncoder, value: Any, is_small: IsSmall) -> Iterator[str]:
    """Together they are `encoder.encode(value)`, for an encoder with no spaces."""
    if isinstance(value, _Remembering) and value.encoder is encoder:
        yield from value.encoded
    elif is_small(value) or not isinstance(value, str | list | dict):
        yield encoder.encode(value)
    elif isinstance(value, str):
        yield '"'
        for start in range(0, len(value), _CHARACTERS_AT_ONCE):
            yield encoder.encode(value[start : start + _CHARACTERS_AT_ONCE])[1:-1]
        yield '"'
    else:
        is_dict = isinstance(value, dict)
        members, separator = iter(value.items() if isinstance(value, dict) else value), "{" if is_dict else "["
        while batch := list(islice(members, _MEMBERS_AT_ONCE)):
            yield separator
            yield from _members(encoder, batch, is_dict, is_small)
            separator = ","
        yield "}" if is_dict else "]"


def _members(encoder: json.JSONEncoder, batch: list[Any], is_dict: bool, is_small: IsSmall) -> Iterator[str]:
    if is_small(part := dict(batch) if is_dict else batch):
        yield encoder.encode(part)[1:-1]
    elif len(batch) > 1:
        yield from _members(encoder, batch[: len(batch) // 2], is_dict, is_small)
        yield ","
        yield from _members(encoder, batch[len(batch) // 2 :], is_dict, is_small)
    elif is_dict:
        yield encoder.encode({batch[0][0]: 0})[1:-2]
        yield from pieces(encoder, batch[0][1], is_small)
    else:
        yield from pieces(encoder, batch[0], is_small)
