"""A schema's types in one short line, without its descriptions and constraints. What does not fit is left out."""

from typing import Any

from routerapp.catalog.schemas.walk import target
from routerapp.core.text import clip, label
from routerapp.core.wire import Json, as_list, as_object, as_text, compact

_MOST_MEMBERS = 24
_MOST_NESTED_MEMBERS = 8
_MOST_ALTERNATIVES = 4
_LONGEST_ENUM = 100
_LONGEST_NAME = 60
_MOST_HOPS = 4
# The schemas written for one outline. A few kilobytes of references can stand for millions.
_MOST_STEPS = 150


def arguments_outline(schema: Json) -> str:
    """As in `path: string, mode?: "a"|"b"`."""
    return _Outline(schema, marks_optional=True).members(schema, depth=2, most=_MOST_MEMBERS)


def result_outline(schema: Json) -> str:
    return _Outline(schema, marks_optional=False).type_of(schema, depth=3)


class _Outline:
    def __init__(self, root: Json, marks_optional: bool) -> None:
        self._root, self._marks_optional = root, marks_optional
        self._steps = 0

    def members(self, schema: Json, depth: int, most: int) -> str:
        """In the schema's order. If there are too many, the required ones are kept first."""
        schema = self._followed(schema)
        properties, required = as_object(schema.get("properties")), set(map(as_text, as_list(schema.get("required"))))
        kept = set(sorted(properties, key=lambda name: name not in required)[:most])
        written = [
            f"{label(clip(name, _LONGEST_NAME))}{'?' if self._marks_optional and name not in required else ''}: "
            + self.type_of(each, depth - 1)
            for name, each in properties.items()
            if name in kept
        ]
        return ", ".join(written + ["…"] * (len(properties) > most))

    def type_of(self, schema: Any, depth: int) -> str:
        self._steps += 1
        schema = self._followed(schema) if self._steps <= _MOST_STEPS else {}
        values = [schema["const"]] if "const" in schema else as_list(schema.get("enum"))
        if values and len(listed := "|".join(map(compact, values[:_LONGEST_ENUM]))) <= _LONGEST_ENUM:
            return listed
        if alternatives := as_list(schema.get("anyOf") or schema.get("oneOf")):
            types = [self.type_of(each, depth) for each in alternatives[:_MOST_ALTERNATIVES]]
            types += ["…"] * (len(alternatives) > _MOST_ALTERNATIVES)
        else:
            declared = schema.get("type", "object" if "properties" in schema else "any")
            types = [self._named(as_text(name), schema, depth) for name in as_list(declared)[:8] or [declared]]
        # An optional argument is often nullable too, which tells a caller nothing more.
        shown = [each for each in dict.fromkeys(types) if each != "null" or not self._marks_optional] or ["null"]
        return "|".join(shown) + ("(enum)" if values else "")

    def _named(self, name: str, schema: Json, depth: int) -> str:
        if name == "array" and isinstance(schema.get("items"), dict):
            item = self.type_of(schema["items"], depth)
            is_one_term = "|" not in item or (item.count("{") == 1 and item[0] + item[-1] == "{}")
            return f"{item}[]" if is_one_term else f"({item})[]"
        if name == "object" and depth > 0 and as_object(schema.get("properties")):
            return f"{{{self.members(schema, depth, _MOST_NESTED_MEMBERS)}}}"
        return name if name in ("string", "integer", "number", "boolean", "null", "array", "object") else "any"

    def _followed(self, schema: Any) -> Json:
        for _ in range(_MOST_HOPS):
            schema = as_object(schema)
            if "$ref" in schema:
                schema = target(self._root, schema["$ref"])
            elif len(parts := as_list(schema.get("allOf"))) == 1 and "properties" not in schema:
                schema = parts[0]
            else:
                return as_object(schema)
        return {}
