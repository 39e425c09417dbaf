"""Refuses a condition that has the right types, but can never work or would exhaust the gateway's memory."""

import math
from collections.abc import Callable, Iterator

from routerapp.conditions import engine
from routerapp.conditions.domains import domains
from routerapp.conditions.errors import ConditionError, UnreadableError
from routerapp.conditions.host import canonical_host, host
from routerapp.conditions.reads_only import check_dialect
from routerapp.conditions.syntax import Node
from routerapp.conditions.under import segments_of

MAX_GROWTH = 16

# By function and position, what must be able to read a literal.
_READERS: dict[tuple[str, int], Callable[[str], object]] = {
    ("under", 0): segments_of,
    ("under", 1): segments_of,
    ("host", 0): host,
    ("domains", 0): domains,
    ("reads_only", 1): check_dialect,
}
_READ_BY_CEL = {("matches", 1), ("timestamp", 0), ("duration", 0)}


def check(tree: Node) -> None:
    calls = [node for node in tree.walk() if node.kind == "call"]
    for call in calls:
        for position, argument in enumerate(call.children):
            if argument.kind == "text":
                _check_literal(call.value, position, argument.value)
    for literal in _compared_with_hosts(tree, loop_variable=None):
        _check_host(literal)
    if math.prod(map(_growth, calls)) > MAX_GROWTH:
        raise ConditionError(
            f"With replace, join and map, the condition could make a value over {MAX_GROWTH} times as long. "
            "Use fewer of them, with short text in quotes."
        )


def _check_literal(function: str, position: int, literal: str) -> None:
    problem = engine.failure_of(function, literal) if (function, position) in _READ_BY_CEL else None
    if reader := _READERS.get((function, position)):
        try:
            reader(literal)
        except UnreadableError as error:
            problem = str(error)
    if problem:
        raise ConditionError(f"{function} cannot take {literal!r}: {problem}.")


def _compared_with_hosts(node: Node, loop_variable: str | None) -> Iterator[str]:
    """The literals that are tested for being equal to a host or a mail domain."""
    match node:
        case Node("loop", name, (Node("call", "domains"), _)):
            loop_variable = name
        case Node("loop", name) if name == loop_variable:
            loop_variable = None
        case Node("call", "@in", (Node("text", literal), Node("call", "domains"))):
            yield literal
        case Node("call", "_==_" | "_!=_" | "@in", sides):
            if any((side.kind, side.value) in (("call", "host"), ("name", loop_variable)) for side in sides):
                items = [item for side in sides for item in (side.children if side.kind == "collection" else [side])]
                yield from (item.value for item in items if item.kind == "text")
    for child in node.children:
        yield from _compared_with_hosts(child, loop_variable)


def _check_host(literal: str) -> None:
    try:
        canonical = canonical_host(literal)
    except UnreadableError:
        raise ConditionError(
            f"No host or domain is ever equal to {literal!r}. Give the name alone, with no scheme, port, @ or *."
        ) from None
    if canonical != literal:
        raise ConditionError(f"No host or domain is ever equal to {literal!r}. Write it as {canonical!r}.")


def _growth(call: Node) -> float:
    """How many times as long as its input the result may be. CEL bounds iterations, and not sizes."""
    match call.value, call.children:
        case "replace", (_, old, Node("text", new), *_):
            return max(1, len(new) / len(old.value)) if old.kind == "text" and old.value else len(new) + 1
        case "join", (_, Node("text", separator)):
            return len(separator) + 1
        case "replace" | "join", (_, _, *_):
            return math.inf
        case "_+_", (Node("name", "@result"), mapped):
            return max(1, sum(node.kind == "name" for node in mapped.walk()))
    return 1
