"""Makes up arguments from a tool's schema alone, as a model has to."""

import random
from functools import cache
from typing import Any

import jsonschema_rs
from hypothesis import find, settings, strategies

from routerapp.core.wire import Json, compact

_FORMATS = {
    "date": "2026-01-31",
    "date-time": "2026-01-31T12:00:00Z",
    "email": "ada@example.com",
    "uri": "https://example.com/a?b=c&d",
    "uuid": "123e4567-e89b-42d3-a456-426614174000",
    "byte": "AP8=",
}
# Each of its signs has to be escaped somewhere.
_AWKWARD = "a b&c=d+e#f?"
# How likely an optional argument is to be given, in each call.
_EAGERNESS = (0, 1, 0.5, 0.5)
_ATTEMPTS = 40
_DEEPEST_OPTIONAL = 4


def calls_for(schema: Json) -> list[Json]:
    """With only the required arguments, with all, and twice with some."""
    is_valid, chance = jsonschema_rs.Draft202012Validator(schema).is_valid, random.Random(0)
    calls = {}
    for eagerness in _EAGERNESS:
        guesses = (_Guess(schema, chance, eagerness).value(schema, 0) for _ in range(_ATTEMPTS))
        if (call := next(filter(is_valid, guesses), None)) is not None:
            calls[compact(call)] = call
    return list(calls.values())


class _Guess:
    def __init__(self, root: Json, chance: random.Random, eagerness: float) -> None:
        self._root, self._chance, self._eagerness = root, chance, eagerness

    def value(self, given: Any, depth: int) -> Any:
        schema = self._merged(given)
        if choices := [schema["const"]] if "const" in schema else schema.get("enum"):
            return self._chance.choice(choices)
        kinds = schema.get("type", "object" if schema["properties"] else "string")
        match kinds if isinstance(kinds, str) else min(kinds, key=lambda kind: kind == "null"):
            case "object":
                return self._object(schema, depth)
            case "array":
                count = max(schema.get("minItems", 0), self._chance.randint(1, 2) if depth < _DEEPEST_OPTIONAL else 0)
                items = (self.value(schema.get("items"), depth + 1) for _ in range(count))
                return list({compact(item): item for item in items}.values())[: schema.get("maxItems")]
            case "integer" | "number":
                return min(max(self._chance.randint(1, 9), schema.get("minimum", 1)), schema.get("maximum", 2**31))
            case "boolean":
                return self._chance.random() < 0.5
            case "string":
                return _string(schema, self._chance.randrange(3))
        return None

    def _object(self, schema: Json, depth: int) -> Json:
        likelihood = self._eagerness / (depth + 1) if depth < _DEEPEST_OPTIONAL else 0
        names = [name for name in schema["properties"] if self._chance.random() < likelihood] + schema["required"]
        return {name: self.value(schema["properties"].get(name), depth + 1) for name in names}

    def _merged(self, given: Any) -> Json:
        schema = {"properties": {}, "required": [], **(given if isinstance(given, dict) else {})}
        parts = [self._root["$defs"][schema["$ref"].rpartition("/")[2]]] if "$ref" in schema else []
        parts += schema.get("allOf", [])
        if alternatives := schema.get("oneOf") or schema.get("anyOf"):
            parts.append(self._chance.choice([each for each in alternatives if each.get("type") != "null"] or [{}]))
        for part in map(self._merged, parts):
            both = {"properties": part["properties"] | schema["properties"]}
            schema = part | schema | both | {"required": part["required"] + schema["required"]}
        return schema


def _string(schema: Json, variant: int) -> str:
    shortest = max(schema.get("minLength", 1), 1)
    if "pattern" in schema:
        return _matching(schema["pattern"], shortest)[variant]
    return _FORMATS.get(schema.get("format", "")) or _AWKWARD.ljust(shortest, "x")[: schema.get("maxLength")]


@cache
def _matching(pattern: str, shortest: int) -> list[str]:
    texts = strategies.from_regex(pattern, fullmatch=True).filter(lambda text: len(text) >= shortest)
    three = strategies.lists(texts, min_size=3, max_size=3, unique=True)
    return find(three, bool, settings=settings(database=None), random=random.Random(0))
