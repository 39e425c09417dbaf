"""Makes the copy of a call's arguments and error that its audit row may keep. Every call runs it."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate
from typing import Any

from routerapp.core.limits import MAX_AUDITED_ARGUMENT_BYTES
from routerapp.core.masking import REDACTED
from routerapp.core.masking.detectors import find_cards, find_secrets, is_card, is_secret_name, replace_spans
from routerapp.core.wire import Json, as_text, compact, storable

_LABELS = ("name", "key", "label", "field", "element")
_LABELLED = ("value", "text")

# Masking a shorter one would hide little and ruin the text.
_SHORTEST_KNOWN_SECRET = 6
# How much of a list is read as a command.
_COMMAND_WORDS = _WORD_LENGTH = 100
# In JSON text: a mask, or what `storable` makes of NUL and of half a character.
_ALTERED = re.compile(rf"{re.escape(REDACTED)}|\\\\u(?:0000|d[89a-f])")


class AuditCopier:
    """Masks one call. It remembers what it hid, because an error message may repeat it."""

    def __init__(self, known_secrets: Iterable[str] = ()) -> None:
        self.secrets = [secret for secret in known_secrets if len(secret) >= _SHORTEST_KNOWN_SECRET]
        self._room = MAX_AUDITED_ARGUMENT_BYTES

    def arguments(self, value: object) -> str:
        """JSON text of 8 KiB at most. Longer arguments become `{"truncated": true, "start": "..."}`."""
        text = compact(self._copy(value))
        if self._room >= 0 and len(text.encode()) <= MAX_AUDITED_ARGUMENT_BYTES:
            return text
        while len((cut := compact({"truncated": True, "start": text})).encode()) > MAX_AUDITED_ARGUMENT_BYTES:
            text = text[: len(text) * 9 // 10]
        return cut

    def text(self, text: str, limit: int) -> str:
        # Cut late, so that a secret which crosses the limit is still recognised.
        text = text[: limit + 4096]
        for secret in self.secrets:
            text = text.replace(secret, REDACTED)
        if spans := find_secrets(text) + find_cards(text):
            for start, end in spans:
                self._hide(text[start:end].strip("\"'"))
            text = replace_spans(text, spans, REDACTED)
        return storable(text)[:limit]

    def _copy(self, value: Any, program: str = "") -> Any:
        """Stops at the size limit, so 16 MiB of arguments cost no more than 8 KiB."""
        self._room -= 1
        if isinstance(value, str):
            self._room -= len(value)
            return self.text(value, MAX_AUDITED_ARGUMENT_BYTES)
        if isinstance(value, list):
            items = self._without_passwords(program, value[:MAX_AUDITED_ARGUMENT_BYTES])
            return [self._copy(item) for item in items if self._room >= 0]
        if isinstance(value, int):
            self._room -= value.bit_length() // 4  # fewer than its digits
            if 10**12 < value < 10**19 and is_card(str(value)):
                return REDACTED
        return self._copy_object(value) if isinstance(value, dict) else value

    def _without_passwords(self, program: str, words: list[Any]) -> list[Any]:
        """A list may be the words of a command, as in `["mysql", "-psecret"]`."""
        first = words[:_COMMAND_WORDS]
        if not all(isinstance(word, str) for word in first) or not any(word.startswith("-") for word in first):
            return words
        # What follows a space, as in a script after -c, is masked as any other text.
        heads = [word[:_WORD_LENGTH].partition(" ")[0] for word in (program, *first)]
        ends = list(accumulate(len(head) + 1 for head in heads))
        for start, _ in sorted(find_secrets(" ".join(heads)), reverse=True):
            if index := bisect_right(ends, start):
                word, label = first[index - 1], start - ends[index - 1]
                self._room -= len(word) - label
                first[index - 1] = word[:label] + self._hide(word[label:])
        return first + words[_COMMAND_WORDS:]

    def _copy_object(self, value: dict[str, Any]) -> dict[str, Any]:
        # As in {"name": "DB_PASSWORD", "value": "..."}, or a browser tool that types into a password field.
        labelled = any(is_secret_name(as_text(value[name])[:100]) for name in value.keys() & _LABELS)
        program = as_text(value.get("command"))
        copy = {}
        for name, item in value.items():
            if self._room < 0:
                break
            secret = is_secret_name(name[:100]) or (labelled and name in _LABELLED)
            is_hidden = secret and not _is_harmless(name, item)
            copy[self._copy(name)] = self._hide(item) if is_hidden else self._copy(item, program)
        return copy

    def _hide(self, value: object) -> str:
        if isinstance(value, str) and len(value) >= _SHORTEST_KNOWN_SECRET:
            self.secrets.append(value)
        return REDACTED


def secrets_in(arguments: object) -> list[str]:
    """What a copy of them hides, for an error that is recorded later and elsewhere."""
    copier = AuditCopier()
    copier.arguments(arguments)
    return copier.secrets


def is_cut(copy: Json) -> bool:
    return copy.get("truncated") is True and copy.keys() == {"truncated", "start"}


def masked_arguments(copy: Json, text: str) -> frozenset[str]:
    """The names of those whose copy may differ from what was sent. `text` is the copy as stored."""
    if not _ALTERED.search(text):
        return frozenset()
    return frozenset(name for name, value in copy.items() if _ALTERED.search(compact([name, value])))


def _is_harmless(name: str, value: object) -> bool:
    """A boolean, or a count such as `max_tokens`."""
    return value is None or isinstance(value, bool) or (isinstance(value, int) and name.lower().endswith("tokens"))
