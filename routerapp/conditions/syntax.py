"""A condition's syntax tree. CEL gives it out only as a protocol buffer, and ships no classes for that.

The numbers are those of the fields in the CEL specification's checked.proto and syntax.proto.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

_Fields = defaultdict[int, list[Any]]


@dataclass(frozen=True)
class Node:
    kind: Literal["text", "constant", "name", "field", "has", "call", "collection", "loop"]
    # The text itself, or the name of the variable, field, function or loop variable.
    value: str = ""
    # A method's receiver, and a loop's range, come first.
    children: tuple["Node", ...] = ()

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()


def tree_of(serialized: bytes) -> Node:
    checked = _fields(_fields(serialized)[2][0])
    return _node(checked[4][0])


def _node(data: bytes) -> Node:
    expression = _fields(data)
    number = next(number for number in range(3, 10) if expression[number])
    fields = _fields(expression[number][0])
    match number:
        case 3:
            return Node("text", _text(fields, 6)) if fields[6] else Node("constant")
        case 4:
            return Node("name", _text(fields, 1))
        case 5:
            return Node("has" if fields[3] else "field", _text(fields, 2), _nodes(fields, 1))
        case 6:
            return Node("call", _text(fields, 2), _nodes(fields, 1, 3))
        case 7:
            return Node("collection", children=_nodes(fields, 1))
        case 8:
            entries = [_nodes(_fields(entry), 3, 4) for entry in fields[2]]
            return Node("collection", children=tuple(node for entry in entries for node in entry))
        case _:
            return Node("loop", _text(fields, 1), _nodes(fields, 2, 6))


def _nodes(fields: _Fields, *numbers: int) -> tuple[Node, ...]:
    return tuple(_node(data) for number in numbers for data in fields[number])


def _text(fields: _Fields, number: int) -> str:
    return b"".join(fields[number]).decode()


def _fields(message: bytes) -> _Fields:
    from google.protobuf import empty_pb2, unknown_fields

    fields: _Fields = defaultdict(list)
    for field in unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(message)):
        fields[field.field_number].append(field.data)
    return fields
