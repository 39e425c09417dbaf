"""Long text, taken apart and put together in steps that let other threads run."""

import itertools
import time
from collections.abc import Iterable, Iterator

PIECE = 256 * 1024
_SEARCHES_BETWEEN_PAUSES, _PAUSE_SECONDS = 64, 0.0001
_searches = itertools.count(1)


def pause_now_and_then() -> None:
    """A short search frees the interpreter's lock too briefly for a waiting thread, which then waits anew."""
    if next(_searches) % _SEARCHES_BETWEEN_PAUSES == 0:
        time.sleep(_PAUSE_SECONDS)


def pieces_of(text: str, start: int, end: int) -> Iterator[str]:
    return (text[at : min(at + PIECE, end)] for at in range(start, end, PIECE))


def joined(pieces: Iterable[str]) -> str:
    # CPython extends the string in place. One `join` would hold its lock until all was copied.
    text = ""
    for piece in pieces:
        text += piece
    return text
