"""Upstream definitions without the fields that would make a strict client refuse a whole list.

Fields that the protocol does not name pass through.
"""

import re
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

import jsonschema_rs

from routerapp.catalog.schemas.validation import Checker
from routerapp.catalog.schemas.walk import reachable
from routerapp.catalog.tools import Tool
from routerapp.core.text import well_formed_json
from routerapp.core.wire import Json, as_list, as_object, as_text

Rules = Mapping[str, Callable[[Any], object]]

_ECMA_PATTERN = jsonschema_rs.validator_for({"type": "string", "format": "regex"}, validate_formats=True)
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)", re.ASCII)


def listed_tool(tool: Tool, name: str) -> Json:
    listed = _kept({**tool.definition, "name": name, "inputSchema": _object_schema(tool.input_schema)}, _TOOL)
    listed.pop("execution", None)  # tasks are not relayed
    if "annotations" in listed or tool.read_only:
        hint = {"readOnlyHint": True} if tool.read_only else {}
        listed["annotations"] = _kept(listed.get("annotations", {}), _TOOL_ANNOTATIONS) | hint
    return as_object(well_formed_json(listed))


def listed_prompt(definition: Json, name: str) -> Json:
    listed = _kept({**definition, "name": name}, _COMMON | {"arguments": _is(list)})
    if "arguments" in listed:
        named = [argument for argument in listed["arguments"] if as_text(as_object(argument).get("name"))]
        listed["arguments"] = [_kept(argument, _COMMON | {"required": _is(bool)}) for argument in named]
    return as_object(well_formed_json(listed))


def listed_resource(definition: Json, field: str, uri: str) -> Json:
    """A resource or a template, whose `field` is `uri` or `uriTemplate`."""
    name = as_text(definition.get("name")) or definition[field]
    listed = _kept({**definition, field: uri, "name": name}, _RESOURCE)
    if "annotations" in listed:
        listed["annotations"] = _kept(listed["annotations"], _RESOURCE_ANNOTATIONS)
    return as_object(well_formed_json(listed))


def _kept(fields: Json, rules: Rules) -> Json:
    return {name: value for name, value in fields.items() if name not in rules or rules[name](value)}


def _object_schema(schema: Json) -> Json:
    listed: Json = _kept(schema, _SCHEMA) | {"type": "object"}
    if "properties" in listed:
        # The TypeScript SDK wants an object for each property, where JSON Schema also allows true and false.
        listed["properties"] = {
            name: {"not": {}} if value is False else as_object(value) for name, value in listed["properties"].items()
        }
    return listed


def _is_usable_output_schema(schema: object) -> bool:
    """The TypeScript SDK compiles each one as it lists, as draft-07, and fails the list if it cannot."""
    if not isinstance(schema, dict) or _object_schema(schema) != schema or Checker(schema).problem:
        return False
    return "draft-04" not in schema.get("$schema", "") and all(
        "id" not in node
        and ("nullable" not in node or "type" in node)
        and all(map(_ECMA_PATTERN.is_valid, [node.get("pattern", ""), *as_object(node.get("patternProperties"))]))
        for node in reachable(well_formed_json(schema))
    )


def _is(*kinds: type) -> Callable[[Any], bool]:
    return lambda value: type(value) in kinds


def _list_of(is_item: Callable[[Any], object]) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, list) and all(map(is_item, as_list(value)))


def _is_icon(icon: object) -> bool:
    return isinstance(icon, dict) and "src" in icon and _kept(icon, _ICON) == icon


def _is_timestamp(value: object) -> bool:
    try:
        return bool(_TIMESTAMP.fullmatch(as_text(value)) and datetime.fromisoformat(as_text(value)))
    except ValueError:
        return False


_ICON: Rules = {
    "src": _is(str),
    "mimeType": _is(str),
    "sizes": _list_of(_is(str)),
    "theme": lambda value: value in ("light", "dark"),
}
_COMMON: dict[str, Callable[[Any], object]] = {
    "title": _is(str),
    "description": _is(str),
    "icons": _list_of(_is_icon),
    "_meta": _is(dict),
}
_SCHEMA: Rules = {"$schema": _is(str), "properties": _is(dict), "required": _list_of(_is(str))}
_TOOL: Rules = _COMMON | {"annotations": _is(dict), "outputSchema": _is_usable_output_schema}
_TOOL_ANNOTATIONS: Rules = {
    "title": _is(str),
    **dict.fromkeys(("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"), _is(bool)),
}
_RESOURCE: Rules = _COMMON | {"mimeType": _is(str), "size": _is(int), "annotations": _is(dict)}
_RESOURCE_ANNOTATIONS: Rules = {
    "audience": _list_of(lambda role: role in ("user", "assistant")),
    "priority": lambda value: type(value) in (int, float) and 0 <= value <= 1,
    "lastModified": _is_timestamp,
}
