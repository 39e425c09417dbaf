"""A tool's schema without some of its arguments."""

from collections.abc import Collection
from typing import Any

from routerapp.catalog.schemas.walk import IN_PLACE, map_subschemas, parts_of, pointer_steps
from routerapp.core.wire import Json, as_list, as_object, compact

_BRANCHES = ("allOf", "anyOf", "oneOf")
# Without the argument these would mean something else, so checking them is left to the server.
_CONDITIONS = (*IN_PLACE.difference(_BRANCHES), "dependentRequired", "examples", "default")


def without_arguments(schema: Json, names: Collection[str]) -> Json:
    return as_object(_without(_with_references_moved(schema, names), names))


def declared_arguments(schema: Json) -> set[str]:
    """Those that it describes or requires, itself or in any schema that it is combined from."""
    parts = parts_of(schema, [schema], IN_PLACE)
    return {
        str(name) for part in parts for name in (*as_object(part.get("properties")), *as_list(part.get("required")))
    }


def _without(schema: Any, names: Collection[str]) -> Any:
    if not isinstance(schema, dict):
        return schema
    kept: Json = {}
    for keyword, value in schema.items():
        if keyword == "properties":
            kept[keyword] = {name: each for name, each in as_object(value).items() if name not in names}
        elif keyword == "required":
            if required := [name for name in as_list(value) if str(name) not in names]:
                kept[keyword] = required
        elif keyword in _BRANCHES:
            kept[keyword] = [_without(branch, names) for branch in as_list(value)]
        elif keyword != "minProperties" and not (keyword in _CONDITIONS and _mentions(value, names)):
            kept[keyword] = value
    return kept


def _mentions(value: object, names: Collection[str]) -> bool:
    text = compact(value)
    return any(compact(name) in text for name in names)


def _with_references_moved(root: Json, names: Collection[str]) -> Json:
    """zod describes a type once, at the first argument that has it, and refers to that from the others."""
    moved: Json = {}

    def move(node: Any, _name: str = "") -> Any:
        if not isinstance(node, dict):
            return node
        schema = {keyword: map_subschemas(keyword, value, move) for keyword, value in node.items()}
        steps = pointer_steps(root, node.get("$ref")) or []
        if len(steps) > 1 and steps[0][1] == "properties" and steps[1][1] in names:
            definition = moved.setdefault(steps[1][1], f"Shared{len(moved) + 1}")
            schema["$ref"] = "/".join(["#/$defs", definition, *node["$ref"].split("/")[3:]])
        return schema

    schema: Json = move(root)
    definitions = {definition: schema["properties"][name] for name, definition in moved.items()}
    return schema | {"$defs": as_object(schema.get("$defs")) | definitions} if moved else schema
