"""Guesses at the smallest arguments that a schema accepts. The caller checks them."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from routerapp.catalog.schemas.walk import target
from routerapp.core.wire import Json, as_list, as_object, as_text

_ATTEMPTS = 4
_MAX_VALUES = 200
_MAX_LENGTH = 500
_FORMATS = {
    "date": "2026-01-31",
    "date-time": "2026-01-31T12:00:00Z",
    "duration": "PT1H",
    "email": "name@example.com",
    "hostname": "example.com",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "time": "12:00:00Z",
    "uri": "https://example.com",
    "url": "https://example.com",
    "uuid": "123e4567-e89b-42d3-a456-426614174000",
}


def candidates(schema: Json) -> Iterator[object]:
    for attempt in range(_ATTEMPTS):
        # A keyword may have the wrong type, and a reference may never end.
        with suppress(ArithmeticError, RecursionError, TypeError, ValueError):
            yield _Guess(schema, attempt).value(schema, "value")


class _Guess:
    """The first attempt trusts the schema's own examples and defaults. Later ones take other alternatives."""

    def __init__(self, root: Json, attempt: int) -> None:
        self._root = root
        self._attempt = attempt
        self._steps = 0

    def value(self, given: object, name: str, position: int = 0) -> Any:
        schema = self._flattened(given)
        if "const" in schema:
            return schema["const"]
        offered = [*as_list(schema.get("examples")), schema.get("default")]
        if not self._attempt and not position and offered[0] is not None:
            return offered[0]
        if choices := as_list(schema.get("enum")):
            return choices[position % len(choices)]
        return self._of_type(schema, name, position)

    def _of_type(self, schema: Json, name: str, position: int) -> Any:
        match _kind(schema):
            case "object":
                return self._object(schema)
            case "array":
                return self._array(schema, name)
            case "integer" | "number" as kind:
                return _number(schema, whole=kind == "integer", position=position)
            case "boolean":
                return not position
            case "null":
                return None
        return _string(schema, f"{name}{position or ''}")

    def _flattened(self, given: object) -> Json:
        """The schema merged with its reference, its `allOf` and one of its alternatives."""
        self._steps += 1
        if self._steps > _MAX_VALUES:
            raise ValueError("The example would be too large.")
        schema = as_object(given)
        parts = [target(self._root, schema["$ref"])] if "$ref" in schema else []
        parts += as_list(schema.get("allOf"))
        for keyword in ("anyOf", "oneOf"):
            if alternatives := as_list(schema.get(keyword)):
                parts.append(alternatives[max(self._attempt - 1, 0) % len(alternatives)])
        for part in map(self._flattened, parts):
            schema = {
                **part,
                **schema,
                "properties": as_object(schema.get("properties")) | as_object(part.get("properties")),
                "required": as_list(schema.get("required")) + as_list(part.get("required")),
            }
        return schema

    def _object(self, schema: Json) -> Json:
        properties = as_object(schema.get("properties"))
        names = dict.fromkeys(as_list(schema.get("required")))
        for name in [*properties, "key"]:
            if len(names) < schema.get("minProperties", 0):
                names[name] = None
        return {name: self.value(properties.get(name, schema.get("additionalProperties")), name) for name in names}

    def _array(self, schema: Json, name: str) -> list[Any]:
        leading = as_list(schema.get("prefixItems")) or as_list(schema.get("items"))
        # Later attempts leave arrays empty, which is how a recursive schema ends.
        wanted = max(len(leading), 1 if self._attempt < 2 else 0, schema.get("minItems", 0))
        rest = schema.get("items", schema.get("contains"))
        return [
            self.value(leading[position], name) if position < len(leading) else self.value(rest, name, position)
            for position in range(min(wanted, int(schema.get("maxItems", _MAX_VALUES))))
        ]


def _kind(schema: Json) -> str:
    declared = schema.get("type")
    if isinstance(declared, list):
        return next((as_text(kind) for kind in declared if kind != "null"), "null")
    return as_text(declared) or ("object" if schema.get("properties") or schema.get("required") else "string")


def _number(schema: Json, whole: bool, position: int) -> float:
    low, above = _bound(schema, "minimum", "exclusiveMinimum", -math.inf)
    high, below = _bound(schema, "maximum", "exclusiveMaximum", math.inf)
    step = schema.get("multipleOf", 1)
    start = math.floor(min(max(1, low), high) / step)
    guesses = [(start + offset) * step for offset in (position, position + 1, position + 2, -1)]
    for guess in guesses if whole else [*guesses, (low + high) / 2]:
        if low <= guess <= high and not (above and guess == low) and not (below and guess == high):
            return int(guess) if guess == int(guess) else float(guess)
    raise ValueError("No number fits.")


def _bound(schema: Json, inclusive: str, exclusive: str, default: float) -> tuple[float, bool]:
    """The bound, and whether it is exclusive. Draft 4 says that with a flag, and later drafts with a number."""
    strict = schema.get(exclusive, False)
    return (schema.get(inclusive, default), strict) if isinstance(strict, bool) else (strict, True)


def _string(schema: Json, name: str) -> str:
    shortest = min(schema.get("minLength", 0), _MAX_LENGTH)
    if known := _FORMATS.get(as_text(schema.get("format"))):
        return known
    return name.ljust(shortest, "x")[: schema.get("maxLength", _MAX_LENGTH)]
