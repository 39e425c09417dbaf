"""Puts markers into a text so that JSON in it stays JSON."""

import re
from collections.abc import Iterable, Iterator, Mapping

from routerapp.core.masking.redaction.finder import Found
from routerapp.core.masking.redaction.pieces import PIECE, pieces_of

_JSON_START = re.compile(r"""\s*+(?:\{\s*+"|\[[\s\[]*+(?:"|\{\s*+["}]|(?:-?[\d.eE+]*+|true|false|null)\s*+[,\]]))""")
_REST_OF_STRING = re.compile(r'(?:[^"\\]++|\\.?)*+', re.DOTALL)
_QUOTE_OR_SCALAR = re.compile(r'"|[^\s",:\[\]{}]++')
_SCALAR_CHARACTERS = "0123456789+-.eEtruefalsn"
_LONGEST_SCALAR = 64
# JSON also stands in prose and inside strings, where only the name before a number gives it away.
_AFTER_A_NAME = re.compile(r'[^\\](\\*") ?: ?\Z')
_END_OF_MEMBER = re.compile(r"(?:\s|\\+[nrt]){0,64}[,}]")

_Replacement = tuple[int, int, str]


def is_json(text: str) -> bool:
    """By its start, so that JSON Lines and JSON that was cut short count too."""
    return _JSON_START.match(text, 0, 1024) is not None


def pieces_with_markers(text: str, findings: Iterable[Found], markers: Mapping[str, str]) -> Iterator[str]:
    strings = _Strings(text) if is_json(text) else None
    done = 0
    for start, end, kind in findings:
        marker = markers[kind]
        for begin, stop, new in strings.replacements(start, end, marker) if strings else [(start, end, marker)]:
            if begin >= done:
                quote = _quote_for_number(text, begin, stop, in_string=bool(strings)) if new == marker else ""
                yield from pieces_of(text, done, begin)
                yield quote + new + quote
            done = max(done, stop)
    yield from pieces_of(text, done, len(text))


def _quote_for_number(text: str, start: int, end: int, in_string: bool) -> str:
    if text[start:end].isdigit() and _END_OF_MEMBER.match(text, end):
        name = _AFTER_A_NAME.search(text, max(0, start - 16), start)
        if name and not (in_string and name[1] == '"'):
            return name[1]
    return ""


class _Strings:
    """Follows JSON text from its start, to know which places are inside a string."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._at = 0
        self._is_inside = False

    def replacements(self, start: int, end: int, marker: str) -> Iterator[_Replacement]:
        """One for each string or other value that the stretch touches. What lies between them stays."""
        self._skip_to(start)
        while self._at < end:
            if self._is_inside:
                rest = _REST_OF_STRING.match(self._text, self._at, end)
                stop = rest.end() if rest else end
                if stop > self._at:
                    yield self._at, stop, marker
                self._at, self._is_inside = min(stop + 1, end), stop == end
            elif (token := _QUOTE_OR_SCALAR.search(self._text, self._at, end)) is None:
                self._at = end
            elif token[0] == '"':
                self._at, self._is_inside = token.end(), True
            else:
                yield *self._whole_scalar(*token.span()), f'"{marker}"'
                self._at = token.end()

    def _skip_to(self, position: int) -> None:
        while self._at < position:
            piece = self._text[self._at : min(self._at + PIECE, position)]
            self._at += len(piece)
            if "\\" in piece:
                piece = piece.replace("\\\\", "").replace('\\"', "")
                if piece.endswith("\\") and self._at < position:
                    self._at += 1
            self._is_inside ^= piece.count('"') % 2 == 1

    def _whole_scalar(self, start: int, end: int) -> tuple[int, int]:
        before = self._text[max(0, start - _LONGEST_SCALAR) : start]
        after = self._text[end : end + _LONGEST_SCALAR]
        start -= len(before) - len(before.rstrip(_SCALAR_CHARACTERS))
        return start, end + len(after) - len(after.lstrip(_SCALAR_CHARACTERS))
