"""Estimates the work of a condition before it runs, since CEL bounds only iterations and cannot be stopped.

A step is about the time that it takes to read one character.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from routerapp.conditions.syntax import Node

MAX_STEPS = 10**9
# What may run on the event loop, which all tenants share.
QUICK_STEPS = 10**7
_MOST_ITERATIONS = 10_000
_STEPS_PER_VALUE = 16
# These take a text apart, and most are written in Python.
_PARSERS = ("split", "under", "domains", "host")
_STEPS_PER_PARSE, _PARSED_SLOWER = 1000, 16
_SEARCHES = ("contains", "indexOf", "lastIndexOf", "split", "replace")
_COMPARED_PER_STEP = 256
# CEL compiles a regular expression each time that it is used.
_STEPS_PER_INSTRUCTION = 200
_MOST_INSTRUCTIONS = 100_000


class Size(NamedTuple):
    values: float
    characters: float


_SCALAR, _FACT = Size(1, 0), Size(16, 256)
# About the most that `wire.is_small` accepts.
SMALL = Size(5000, 64 * 1024)


def size_of(value: object) -> Size:
    if isinstance(value, dict):
        return _together([*map(size_of, value), *map(size_of, value.values())])
    if isinstance(value, list):
        return _together(list(map(size_of, value)))
    return Size(1, len(value)) if isinstance(value, str) else _SCALAR


def steps_for(tree: Node, arguments: Mapping[str, Size]) -> float:
    sizes = {f"args.{name}": size for name, size in arguments.items()}
    return _estimate(tree, sizes | {"args": _together(list(arguments.values()))})[0]


def _estimate(node: Node, sizes: Mapping[str, Size]) -> tuple[float, Size]:
    """Its steps, and the size of its value."""
    match node:
        case Node("text", text):
            return _read(Size(1, len(text)))
        case Node("constant" | "has"):
            return _read(_SCALAR)
        case Node("name", name):
            return _read(_SCALAR if name == "@result" else sizes.get(name.removeprefix("."), _FACT))
        case Node("field", name, (Node("name", "args"),)) | Node(
            "call", "_[_]", (Node("name", "args"), Node("text", name))
        ):
            return _read(sizes.get(f"args.{name}", _SCALAR))
        case Node("loop", name, (over, body)):
            steps, whole = _estimate(over, sizes)
            rounds = min(whole.values, _MOST_ITERATIONS)
            each, made = _estimate(body, {**sizes, name: Size(whole.values / rounds, whole.characters / rounds)})
            return steps + rounds * each, Size(rounds * made.values, rounds * made.characters)
    parts = [_estimate(child, sizes) for child in node.children]
    steps, given = sum(steps for steps, _ in parts), [size for _, size in parts]
    size = _together(given)
    if node.kind != "call":
        return steps, size
    made = Size(size.values + size.characters, size.characters) if node.value == "split" else size
    return steps + _own_steps(node, given), made


def _own_steps(call: Node, given: list[Size]) -> float:
    steps = 0.0
    if call.value in _PARSERS:
        steps += _STEPS_PER_PARSE + _PARSED_SLOWER * _read(given[0])[0]
    if call.value in _SEARCHES:
        steps += given[0].characters * given[1].characters / _COMPARED_PER_STEP
    if call.value == "matches":
        pattern = call.children[1]
        instructions = _instructions(pattern.value) if pattern.kind == "text" else _MOST_INSTRUCTIONS
        steps += _STEPS_PER_INSTRUCTION * instructions
    return steps


def _read(size: Size) -> tuple[float, Size]:
    return size.values * _STEPS_PER_VALUE + size.characters, size


def _together(sizes: list[Size]) -> Size:
    return Size(1 + sum(size.values for size in sizes), sum(size.characters for size in sizes))


@lru_cache(maxsize=1024)
def _instructions(pattern: str) -> int:
    import re2

    return int(re2.compile(pattern).programsize)
