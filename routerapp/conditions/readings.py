"""What a server may take a call's arguments for, and how much of them a condition may read."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from routerapp.conditions.cost import MAX_STEPS
from routerapp.conditions.errors import UnreadableError
from routerapp.core.limits import MAX_NESTING, MIB
from routerapp.core.wire import Json, is_small

MAX_VALUES = 50_000
MAX_CHARACTERS = 4 * MIB
MAX_JSON_TEXT = MIB
_LONGEST_PLAIN = 1024

_JSON_START = re.compile(r"[ \t\r\n]*+(?:[\[{]|null[ \t\r\n]*+\Z)")
_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')
_SURROGATE = re.compile("[\ud800-\udfff]")
_SCALARS = frozenset({int, float, bool, type(None)})


class Allowance:
    """What one judgement may still pass to CEL, over all of its readings."""

    __slots__ = ("_characters", "_steps", "_values")

    def __init__(self) -> None:
        self._values = MAX_VALUES
        self._characters = MAX_CHARACTERS
        self._steps: float = MAX_STEPS

    def spend_steps(self, steps: float) -> None:
        self._steps -= steps
        if self._steps < 0:
            raise UnreadableError("the condition would take too long")

    def spend_on(self, value: Any, depth: int = 0) -> Any:
        """A copy in the types that CEL takes."""
        self._values -= 1
        self._characters -= len(value) if isinstance(value, str) else 0
        if self._values < 0 or self._characters < 0 or depth > MAX_NESTING:
            raise UnreadableError("the arguments are too large")
        if isinstance(value, str):
            # CEL cuts a string at its first NUL, and would judge only the start.
            if "\0" in value or (not value.isascii() and _SURROGATE.search(value)):
                raise UnreadableError("a string holds NUL or half a character")
            return value
        # A very long one crashes the process.
        if isinstance(value, int) and not -(2**63) <= value < 2**64:
            raise UnreadableError("an integer is past 64 bits")
        if isinstance(value, dict):
            return {self.spend_on(name): self.spend_on(item, depth + 1) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.spend_on(item, depth + 1) for item in value]
        return value


def is_plain(value: Any) -> bool:
    """Whether it is a short scalar that CEL takes as it is, and that has only one reading."""
    if type(value) is str:
        return len(value) <= _LONGEST_PLAIN and value.isprintable() and not _JSON_START.match(value)
    return -(2**63) <= value < 2**64 if type(value) is int else type(value) in _SCALARS


def short_repr(inputs: dict[str, Any], longest: int) -> str | None:
    """Tells inputs apart, even 1 from true. None for long ones, which it takes no longer to find out."""
    arguments = inputs.get("args", {})
    for value in arguments.values():
        is_short = len(value) < longest if type(value) is str else type(value) in _SCALARS or is_small(value, 64)
        if not is_short:
            return None
    try:
        shown = repr(inputs)
    except ValueError:  # an integer of thousands of digits
        return None
    return shown if len(shown) <= longest else None


def as_parsed(arguments: Json) -> Iterator[Json]:
    """The Python SDK, for one, parses a string that holds JSON unless the parameter takes only text."""
    choices = {name: [arguments[name], value] for name, value in _parsed_strings(arguments)}
    return _other_combinations(arguments, choices) if choices else iter(())


def as_texts(arguments: Json, only_searched: frozenset[str]) -> Iterator[Json]:
    """An escape must not hide a word from `contains`, nor a bracket hide a prefix from `startsWith`."""
    choices = {}
    for name, value in _parsed_strings(arguments):
        texts = [arguments[name], _ESCAPES.sub(lambda escapes: json.loads(f'"{escapes[0]}"'), arguments[name])]
        if isinstance(value, list) and name not in only_searched:
            texts += [item for item in value if isinstance(item, str)]
        choices[name] = list(dict.fromkeys(texts))
    return _other_combinations(arguments, choices)


def parsed(text: str) -> Any:
    """The list, object or null that the text spells, or else the text."""
    if not _JSON_START.match(text):
        return text
    if len(text) > MAX_JSON_TEXT:
        raise UnreadableError("the JSON is too large")
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError:
        return text
    except (ValueError, RecursionError):
        raise UnreadableError("parsers differ on this JSON") from None


def _parsed_strings(arguments: Json) -> Iterator[tuple[str, Any]]:
    for name, text in arguments.items():
        if isinstance(text, str) and (value := parsed(text)) is not text:
            yield name, value


def _other_combinations(arguments: Json, choices: dict[str, list[Any]]) -> Iterator[Json]:
    """The first of each argument's choices is the one that was sent."""
    for values in itertools.islice(itertools.product(*choices.values()), 1, None):
        yield arguments | dict(zip(choices, values, strict=True))


def _without_repeats(pairs: list[tuple[str, Any]]) -> Json:
    if len(fields := dict(pairs)) < len(pairs):
        raise UnreadableError("an object repeats a name")
    return fields
