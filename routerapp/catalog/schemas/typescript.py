"""A schema as a TypeScript-like declaration.

What TypeScript cannot say follows the type in brackets, under its JSON Schema name, so no constraint is lost:
`limit?: integer(minimum=1) = 20 // Page size`.
"""

import re
from typing import Any

from routerapp.catalog.schemas.walk import DEFINITIONS, reachable, target
from routerapp.core.text import one_line
from routerapp.core.wire import Json, as_list, as_text, compact

_IDENTIFIER = re.compile(r"[\w$-]+")
_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "null": (type(None),),
    "array": (list,),
    "object": (dict,),
}
# Strings and comments are matched whole, so that the brackets and operators in them are passed over.
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|/\*.*?\*/| // .*| = |[][(){}|&]')
_OPERATORS = {"anyOf": " | ", "allOf": " & "}


def declaration(name: str, schema: Json, returns: str = "") -> str:
    writer = _Writer(schema)
    arguments = writer.inline(schema)
    call = f"{name}({'' if arguments == 'object' else arguments}){returns}"
    aliases = (f"type {alias} = {writer.inline(target(schema, ref))}" for ref, alias in writer.aliases.items())
    return "\n".join([call, *aliases])


class _Writer:
    """Each method takes from `rest` the keywords that it has written, and what is left goes in brackets."""

    def __init__(self, root: Json) -> None:
        self.aliases: dict[str, str] = {}
        references = [as_text(node.get("$ref")) for node in reachable(root)]
        taken = set(_TYPES)
        for reference in dict.fromkeys(references):
            if target(root, reference) is not None:
                alias = re.sub(r"\W", "_", reference.rpartition("/")[2].replace("#", "Arguments"))
                while alias in taken or not alias[:1].isalpha():
                    alias = f"T{len(taken)}{alias}"
                taken.add(alias)
                self.aliases[reference] = alias
        self._definitions_are_aliased = all(reference in self.aliases for reference in filter(None, references))

    def inline(self, schema: Any) -> str:
        written, comment = self._commented(schema)
        return f"{written} /* {comment.replace('*/', '* /')} */" if comment else written

    def _commented(self, schema: Any) -> tuple[str, str]:
        if not isinstance(schema, dict):
            return "never" if schema is False else "any", ""
        rest = dict(schema)
        comment = one_line(as_text(rest.pop("description", "")))
        default = f" = {compact(rest.pop('default'))}" if "default" in rest else ""
        for keyword in DEFINITIONS if self._definitions_are_aliased else ():
            rest.pop(keyword, None)
        parts = [*self._values(rest), *self._types(rest), *self._combinations(rest)] or ["any"]
        written = parts[0] if len(parts) == 1 else " & ".join(map(_grouped, parts))
        if rest:
            written = f"{_grouped(written)}({', '.join(_constraint(*item) for item in rest.items())})"
        return written + default, comment

    def _values(self, rest: Json) -> list[str]:
        values = [rest.pop("const")] if "const" in rest else as_list(rest.get("enum")) and rest.pop("enum")
        if not values:
            return []
        if all(type(value) in _TYPES.get(as_text(rest.get("type")), ()) for value in values):
            del rest["type"]
        return ["|".join(map(compact, values))]

    def _types(self, rest: Json) -> list[str]:
        declared = rest.get("type", "object" if "properties" in rest else None)
        names = [as_text(name) for name in as_list(declared) or [declared]]
        if not all(name in _TYPES for name in names):
            return []
        rest.pop("type", None)
        writers = {"object": self._object, "array": self._array}
        return ["|".join(writers[name](rest) if name in writers else name for name in names)]

    def _combinations(self, rest: Json) -> list[str]:
        parts = [self.aliases[rest.pop("$ref")]] if as_text(rest.get("$ref")) in self.aliases else []
        for keyword, operator in _OPERATORS.items():
            if as_list(rest.get(keyword)):
                members = map(self.inline, rest.pop(keyword))
                parts.append(operator.join(members if keyword == "anyOf" else map(_grouped, members)))
        if as_list(rest.get("oneOf")):
            parts.append(f"oneOf({', '.join(map(self.inline, rest.pop('oneOf')))})")
        return parts

    def _array(self, rest: Json) -> str:
        if isinstance(rest.get("items"), list) or "prefixItems" in rest:
            return "array"
        return f"{_grouped(self.inline(rest.pop('items', True)))}[]"

    def _object(self, rest: Json) -> str:
        properties = rest.pop("properties") if isinstance(rest.get("properties"), dict) else {}
        required = as_list(rest.get("required"))
        named = set(map(as_text, required))
        if all(isinstance(name, str) and name in properties for name in required):
            rest.pop("required", None)
        members = [(f"{_key(name)}{'' if name in named else '?'}", schema) for name, schema in properties.items()]
        if isinstance(rest.get("additionalProperties"), dict) and "patternProperties" not in rest:
            members.append(("[key: string]", rest.pop("additionalProperties")))
        lines = [(key, *self._commented(schema)) for key, schema in members]
        if not any(comment for _, _, comment in lines):
            return f"{{{', '.join(f'{key}: {written}' for key, written, _ in lines)}}}" if lines else "object"
        body = "".join(f"{key}: {written}{comment and ' // '}{comment}\n" for key, written, comment in lines)
        return f"{{\n{body}}}"


def _key(name: str) -> str:
    return name if _IDENTIFIER.fullmatch(name) else compact(name)


def _constraint(keyword: str, value: object) -> str:
    return (
        "no other keys" if keyword == "additionalProperties" and value is False else f"{_key(keyword)}={compact(value)}"
    )


def _grouped(written: str) -> str:
    """In brackets, unless it is one term."""
    depth = 0
    for token in _TOKEN.findall(written):
        depth += (token in "([{") - (token in ")]}")
        if not depth and token.startswith(("|", "&", " = ", "/*")):
            return f"({written})"
    return written
