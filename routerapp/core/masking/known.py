"""Takes a server's own secrets out of what it says."""

import json
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote, unquote

from routerapp.core.masking import REDACTED, REDACTED_SECRET

# Masking "1" or "on" would hide nothing and ruin the text.
_SHORTEST_SETTING, _SHORTEST_CREDENTIAL = 4, 6
# A shorter credential could be part of an ordinary word.
_SHORTEST_INSIDE_A_WORD = 12


class KnownSecrets:
    """A result loses only the `credentials`. A status or a stderr tail, which viewers read, loses `settings` too."""

    def __init__(self, credentials: Iterable[str] = (), settings: Iterable[str] = ()) -> None:
        self._credentials: list[str] = []
        self._all = _longest_first(_spellings(settings), _SHORTEST_SETTING)
        self._clues: set[str] = set()
        self.add(*credentials)

    def add(self, *credentials: str) -> None:
        spellings = _spellings(credentials)
        self._credentials = _longest_first(spellings.union(self._credentials), _SHORTEST_CREDENTIAL)
        self._all = _longest_first(spellings.union(self._all), _SHORTEST_SETTING)
        # JSON may escape any other character.
        self._clues = {max(re.split("[^A-Za-z0-9_-]", text), key=len) for text in self._credentials}

    def __call__(self, text: str) -> str:
        for secret in self._all:
            text = text.replace(secret, REDACTED)
        return text

    def may_be_in(self, message: bytes | bytearray | str) -> bool:
        """Whether JSON text may hold a credential. Most messages hold none, and need no `redact`."""
        if isinstance(message, str):
            return any(clue in message for clue in self._clues)
        return any(clue.encode() in message for clue in self._clues)

    def redact(self, value: Any) -> Any:
        """A JSON value of the same shape, without the credentials."""
        if isinstance(value, dict):
            return {self.redact(name): self.redact(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self.redact(item) for item in value]
        if isinstance(value, str):
            for credential in self._credentials:
                if credential in value:
                    value = _without(credential, value)
        return value


def _without(credential: str, text: str) -> str:
    if len(credential) >= _SHORTEST_INSIDE_A_WORD:
        return text.replace(credential, REDACTED_SECRET)
    return re.sub(rf"(?:(?<![A-Za-z0-9])|(?<=\\[nt])){re.escape(credential)}(?![A-Za-z0-9])", REDACTED_SECRET, text)


def _spellings(secrets: Iterable[str]) -> set[str]:
    """A server may print a secret as it got it, inside JSON or a URL, or a line at a time."""
    found = set()
    for secret in secrets:
        lines = (line.strip() for line in secret.splitlines() if not line.startswith("-----"))
        found |= {secret, unquote(secret), quote(secret, safe="", errors="replace"), json.dumps(secret)[1:-1], *lines}
    return found


def _longest_first(texts: Iterable[str], shortest: int) -> list[str]:
    return sorted((text for text in texts if len(text) >= shortest), key=len, reverse=True)
