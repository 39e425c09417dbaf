"""A tool's parameters as a person fills them in: what each one takes, and the value that a typed text stands for."""

from dataclasses import dataclass, field
from functools import reduce
from operator import and_, or_
from typing import Any

from routerapp.catalog.schemas.walk import parts_of, target
from routerapp.core.wire import Json, as_list, as_object, as_text, compact, decode, encode

_MAX_DEPTH = 40
_TYPES = {str: "string", int: "integer", float: "number", list: "array", dict: "object"}
_ALWAYS = ("allOf",)
_ALTERNATIVES = ("anyOf", "oneOf")


@dataclass(frozen=True)
class Domain:
    """Every value of `types`, and the `choices`, which are keyed by their JSON. Bounds and patterns are ignored."""

    types: frozenset[str] = frozenset()
    choices: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of_values(cls, values: list[Any]) -> "Domain":
        return cls(choices={encode(value).decode(): value for value in values})

    @classmethod
    def of_type(cls, name: object) -> "Domain":
        match name:
            case "boolean":
                return cls.of_values([True, False])
            case "null":
                return cls.of_values([None])
            case "number":
                return cls(frozenset({"number", "integer"}))
        return cls(frozenset({str(name)})) if name in _TYPES.values() else ANYTHING

    def __contains__(self, value: object) -> bool:
        kind = "integer" if isinstance(value, float) and value.is_integer() else _TYPES.get(type(value))
        return kind in self.types or encode(value).decode() in self.choices

    def __or__(self, other: "Domain") -> "Domain":
        return Domain(self.types | other.types, self.choices | other.choices)

    def __and__(self, other: "Domain") -> "Domain":
        offered = (self.choices | other.choices).items()
        return Domain(
            self.types & other.types, {key: value for key, value in offered if value in self and value in other}
        )

    def __str__(self) -> str:
        types = self.types - {"integer"} if "number" in self.types else self.types
        names = [name for name in _TYPES.values() if name in types]
        return "text or JSON" if self == ANYTHING else " or ".join([*names, *map(compact, self.choices.values())])

    @property
    def is_menu(self) -> bool:
        return bool(self.choices) and not self.types

    def read(self, text: str) -> Any:
        """JSON if that gives a value that belongs here, and otherwise the text itself.

        In a box for strings, quotes are part of the text, as in the query `"exact phrase"`. They are removed only
        from a string that cannot be typed without them, such as `""`.
        """
        try:
            value = decode(text)
        except ValueError:
            return text
        if isinstance(value, str):
            needs_quotes = not value or not value.isprintable() or self.read(value) != value
            return value if needs_quotes or self.types != {"string"} else text
        return value if value in self or "string" not in self.types else text


ANYTHING = Domain(frozenset(_TYPES.values()), {"true": True, "false": False, "null": None})


@dataclass(frozen=True)
class Parameter:
    name: str
    required: bool
    domain: Domain
    items: Domain
    description: str
    default: str


def parameters_of(schema: Json) -> list[Parameter]:
    """Required ones first. Those that only some alternatives of the schema have are optional."""
    reader = _Reader(schema)
    always, possible = parts_of(schema, [schema], _ALWAYS), parts_of(schema, [schema], _ALWAYS + _ALTERNATIVES)
    required = dict.fromkeys(name for part in always for name in as_list(part.get("required")) if isinstance(name, str))
    certain, optional = _properties(always), _properties(possible)
    found = []
    for name in optional | required:
        declared = certain.get(name) or optional.get(name, [True])
        parts = parts_of(schema, declared, _ALWAYS + _ALTERNATIVES)
        items = [reader.domain(part["items"]) for part in parts if "items" in part]
        parameter = Parameter(
            name,
            required=name in required,
            domain=reduce(and_ if name in certain else or_, map(reader.domain, declared)),
            items=reduce(or_, items, Domain()),
            description=next(filter(None, (as_text(part.get("description")) for part in parts)), ""),
            default=next((compact(part["default"]) for part in parts if "default" in part), ""),
        )
        found.append(parameter)
    return sorted(found, key=lambda parameter: not parameter.required)


def _properties(parts: list[Json]) -> dict[str, list[Any]]:
    declared: dict[str, list[Any]] = {}
    for part in parts:
        for name, schema in as_object(part.get("properties")).items():
            declared.setdefault(name, []).append(schema)
    return declared


class _Reader:
    """Visits each subschema once, so references that loop or fan out cost no more than the schema's size."""

    def __init__(self, root: Json) -> None:
        self._root = root
        self._domains: dict[int, Domain] = {}

    def domain(self, schema: object, depth: int = 0) -> Domain:
        if not isinstance(schema, dict) or depth > _MAX_DEPTH:
            return Domain() if schema is False else ANYTHING
        if id(schema) not in self._domains:
            self._domains[id(schema)] = ANYTHING  # what a reference back to this schema finds
            self._domains[id(schema)] = self._combined(schema, depth + 1)
        return self._domains[id(schema)]

    def _combined(self, schema: Json, depth: int) -> Domain:
        limits = [Domain.of_values([schema["const"]])] if "const" in schema else []
        if choices := as_list(schema.get("enum")):
            limits.append(Domain.of_values(choices))
        limits.append(reduce(or_, map(Domain.of_type, as_list(schema.get("type")) or [schema.get("type")])))
        for part in (target(self._root, schema.get("$ref")), *as_list(schema.get("allOf"))):
            limits.append(self.domain(part, depth))
        for keyword in _ALTERNATIVES:
            if branches := [self.domain(branch, depth) for branch in as_list(schema.get(keyword))]:
                limits.append(reduce(or_, branches))
        domain = reduce(and_, limits)
        return domain | Domain.of_type("null") if schema.get("nullable") is True else domain
