"""Redacts text, and JSON that is data: its names, strings and numbers."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from itertools import accumulate, chain
from typing import Any

from routerapp.core.masking.redaction.finder import Finder, Found
from routerapp.core.masking.redaction.json_text import is_json, pieces_with_markers
from routerapp.core.masking.redaction.markers import MARKERS
from routerapp.core.masking.redaction.pieces import joined
from routerapp.core.masking.redaction.scalars import SCALARS, distinct_scalars_in
from routerapp.core.wire import Json

# No detector finds a value in a smaller number.
_SMALLEST_NUMBER = 10**12
_LONG_TEXT = 512
_SHORT_LIST = 4096
# Around each string of a batch. The sign lets a name such as "password" be a clue.
_BEFORE, _AFTER = "\n", "=\n"
_VALUE_FIELDS = ("value", "Value")


class Redaction:
    """The work on one message. What holds nothing to redact is returned as the same object."""

    def __init__(self, finder: Finder) -> None:
        self.count = 0
        self._finder = finder
        self._suspects: set[Any] = set()

    def text(self, text: str, label: str = "", markers: Mapping[str, str] = MARKERS) -> str:
        """The name that it stands under may show that it is a password, or only an ID."""
        is_json_text = is_json(text)
        findings = self._finder.find(text, is_json_text, "" if is_json_text else label)
        if (first := next(findings, None)) is None:
            return text
        return joined(pieces_with_markers(text, map(self._counted, chain([first], findings)), markers))

    def data(self, value: Any) -> Any:
        self._suspects = set()
        for batch in distinct_scalars_in(value):
            self._suspects.update(self._suspects_among(batch))
        return self._value(value, "") if self._suspects else value

    def _counted(self, found: Found) -> Found:
        self.count += 1
        return found

    def _suspects_among(self, scalars: set[Any]) -> Iterator[Any]:
        """One search of a whole batch clears most values, at a fraction of the cost of a search of each."""
        if self._finder.patterns:
            yield from scalars
            return
        values: list[Any] = []
        for value in scalars:
            if isinstance(value, str):
                if len(value) > _LONG_TEXT or "\\" in value:
                    yield value
                else:
                    values.append(value)
            elif value is not None and not -_SMALLEST_NUMBER < value < _SMALLEST_NUMBER:
                values.append(value)
        texts = list(map(str, values))
        if clues := list(self._finder.clues_in(_BEFORE + (_AFTER + _BEFORE).join(texts) + _AFTER)):
            around = len(_BEFORE + _AFTER)
            ends = list(accumulate([len(text) + around for text in texts]))
            yield from (values[bisect_right(ends, at)] for at in clues)

    def _value(self, value: Any, label: str) -> Any:
        if isinstance(value, dict):
            return self._object(value)
        if isinstance(value, list):
            return self._list(value, label)
        if value not in self._suspects and label not in self._suspects:
            return value
        if isinstance(value, str):
            return self.text(value, label)
        if type(value) in (int, float) and (found := next(self._finder.find(str(value), False, label), None)):
            return MARKERS[self._counted(found).kind]
        return value

    def _list(self, items: list[Any], label: str) -> list[Any]:
        if len(items) < _SHORT_LIST and label not in self._suspects and self._are_plain(items):
            return items
        before = self.count
        copy = [self._value(item, label) for item in items]
        return copy if self.count > before else items

    def _are_plain(self, items: list[Any]) -> bool:
        return SCALARS.issuperset(map(type, items)) and self._suspects.isdisjoint(items)

    def _object(self, fields: Json) -> Json:
        suspects = self._suspects
        changed: Json = {}
        has_suspect_name = False
        for name, item in fields.items():
            if name in suspects:
                has_suspect_name = True
            elif type(item) in SCALARS and item not in suspects and name not in _VALUE_FIELDS:
                continue
            if (new := self._value(item, _label_of(name, fields) if name in _VALUE_FIELDS else name)) is not item:
                changed[name] = new
        if changed:
            fields = {name: changed.get(name, item) for name, item in fields.items()}
        return self._with_names_redacted(fields) if has_suspect_name else fields

    def _with_names_redacted(self, fields: Json) -> Json:
        before, repeats = self.count, 1
        copy: Json = {}
        for name, item in fields.items():
            if name in self._suspects and (new := self.text(name)) is not name:
                # Two names may become the same marker, and neither value may be lost.
                name = new
                while name in copy or name in fields:
                    repeats += 1
                    name = f"{new} {repeats}"
            copy[name] = item
        return copy if self.count > before else fields


def _label_of(name: str, fields: Json) -> str:
    """As in {"name": "DB_PASSWORD", "value": "..."}."""
    labels = (fields.get(key) for key in ("name", "Name", "key", "Key"))
    return next((label for label in labels if isinstance(label, str)), name)
