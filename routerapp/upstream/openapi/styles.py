"""A value written as a parameter's `style` and `explode` say. All that comes from the value is escaped."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from routerapp.core.limits import MAX_BODY_BYTES
from routerapp.core.wire import compact, is_small

_DELIMITERS = {"spaceDelimited": " ", "tabDelimited": "\t", "pipeDelimited": "|"}
# A name is written once for each of its values, so both are bounded.
_LONGEST_NAME, _MOST_VALUES = 200, 10_000
_EXACT_INTEGERS = 2**53


class ArgumentError(Exception):
    """Why no request was made. It may be stored in the audit row, so it quotes no value."""


def text_of(value: object) -> str:
    """JSON Schema counts 2.0 as an integer, and a server's parser of integers does not."""
    if isinstance(value, float) and value.is_integer() and abs(value) <= _EXACT_INTEGERS:
        return str(int(value))
    return value if isinstance(value, str) else compact(value)


def check_count(values: object) -> None:
    if not is_small(values, _MOST_VALUES, characters_per_value=MAX_BODY_BYTES):
        raise ArgumentError(f"Only a JSON body can carry more than {_MOST_VALUES:,} values.")


def checked_name(name: str) -> str:
    if len(name) > _LONGEST_NAME:
        raise ArgumentError(f"A name or a key is longer than {_LONGEST_NAME} characters.")
    return name


def escaped(text: str) -> str:
    return quote(text, safe="")


@dataclass(frozen=True, slots=True)
class Style:
    # The parameter's name in the request.
    name: str
    style: str
    explode: bool
    # The value is sent as JSON text, whatever its type.
    is_json: bool = False

    def in_path(self, value: Any) -> str:
        value = compact(value) if self.is_json else value
        if self.style == "matrix":
            return "".join(f";{name}={text}" for name, text in self.pairs(value))
        if self.style == "label":
            return "." + ("." if self.explode else ",").join(self._items(value, escaped))
        return self._delimiter(escaped).join(self._items(value, escaped))

    def in_header(self, value: Any) -> str:
        return self._delimiter(str).join(self._items(compact(value) if self.is_json else value, str))

    def pairs(self, value: Any) -> list[tuple[str, str]]:
        """The names and values of a query, a form or a cookie."""
        if self.is_json:
            return [(escaped(self.name), escaped(compact(value)))]
        if self.style == "deepObject":
            found = list(_deep(self.name, value))
        elif self.explode and isinstance(value, dict):
            found = [(name, item) for name, member in value.items() for item in _each(member)]
        elif self.explode:
            found = [(self.name, item) for item in _each(value)]
        else:
            items = self._items(value, escaped)
            return [(escaped(self.name), self._delimiter(escaped).join(items))] if items else []
        return [(escaped(checked_name(name)), escaped(text_of(item))) for name, item in found if item is not None]

    def _delimiter(self, escape: Callable[[str], str]) -> str:
        return escape(_DELIMITERS[self.style]) if self.style in _DELIMITERS else ","

    def _items(self, value: Any, escape: Callable[[str], str]) -> list[str]:
        if not isinstance(value, dict):
            return [escape(text_of(item)) for item in _each(value) if item is not None]
        members = [(escape(name), escape(text_of(member))) for name, member in value.items() if member is not None]
        return ["=".join(pair) for pair in members] if self.explode else [text for pair in members for text in pair]


def _each(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _deep(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """OpenAPI defines one level. Deeper ones are written as Rails, PHP and Stripe read them."""
    if not isinstance(value, dict | list):
        yield name, value
        return
    for key, member in value.items() if isinstance(value, dict) else enumerate(value):
        if "]" in str(key):
            raise ArgumentError(f"A key in {name.partition('[')[0]} holds a bracket.")
        yield from _deep(checked_name(f"{name}[{key}]"), member)
