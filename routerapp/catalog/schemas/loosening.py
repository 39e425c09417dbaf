"""The output schema to show under a rule that redacts: whatever fitted the server's still fits once it is redacted."""

from collections.abc import Callable
from typing import Any

from routerapp.catalog.schemas.walk import map_subschemas, target
from routerapp.core.wire import Json, as_list, as_object

_MARKER = r"\[redacted "
# A marker can break each of these. Some, such as `not`, get stricter when what is inside them is loosened.
_DROPPED = frozenset({
    *("format", "pattern", "minLength", "maxLength", "contentEncoding", "contentMediaType", "contentSchema"),
    *("uniqueItems", "maxContains", "unevaluatedItems", "not", "if", "then", "else", "discriminator"),
    *("propertyNames", "unevaluatedProperties", "dependencies", "dependentRequired", "dependentSchemas"),
    *("$dynamicRef", "$recursiveRef"),
})  # fmt: skip


def loosened(output_schema: Json, changes: Callable[[str], bool] = lambda name: True) -> Json:
    """With `changes`, which says whether a property's name would be redacted, the other properties stay required."""
    nodes: dict[int, Json] = {}

    def loosen(schema: Any, name: str = "") -> Any:
        if not isinstance(schema, dict):
            return schema
        node = {key: map_subschemas(key, value, loosen) for key, value in schema.items() if key not in _DROPPED}
        _loosen_values(node)
        _loosen_names(node, changes)
        nodes[id(node)] = node
        return node

    root: Json = loosen(output_schema)
    for node in nodes.values():
        # Its target has moved or gone, or lies where nothing was loosened.
        reference = node.get("$ref")
        if id(target(root, reference)) not in nodes or target(output_schema, reference) is None:
            node.pop("$ref", None)
    return root


def _loosen_values(node: Json) -> None:
    types = [node["type"]] if isinstance(node.get("type"), str) else as_list(node.get("type"))
    if ("number" in types or "integer" in types) and "string" not in types:
        node["type"] = [*types, "string"]
    if "oneOf" in node:
        _add_choice(node, node.pop("oneOf"))
    for keyword in ("const", "enum"):
        allowed = [node.get(keyword)] if keyword == "const" else as_list(node.get(keyword))
        if any(isinstance(value, dict | list) for value in allowed):
            del node[keyword]
        elif not all(isinstance(value, bool | None) for value in allowed):
            _add_choice(node, [{keyword: node.pop(keyword)}, {"type": "string", "pattern": _MARKER}])


def _add_choice(node: Json, schemas: Any) -> None:
    if "anyOf" in node:
        node["allOf"] = [*as_list(node.get("allOf")), {"anyOf": schemas}]
    else:
        node["anyOf"] = schemas


def _loosen_names(node: Json, changes: Callable[[str], bool]) -> None:
    if required := [
        name for name in as_list(node.pop("required", None)) if isinstance(name, str) and not changes(name)
    ]:
        node["required"] = required
    # A redacted name may leave its pattern, or come to match another.
    if node.pop("patternProperties", None):
        node.pop("additionalProperties", None)
    if "additionalProperties" in node and any(map(changes, as_object(node.get("properties")))):
        node["patternProperties"] = {_MARKER: {}}
