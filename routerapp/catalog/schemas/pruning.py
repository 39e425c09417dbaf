"""A schema without what tells a model nothing. It accepts exactly the arguments that the original does."""

import re
from typing import Any

from routerapp.catalog.schemas.walk import DEFINITIONS, map_subschemas, pointer_steps, reachable
from routerapp.core.wire import Json, as_text

_ANNOTATIONS = frozenset({"description", "title", "default", "examples", "deprecated", "format", "$comment"})
_NOISE = frozenset({"$comment", "$id", "x-mcp-header"})
_SAYS_NOTHING: dict[str, tuple[object, ...]] = {
    "description": ("",),
    "default": (None,),
    "required": ([],),
    "properties": ({},),
    "propertyNames": ({"type": "string"},),
}
_REBASING = frozenset({"$id", "id", "$schema"})
_DYNAMIC = frozenset({"$dynamicRef", "$recursiveRef"})
_DIALECT_BOUND = frozenset(
    {
        *("additionalItems", "prefixItems", "unevaluatedItems", "unevaluatedProperties", "minContains", "maxContains"),
        *("dependencies", "dependentRequired", "dependentSchemas", "contentEncoding", "contentMediaType"),
    }
)
# Keywords that constrain one type and pass all others, null included.
_TYPE_BOUND = frozenset(
    {
        *("type", "minLength", "maxLength", "pattern", "format", "items", "minItems", "maxItems", "uniqueItems"),
        *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
        *("properties", "required", "additionalProperties"),
    }
)
_SEPARATORS = re.compile(r"[\W_]+")


def pruned(schema: Json) -> Json:
    nodes = list(reachable(schema))
    routes = [pointer_steps(schema, node["$ref"]) for node in nodes if "$ref" in node]
    rebased = any(_REBASING & node.keys() for node in nodes[1:])
    if rebased or None in routes or any(_DYNAMIC & node.keys() for node in nodes):
        return schema  # without following its references, nothing is known to be unused
    pruner = _Pruner(
        referenced={(id(container), key) for route in routes for container, key in route or ()},
        tracks_evaluation=any("unevaluatedProperties" in node for node in nodes),
    )
    result: Json = pruner.prune(schema)
    if _reads_as_2020_12(as_text(schema.get("$schema")), nodes):
        result.pop("$schema", None)
    return result


class _Pruner:
    def __init__(self, referenced: set[tuple[int, Any]], tracks_evaluation: bool) -> None:
        self._referenced = referenced
        self._tracks_evaluation = tracks_evaluation

    def prune(self, schema: Any, name: str = "") -> Any:
        if not isinstance(schema, dict):
            return schema
        result = {}
        for keyword, value in schema.items():
            needed = (id(schema), keyword) in self._referenced
            if keyword in DEFINITIONS and isinstance(value, dict):
                value = {key: each for key, each in value.items() if (id(value), key) in self._referenced}
            if needed or not self._is_noise(keyword, value, name):
                result[keyword] = map_subschemas(keyword, value, self.prune)
        return result if (id(schema), "anyOf") in self._referenced else _nullable_as_type(result)

    def _is_noise(self, keyword: str, value: object, name: str) -> bool:
        if keyword == "title":
            return _folded(as_text(value)) in ("", _folded(name)) or as_text(value).endswith("Arguments")
        if keyword == "additionalProperties":
            return (value is True or value == {}) and not self._tracks_evaluation
        return keyword in _NOISE or keyword in DEFINITIONS or value in _SAYS_NOTHING.get(keyword, ())


def _nullable_as_type(schema: Json) -> Json:
    """`anyOf: [{type: T}, {type: null}]`, which pydantic writes for each optional field, is `type: [T, null]`."""
    match schema.get("anyOf"):
        case [{"type": str(kind)} as first, {"type": "null"} as second] if kind != "null" and len(second) == 1:
            rest = {keyword: value for keyword, value in schema.items() if keyword != "anyOf"}
            if first.keys() <= _TYPE_BOUND and rest.keys() <= _ANNOTATIONS:
                return {**first, "type": [kind, "null"], **rest}
    return schema


def _reads_as_2020_12(dialect: str, nodes: list[Json]) -> bool:
    """Whether the schema means the same without its `$schema`."""
    if "/2020-12/" in dialect:
        return True
    return "/draft-07/" in dialect and not any(
        _DIALECT_BOUND & node.keys()
        or isinstance(node.get("items"), list)
        or ("$ref" in node and node.keys() - _ANNOTATIONS != {"$ref"})
        for node in nodes
    )


def _folded(text: str) -> str:
    return _SEPARATORS.sub("", text).casefold()
