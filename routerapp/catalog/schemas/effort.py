"""Bounds on the validator's work, found before it starts.

It cannot be interrupted, and even in a thread it stops the event loop that all tenants share.
Twenty references that each name the next one twice would hold it for minutes, and listing a million errors would
exhaust memory.
"""

import math
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from routerapp.catalog.schemas.pattern_cost import PatternCost
from routerapp.catalog.schemas.walk import DEFINITIONS, IN_PLACE, subschemas, target
from routerapp.core.wire import Json, as_list, as_object, as_text, compact, is_small

_MAX_SCHEMA_LENGTH = 1_000_000
_MAX_SUBSCHEMAS = 20_000
_MAX_REFERENCES = 1000
_MAX_NAMED = 200
_MAX_PATTERN_TEXT = 50_000
_MAX_COMPILED_PATTERNS = 150_000
_MAX_UNFOLDED = 2000

# A step is one subschema tried on one value, with its error. The other kinds of work are converted to steps.
_MAX_STEPS = 20_000
_COMPARISONS_PER_STEP = 50
_PATTERN_MOVES_PER_STEP = 1000
_COMPARED_CHARACTERS_PER_STEP = 200
_COPIED_CHARACTERS_PER_STEP = 2000  # each error carries a copy of the value that it is about

_MAX_VALUES = 1_000_000

_LONG_NUMBER = re.compile(r"\d{16}")
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_OF_MEMBERS = ("patternProperties", "additionalProperties", "unevaluatedProperties")
_OF_ITEMS = ("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains")
_OF_NAME_LISTS = ("dependentRequired", "dependencies")


