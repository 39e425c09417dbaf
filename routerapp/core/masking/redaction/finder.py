"""Finds what to redact in a text. RE2 looks for the detectors' clues in one pass, and they confirm each."""

import time
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from routerapp.core.errors import ToolcribError
from routerapp.core.masking.redaction import personal, secret
from routerapp.core.masking.redaction.escapes import Unescaped
from routerapp.core.masking.redaction.pieces import PIECE, pause_now_and_then

MAX_PATTERN_CHARACTERS = 1024
# A longer value may be cut short or missed, where it crosses from one piece of a text into the next.
LONGEST_VALUE = 16 * 1024
_LONGEST_LABEL = 1024
_LONGEST_LABELLED = 4096
# A pattern's processor time for one text. A match at every character takes about a quarter of it.
_SECONDS, _SECONDS_A_CHARACTER = 1, 25e-6
# As in JSON inside a string of JSON.
_LEVELS_OF_ESCAPES = 3
_TYPESET = {"\xa0": " ", "\u2009": " ", "\u202f": " ", "\u2010": "-", "\u2011": "-", "\u2013": "-"}
_DETECTORS = (*secret.DETECTORS, *personal.DETECTORS)


class PatternError(ToolcribError):
    pass


class Found(NamedTuple):
    start: int
    end: int
    kind: str


def check_pattern(text: str) -> None:
    _compiled_pattern(text)


class Finder:
    def __init__(self, kinds: frozenset[str], patterns: Iterable[str]) -> None:
        self.patterns = [_compiled_pattern(text) for text in patterns]
        self._detectors = [detector for detector in _DETECTORS if detector.kind in kinds]
        clues = "|".join(f"(?:{detector.clue})" for detector in self._detectors)
        self._clues = _compiled(clues.encode()) if clues else None

    def find(self, text: str, is_json: bool, label: str = "") -> Iterator[Found]:
        """In order, and none overlaps another. The detectors read the text as if it were assigned to the label."""
        last = None
        for found in self._in_pieces(text, is_json, label):
            if last and found.start < last.end:
                last = last._replace(end=max(last.end, found.end))
                continue
            if last:
                yield last
            last = found
        if last:
            yield last

    def clues_in(self, text: str) -> Iterator[int]:
        return self._clue_starts(_plainly_set(text))

    def _in_pieces(self, text: str, is_json: bool, label: str) -> Iterator[Found]:
        for start in range(0, len(text), PIECE):
            offset = max(0, start - _LONGEST_LABEL)
            window = text[offset : start + PIECE + LONGEST_VALUE]
            for begin, end, kind in sorted(self._in_window(window, is_json, label), key=_first_and_longest):
                if offset + end > start and offset + begin < start + PIECE:
                    yield Found(max(start, offset + begin), offset + end, kind)

    def _in_window(self, text: str, is_json: bool, label: str, level: int = 0) -> Iterator[Found]:
        plain = Unescaped(text) if "\\" in text and level < _LEVELS_OF_ESCAPES else None
        if plain is None or len(plain.text) == len(text):
            yield from self._by_detectors(_plainly_set(text), label)
            yield from self._by_patterns(text)
            return
        for start, end, kind in self._in_window(plain.text, is_json=False, label=label, level=level + 1):
            yield Found(plain.in_source(start), plain.in_source(end), kind)
        # Outside JSON a backslash may be just that, as in CORP\nancy.
        if not is_json:
            yield from self._by_patterns(text)

    def _by_detectors(self, text: str, label: str) -> Iterator[Found]:
        before = ""
        if label and len(text) <= _LONGEST_LABELLED:
            before = f'{label[-64:]}="'
            # In one word, such as a password, a quote is a character like any other.
            text = before + (text if " " in text else text.replace('"', "!")) + '"'
        done = 0
        for at in self._clue_starts(text):
            if at >= done:
                for kind, _, confirm in self._detectors:
                    if span := confirm(text, at):
                        start, done = span
                        if start >= len(before):
                            yield Found(start - len(before), done - len(before), kind)
                        break

    def _clue_starts(self, text: str) -> Iterator[int]:
        if self._clues is not None:
            # One byte for each character, so that their positions agree.
            data, at = text.encode("ascii", "replace"), -1
            pause_now_and_then()
            while clue := self._clues.search(data, at + 1):
                pause_now_and_then()
                yield (at := clue.start())

    def _by_patterns(self, text: str) -> Iterator[Found]:
        # RE2 cannot read a lone surrogate.
        readable = text.encode(errors="replace").decode() if self.patterns else ""
        for pattern in self.patterns:
            # One search takes linear time, but each may read to the end, as those for `a.*b|a` do.
            deadline = time.thread_time() + _SECONDS + _SECONDS_A_CHARACTER * len(text)
            pause_now_and_then()
            for match in pattern.finditer(readable):
                pause_now_and_then()
                if time.thread_time() > deadline:
                    yield Found(match.start(), len(text), "pattern")
                    break
                if match[0]:
                    yield Found(match.start(), match.end(), "pattern")


def _first_and_longest(found: Found) -> tuple[int, int]:
    return found.start, -found.end


def _plainly_set(text: str) -> str:
    if not text.isascii():
        for typeset, plain in _TYPESET.items():
            text = text.replace(typeset, plain)
    return text


def _compiled_pattern(text: str) -> Any:
    import re2

    if len(text) > MAX_PATTERN_CHARACTERS:
        raise PatternError(f"The pattern is longer than the limit of {MAX_PATTERN_CHARACTERS:,} characters.")
    try:
        pattern = _compiled(text)
    except UnicodeEncodeError:
        raise PatternError("The pattern holds a character that is not valid Unicode.") from None
    except re2.error as error:
        raise PatternError(
            f"The pattern is not valid: {error.args[0].decode(errors='replace')}. "
            "Patterns use RE2's syntax, which has no lookaround and no backreferences."
        ) from None
    if pattern.search(""):
        raise PatternError("The pattern matches empty text. Make it need at least one character, as with + for *.")
    return pattern


def _compiled(pattern: str | bytes) -> Any:
    import re2

    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    return re2.compile(pattern, options)
