"""A document's schemas as JSON Schema 2020-12. Each is converted once, however many references lead to it."""

import re
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from routerapp.catalog.schemas.walk import DEFINITIONS, holds_subschemas, map_subschemas
from routerapp.core.limits import MIB
from routerapp.core.wire import Json, as_list, as_object, as_text, compact
from routerapp.upstream.openapi.document import Document

FILE_HELP = "A file: its text, or data:TYPE;name=NAME;base64,DATA"

_BOUNDS = {
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength"),
    *("minItems", "maxItems", "minContains", "maxContains", "minProperties", "maxProperties"),
}
_NUMBER = re.compile(r"-?[0-9]{1,20}(\.[0-9]{1,20})?")
_KEPT = {
    *("type", "enum", "const", "format", "title", "description", "default", "examples", "deprecated", "required"),
    *_BOUNDS,
    *("pattern", "uniqueItems", "dependentRequired", "contentEncoding", "contentMediaType"),
}
_LONGEST_INLINED = 400
# Deeper schemas accept any value, or one operation could take the whole listing past the limit on nesting.
_DEEPEST = 24
# Each tool repeats the definitions that it needs, and may take one share of the room that is left.
_ROOM_FOR_DEFINITIONS, _SHARES = 16 * MIB, 64


@dataclass(slots=True)
class Converted:
    """`references` are those that `schema` still has, as the document writes them."""

    schema: Any = None
    size: int = 0
    references: dict[str, None] = field(default_factory=dict)


class Schemas:
    def __init__(self, document: Document) -> None:
        self._document = document
        # By id. The node is kept, so that no other can take its id.
        self._converted: dict[int, tuple[object, Converted]] = {}
        self._names: dict[str, str] = {}
        self._taken: set[str] = set()
        self._unused_room = _ROOM_FOR_DEFINITIONS

    def convert(self, node: object) -> Converted:
        if id(node) not in self._converted:
            converted = Converted()
            converted.schema = self._schema(node, converted.references, 0)
            converted.size = len(compact(converted.schema))
            self._document.spend(converted.size)
            self._converted[id(node)] = node, converted
        return self._converted[id(node)][1]

    def definitions(self, used: list[Converted]) -> Json:
        """The `$defs` that these need, nearest first. Those that find no room accept any value."""
        room = self._unused_room // _SHARES
        found: Json = {}
        waiting = deque(reference for each in used for reference in each.references)
        while waiting:
            if (name := self._names[reference := waiting.popleft()]) in found:
                continue
            converted = self.convert(self._document.target(reference))
            if converted.size > room:
                found[name] = {}
                continue
            found[name] = converted.schema
            room -= converted.size
            self._unused_room -= converted.size
            self._document.spend(converted.size)
            waiting += converted.references
        return found

    def is_read_only(self, node: object) -> bool:
        """Such a property belongs to responses alone."""
        return any(each.get("readOnly") is True for each in (as_object(node), self._referred(node)))

    def _referred(self, node: object) -> Json:
        reference = as_object(node).get("$ref")
        return {} if reference is None else as_object(self._document.target(reference))

    def _schema(self, node: object, references: dict[str, None], depth: int) -> Any:
        if not isinstance(node, dict) or depth > _DEEPEST:
            return node if isinstance(node, bool) else {}
        self._document.spend(20 + len(node))
        schema = {
            keyword: map_subschemas(keyword, value, lambda each, _: self._schema(each, references, depth + 1))
            for keyword, value in self._writable(node).items()
            if keyword in _KEPT or (holds_subschemas(keyword) and keyword not in DEFINITIONS)
        }
        if "$ref" in node:
            schema = self._reference(node["$ref"], references) | schema
        schema = _modernised(node, schema)
        return _or_null(schema) if node.get("nullable", node.get("x-nullable")) is True else schema

    def _writable(self, node: Json) -> Json:
        properties = as_object(node.get("properties"))
        if not (hidden := {name for name, each in properties.items() if self.is_read_only(each)}):
            return node
        return node | {
            "properties": {name: each for name, each in properties.items() if name not in hidden},
            "required": [name for name in as_list(node.get("required")) if as_text(name) not in hidden],
        }

    def _reference(self, reference: str, references: dict[str, None]) -> Json:
        """A short schema with no parts, such as that of an id, reads better in place."""
        referred = self._document.target(reference)
        self._document.spend(len(as_object(referred)))
        is_leaf = not any(keyword == "$ref" or holds_subschemas(keyword) for keyword in as_object(referred))
        if is_leaf and (converted := self.convert(referred)).size <= _LONGEST_INLINED:
            self._document.spend(converted.size)
            return as_object(converted.schema)
        references[reference] = None
        if reference not in self._names:
            name = re.sub(r"[^A-Za-z0-9_.-]", "_", reference.rpartition("/")[2])
            while name in self._taken:
                name += f"_{len(self._names)}"
            self._names[reference] = name
            self._taken.add(name)
        return {"$ref": f"#/$defs/{self._names[reference]}"}


def is_file(schema: Json) -> bool:
    """Of a schema as the document has it. Each version of OpenAPI marks raw bytes in its own way."""
    is_raw_media = "contentMediaType" in schema and "type" not in schema
    is_octets = schema.get("contentMediaType") == "application/octet-stream"
    return (
        schema.get("type") == "file"
        or "binary" in (schema.get("format"), schema.get("contentEncoding"))
        or ((is_raw_media or is_octets) and "contentEncoding" not in schema)
    )


def _modernised(node: Json, schema: Json) -> Json:
    """Rewrites what OpenAPI 3.0 and Swagger say in their own ways."""
    if schema.get("type") == "file":
        schema["type"] = "string"
    if not as_list(schema.get("required")):
        schema.pop("required", None)
    if "examples" not in schema and isinstance(node.get("example"), str | int | float):
        schema["examples"] = [node["example"]]
    if not isinstance(schema.get("examples", []), list):
        del schema["examples"]
    # Documents quote numbers, and a client may refuse a whole listing over one bound that is not a number.
    for bound in _BOUNDS & schema.keys():
        if isinstance(text := schema[bound], str) and _NUMBER.fullmatch(text):
            schema[bound] = float(text) if "." in text else int(text)
        elif not isinstance(schema[bound], int | float):
            del schema[bound]
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
    return schema


def _or_null(schema: Json) -> Json:
    if schema.keys() & {"$ref", "allOf", "anyOf", "oneOf"}:
        about = {"description": schema.pop("description")} if "description" in schema else {}
        return about | {"anyOf": [schema, {"type": "null"}]}
    if isinstance(schema.get("type"), str):
        schema["type"] = [schema["type"], "null"]
    if as_list(schema.get("enum")) and None not in schema["enum"]:
        schema["enum"] = [*schema["enum"], None]
    return schema
