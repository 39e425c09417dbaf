"""Text with JSON's escapes decoded, so that no detector has to know them."""

import json
import re
from bisect import bisect_left
from functools import cached_property, lru_cache
from itertools import accumulate

_ESCAPE = re.compile(r'(\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4}))')
_decoded = lru_cache(maxsize=8192)(lambda escape: json.loads(f'"{escape}"'))


class Unescaped:
    def __init__(self, source: str) -> None:
        self._parts = _ESCAPE.split(source)
        parts = self._parts.copy()
        parts[1::2] = map(_decoded, parts[1::2])
        self.text = "".join(parts)

    def in_source(self, position: int) -> int:
        """It never falls inside an escape."""
        places, extra = self._escapes
        return position + extra[bisect_left(places, position)]

    @cached_property
    def _escapes(self) -> tuple[list[int], list[int]]:
        """Where each stands in the text, and how much longer the source is after each."""
        places = [length + before for before, length in enumerate(accumulate(map(len, self._parts[:-1:2])))]
        return places, [0, *accumulate(len(escape) - 1 for escape in self._parts[1::2])]
