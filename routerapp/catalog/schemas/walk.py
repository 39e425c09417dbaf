"""Where a schema keeps its subschemas, and what its local references point to. Any shape is tolerated."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any
from urllib.parse import unquote

from routerapp.core.wire import Json, as_object

DEFINITIONS = ("$defs", "definitions")
IN_PLACE = frozenset({"allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas", "dependencies"})

_BY_NAME = frozenset({*DEFINITIONS, "properties", "patternProperties", "dependentSchemas", "dependencies"})
_BY_POSITION = IN_PLACE | {
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
}


def holds_subschemas(keyword: str) -> bool:
    return keyword in _BY_NAME or keyword in _BY_POSITION


def subschemas(keyword: str, value: object) -> list[Json]:
    if keyword in _BY_NAME:
        found = list(as_object(value).values())
    elif keyword in _BY_POSITION:
        found = value if isinstance(value, list) else [value]
    else:
        return []
    return [schema for schema in found if isinstance(schema, dict)]


def map_subschemas(keyword: str, value: Any, change: Callable[[Any, str], Any]) -> Any:
    """The keyword's value, with `change(subschema, its name if it has one)` in place of each subschema."""
    if keyword in _BY_NAME and isinstance(value, dict):
        return {name: change(schema, name) for name, schema in value.items()}
    if keyword in _BY_POSITION:
        return [change(schema, "") for schema in value] if isinstance(value, list) else change(value, "")
    return value


def pointer_steps(root: Json, reference: object) -> list[tuple[Any, Any]] | None:
    """Each (container, key) on the way to a `#/a/b` reference's target. None for any other reference."""
    if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
        return None
    steps = []
    node: Any = root
    for part in unquote(reference).split("/")[1:]:
        key: Any = part.replace("~1", "/").replace("~0", "~")
        try:
            key = int(key) if isinstance(node, list) else key
            steps.append((node, key))
            node = node[key]
        except (LookupError, TypeError, ValueError):
            return None
    return steps


def target(root: Json, reference: object) -> Any:
    """The schema that a local reference names, or None."""
    steps = pointer_steps(root, reference)
    if not steps:
        return None if steps is None else root
    container, key = steps[-1]
    return container[key]


def reachable(root: Json) -> Iterator[Json]:
    """Each schema object that validation can reach, once. A definition counts only when something refers to it."""
    seen: set[int] = set()
    waiting = [root]
    while waiting:
        node = waiting.pop()
        if not isinstance(node, dict) or id(node) in seen:
            continue
        seen.add(id(node))
        yield node
        for keyword, value in reversed(node.items()):
            if keyword == "$ref":
                waiting.append(target(root, value))
            elif keyword not in DEFINITIONS:
                waiting.extend(reversed(subschemas(keyword, value)))


def under(schemas: list[Json], keywords: Iterable[str]) -> list[Json]:
    return [each for schema in schemas for keyword in keywords for each in subschemas(keyword, schema.get(keyword))]


def parts_of(root: Json, schemas: list[Any], keywords: Iterable[str]) -> list[Json]:
    """These schemas, and those that they reach through references and the keywords, once each."""
    found: dict[int, Json] = {}
    waiting = schemas[::-1]
    while waiting:
        if isinstance(node := waiting.pop(), dict) and id(node) not in found:
            found[id(node)] = node
            waiting += [*reversed(under([node], keywords)), target(root, node.get("$ref"))]
    return list(found.values())
