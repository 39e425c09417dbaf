"""Where servers accept more than their schemas say.

A schema is usually generated from a zod, pydantic or Go type, or copied from OpenAPI, and the server checks arguments
with that type and not with the schema.
"""

from typing import Any

from routerapp.catalog.schemas.walk import map_subschemas, parts_of, target, under
from routerapp.core.wire import Json, as_list, as_object

# Draft 7 lets a validator enforce these, and servers do not.
_ANNOTATIONS = ("contentEncoding", "contentMediaType")
# Here a subschema that accepts more would make the whole accept less.
_EXCLUDING = ("not", "if", "oneOf")
_COMBINING = ("allOf", "anyOf", "oneOf", "then", "else")
_OF_MEMBERS = ("additionalProperties", "patternProperties")
_OF_ITEMS = ("items", "prefixItems", "additionalItems")


def relaxed(root: Json) -> Json:
    """The schema without the constraints that a server may not enforce."""

    def relax(node: Any, _name: str = "") -> Any:
        if not isinstance(node, dict):
            return node
        schema = {keyword: value for keyword, value in node.items() if keyword not in _ANNOTATIONS}
        if "anyOf" not in schema and _is_union_of_types(schema.get("oneOf")):
            schema["anyOf"] = schema.pop("oneOf")
        schema |= {key: map_subschemas(key, value, relax) for key, value in schema.items() if key not in _EXCLUDING}
        if isinstance(schema.get("required"), list):
            supplied = {name for name, each in as_object(node.get("properties")).items() if _is_supplied(root, each)}
            schema["required"] = [name for name in schema["required"] if str(name) not in supplied]
            if not schema["required"]:  # draft 4 forbids an empty list
                del schema["required"]
        return {"anyOf": [schema, {"type": "null"}]} if node.get("nullable") is True and node is not root else schema

    return as_object(relax(root))


def without_optional_nulls(root: Json, arguments: Json) -> Json:
    """A copy to validate. Most servers read null for an optional property as if it were left out."""

    def strip(value: Any, schemas: list[Json]) -> Any:
        if not schemas or not value or not isinstance(value, dict | list):
            return value
        if isinstance(value, list):
            of_items = parts_of(root, under(schemas, _OF_ITEMS), _COMBINING)
            return [strip(item, of_items) for item in value]
        required = {str(name) for schema in schemas for name in as_list(schema.get("required"))}
        properties = [as_object(schema.get("properties")) for schema in schemas]
        kept = {}
        for name, member in value.items():
            declared = [each[name] for each in properties if name in each]
            if isinstance(member, dict | list):
                kept[name] = strip(member, parts_of(root, declared or under(schemas, _OF_MEMBERS), _COMBINING))
            elif member is not None or name in required or not declared:
                kept[name] = member
        return kept

    return as_object(strip(arguments, parts_of(root, [root], _COMBINING)))


def _is_union_of_types(branches: object) -> bool:
    """A server takes the first type that fits. Bare constraints, such as `required` lists, do exclude each other."""
    return bool(as_list(branches)) and all(
        as_object(branch).keys() & {"type", "properties", "$ref"} for branch in as_list(branches)
    )


def _is_supplied(root: Json, schema: object) -> bool:
    """zod lists a property with a default as required, and OpenAPI requires a read-only one of responses alone."""
    nodes = as_object(schema), as_object(target(root, as_object(schema).get("$ref")))
    return any("default" in node or node.get("readOnly") is True for node in nodes)