class Effort:
    def __init__(self, schema: Json) -> None:
        self._root = schema
        self._targets: dict[str, list[Json]] = {}
        self._named: list[Json] = []
        self._patterns: dict[str, PatternCost] = {}
        self._steps_per_character = math.inf
        self.too_complex = (
            len(compact(schema)) > _MAX_SCHEMA_LENGTH or not self._survey() or not self.can_list_errors({})
        )

    def is_quick(self, arguments: Json) -> bool:
        """Whether a valid-or-not check is quick. For most schemas, the arguments' length decides."""
        if not is_small(arguments, _MAX_VALUES):
            return False
        return self._steps_per_character * len(compact(arguments)) <= _MAX_STEPS or self.can_list_errors(arguments)

    def can_list_errors(self, arguments: Json) -> bool:
        """Whether even listing every error is quick."""
        steps = 0.0
        sizes: dict[int, int] = {}
        waiting = [iter([(self._root, arguments)])]
        while waiting and steps <= _MAX_STEPS:
            if (pair := next(waiting[-1], None)) is None:
                waiting.pop()
                continue
            node, value = pair
            if id(value) not in sizes:
                sizes[id(value)] = 1 + len(compact(value)) // _COPIED_CHARACTERS_PER_STEP
            steps += self._steps(node, value, sizes[id(value)])
            waiting.append(self._applied(node, value))
        return steps <= _MAX_STEPS

    def _survey(self) -> bool:
        """Whether the schema compiles quickly."""
        nodes = list(islice(_objects(self._root), _MAX_SUBSCHEMAS + 1))
        patterns = [pattern for node in nodes for pattern in _patterns(node)]
        references = sum(isinstance(node.get(keyword), str) for node in nodes for keyword in _REFERENCES)
        self._named = [node for node in nodes if _identifier(node) or any(_anchors(node))]
        if len(nodes) > _MAX_SUBSCHEMAS or references > _MAX_REFERENCES or len(self._named) > _MAX_NAMED:
            return False
        # The older drafts demand that an enum's values differ.
        if sum(_steps_to_tell_apart(as_list(node.get("enum"))) for node in nodes) > _MAX_STEPS:
            return False
        if sum(map(len, patterns)) > _MAX_PATTERN_TEXT:
            return False
        self._patterns = {pattern: PatternCost.of(pattern) for pattern in set(patterns)}
        if sum(self._patterns[pattern].to_compile for pattern in patterns) > _MAX_COMPILED_PATTERNS:
            return False
        unfolded = list(islice(self._unfolded(), _MAX_UNFOLDED + 1))
        if len(unfolded) > _MAX_UNFOLDED:
            return not any(map(_has_unevaluated, nodes))
        self._steps_per_character = sum(map(self._weight, unfolded))
        return True

    def _unfolded(self) -> Iterator[Json]:
        """Each subschema as often as it can be reached, which for a recursive schema is infinite."""
        waiting = [iter([self._root])]
        while waiting:
            if (node := next(waiting[-1], None)) is None:
                waiting.pop()
                continue
            yield node
            inner = [each for key, value in node.items() if key not in DEFINITIONS for each in subschemas(key, value)]
            waiting.append(iter((self._referenced(node) + inner) * (3 if _has_unevaluated(node) else 1)))

    def _weight(self, node: Json) -> float:
        costs = [self._patterns[pattern] for pattern in _patterns(node)]
        if "multipleOf" in node or node.get("uniqueItems") or any(cost.backtracks for cost in costs):
            return math.inf
        comparisons = 1 + _choices(node) + len(_required_names(node))
        return comparisons / _COMPARISONS_PER_STEP + sum(cost.states for cost in costs) / _PATTERN_MOVES_PER_STEP

    def _steps(self, node: Json, value: Any, size: int) -> float:
        demanded = _required_names(node)
        missing = sum(as_text(name) not in as_object(value) for name in demanded)
        members = len(value) if isinstance(value, dict | list) else 0
        steps = (1 + missing + _choices(node) / _COMPARISONS_PER_STEP) * size + (members + len(demanded)) / 10
        if node.get("uniqueItems") and isinstance(value, list):
            steps += _steps_to_tell_apart(value)
        texts = [value] if isinstance(value, str) else as_object(value)
        for pattern in _patterns(node):
            moves = sum(map(self._patterns[pattern].to_match, islice(texts, _MAX_STEPS)))
            if (steps := steps + len(texts) + min(moves // _PATTERN_MOVES_PER_STEP, _MAX_STEPS)) > _MAX_STEPS:
                break
        return steps

    def _applied(self, node: Json, value: Any) -> Iterator[tuple[Json, Any]]:
        """Each subschema that may be tried next, with the value that it would be tried on."""
        in_place = [each for keyword in node.keys() & IN_PLACE for each in subschemas(keyword, node[keyword])]
        for _ in range(3 if _has_unevaluated(node) else 1):
            yield from ((each, value) for each in chain(self._referenced(node), in_place))
            if isinstance(value, dict):
                properties = as_object(node.get("properties"))
                yield from ((as_object(properties[name]), each) for name, each in value.items() if name in properties)
                yield from ((each, member) for each in _under(node, _OF_MEMBERS) for member in value.values())
                yield from ((each, name) for each in _under(node, ("propertyNames",)) for name in value)
            elif isinstance(value, list):
                yield from ((each, item) for each in _under(node, _OF_ITEMS) for item in value)

    def _referenced(self, node: Json) -> list[Json]:
        references = [node[keyword] for keyword in _REFERENCES if isinstance(node.get(keyword), str)]
        return [each for reference in references for each in self._resolved(reference)]

    def _resolved(self, reference: str) -> list[Json]:
        """Every schema that the reference could mean, since `$id` and anchors are not followed exactly."""
        if reference not in self._targets:
            address, _, fragment = reference.partition("#")
            ending = address.rpartition("/")[2]
            bases = [each for each in self._named if _identifier(each).rstrip("#").endswith(ending)]
            bases = bases if address else [self._root, *(each for each in bases if _identifier(each))]
            found = [target(base, f"#{fragment}") for base in bases]
            found += [each for each in self._named if fragment and fragment in _anchors(each)]
            self._targets[reference] = list({id(each): each for each in found if isinstance(each, dict)}.values())
        return self._targets[reference]


def _steps_to_tell_apart(items: list[Any]) -> float:
    """The validator hashes a number as a float. Items that hold larger integers collide, and are compared in pairs."""
    text = compact(items)
    is_safe = all(isinstance(item, str) for item in items) or not _LONG_NUMBER.search(text)
    return 0 if is_safe else len(items) * len(text) / _COMPARED_CHARACTERS_PER_STEP


def _patterns(node: Json) -> list[str]:
    return list(filter(None, [as_text(node.get("pattern")), *as_object(node.get("patternProperties"))]))


def _choices(node: Json) -> int:
    return len(as_list(node.get("enum")))


def _required_names(node: Json) -> list[Any]:
    lists = [node.get("required"), *(each for key in _OF_NAME_LISTS for each in as_object(node.get(key)).values())]
    return [name for names in lists for name in as_list(names)]


def _has_unevaluated(node: Json) -> bool:
    """To learn what is unevaluated, the validator goes over the subschemas again, so nesting multiplies the work."""
    return "unevaluatedProperties" in node or "unevaluatedItems" in node


def _identifier(node: Json) -> str:
    return as_text(node.get("$id", node.get("id")))


def _anchors(node: Json) -> tuple[str, ...]:
    return as_text(node.get("$anchor")), as_text(node.get("$dynamicAnchor")), _identifier(node).partition("#")[2]


def _under(node: Json, keywords: tuple[str, ...]) -> list[Json]:
    present = [keyword for keyword in keywords if keyword in node]
    return [each for key in present for each in ([{}] if node[key] is False else subschemas(key, node[key]))]


def _objects(schema: Json) -> Iterator[Json]:
    waiting: list[Any] = [schema]
    while waiting:
        if isinstance(node := waiting.pop(), dict):
            yield node
        waiting += [
            each for each in (node.values() if isinstance(node, dict) else node) if isinstance(each, dict | list)
        ]
