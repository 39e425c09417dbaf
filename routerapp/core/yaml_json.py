"""YAML read as the JSON that it stands for.

PyYAML's own loaders follow YAML 1.1, in which `on` is true, `2026-01-31` a date and `1:30` the number 90. They also
recurse without a limit. So only its parser is used, and a key is always text.
"""

import math
import re
from dataclasses import dataclass
from typing import Any

import yaml

from routerapp.core.limits import MAX_NESTING, MIB

_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,99})")
_NUMBER = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_MOST_REPEATED = 16 * MIB
_MERGE_KEY = "<<"
_TOO_DEEP = f"it is nested deeper than the limit of {MAX_NESTING} levels"
# Causes that cannot be seen, or that the parser's own words do not name.
_HINTS = {
    r"^```": "Remove the ``` lines around it",
    r"^ *\t": "Indent with spaces, not tabs",
    ":\xa0": "It has no-break spaces: type spaces in their place",
}


@dataclass(slots=True)
class _Node:
    value: Any
    anchor: str | None = None
    # As if its aliases were written out.
    size: int = 1
    depth: int = 0
    # Of a scalar, which is what it means as a key.
    text: str | None = None
    # Of a mapping: the key whose value comes next.
    key: str | None = None
    # Of a mapping that may not repeat a key: those that it has given, other than by merging.
    keys: set[str] | None = None


def decode(text: str, as_typed: bool = False) -> Any:
    """Raises `ValueError`, with the line and none of its text. What aliases repeat is shared, and not copied.

    With `as_typed`, nothing that was typed is lost: 3.10 stays text, and a repeated key is an error.
    """
    try:
        return _Reader(as_typed).read(text)
    except yaml.MarkedYAMLError as error:
        hint = next((f". {hint}" for pattern, hint in _HINTS.items() if re.search(pattern, text, re.MULTILINE)), "")
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ValueError(f"{error.problem} in line {line}{hint}") from None
    except yaml.YAMLError:
        raise ValueError("it holds a character that YAML does not allow") from None


class _Reader:
    def __init__(self, as_typed: bool) -> None:
        self._as_typed = as_typed
        self._open = [_Node([])]
        self._anchors: dict[str | None, _Node] = {}
        self._repeated = 0

    def read(self, text: str) -> Any:
        for event in yaml.parse(text, yaml.CSafeLoader):
            if isinstance(event, yaml.ScalarEvent):
                value = _scalar(event, self._as_typed)
                self._add(_Node(value, event.anchor, len(event.value) + 1, text=event.value), event)
            elif isinstance(event, yaml.AliasEvent):
                self._add(self._aliased(event), event)
            elif isinstance(event, yaml.CollectionStartEvent):
                if len(self._open) > MAX_NESTING:
                    raise _mistake(_TOO_DEEP, event)
                empty: object = {} if isinstance(event, yaml.MappingStartEvent) else []
                self._open.append(_Node(empty, event.anchor, depth=1, keys=set() if self._as_typed else None))
            elif isinstance(event, yaml.CollectionEndEvent):
                self._add(self._open.pop(), event)
        documents = [document for document in self._open[0].value if document is not None]
        if len(documents) > 1:
            raise ValueError("it holds several YAML documents")
        return documents[0] if documents else None

    def _aliased(self, event: yaml.AliasEvent) -> _Node:
        if (node := self._anchors.get(event.anchor)) is None:
            raise _mistake("an alias names no earlier value", event)
        self._repeated += node.size
        if self._repeated > _MOST_REPEATED:
            raise _mistake(f"aliases repeat more than the limit of {_MOST_REPEATED // MIB} MiB", event)
        if len(self._open) - 1 + node.depth > MAX_NESTING:
            raise _mistake(_TOO_DEEP, event)
        return node

    def _add(self, node: _Node, event: yaml.Event) -> None:
        if node.anchor:
            self._anchors[node.anchor] = node
        parent = self._open[-1]
        parent.size += node.size
        parent.depth = max(parent.depth, node.depth + 1)
        if isinstance(parent.value, list):
            parent.value.append(node.value)
        elif parent.key is None:
            if node.text is None:
                raise _mistake("a key is not text", event)
            if parent.keys is not None:
                if node.text in parent.keys:
                    raise _mistake("a key is given again", event)
                parent.keys.add(node.text)
            parent.key = node.text
        else:
            _set(parent.value, parent.key, node.value)
            parent.key = None


def _set(mapping: dict[str, Any], key: str, value: Any) -> None:
    merged = value if isinstance(value, list) else [value]
    if key != _MERGE_KEY or not all(isinstance(each, dict) for each in merged):
        mapping[key] = value
        return
    for each in merged:
        for name, member in each.items():
            mapping.setdefault(name, member)


def _scalar(event: yaml.ScalarEvent, as_typed: bool) -> Any:
    text = event.value
    if event.tag in ("!", "tag:yaml.org,2002:str") or (event.style and not event.tag):
        return text
    if text in _WORDS:
        return _WORDS[text]
    if as_typed and not text.isdigit():
        return text
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _NUMBER.fullmatch(text) and math.isfinite(float(text)) else text


def _mistake(problem: str, event: yaml.Event) -> ValueError:
    return ValueError(f"{problem} in line {event.start_mark.line + 1 if event.start_mark else 1}")
