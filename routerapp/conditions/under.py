"""`under(path, folder)`."""

import re
import unicodedata
from urllib.parse import unquote

from routerapp.conditions.errors import UnreadableError

MAX_PATH_CHARACTERS = 4096

_UNCLEAR = re.compile(r"[\x00-\x1f\x7f\\]|\A\s*(?:~|\$|file:|[a-z]:|[a-z][a-z0-9+.-]*://)", re.IGNORECASE)
_STILL_ENCODED = re.compile(r"%(?:25|2e|2f|5c|00)")


def under(path: str, folder: str) -> bool:
    inner, outer = segments_of(path), segments_of(folder)
    if path.startswith("/") != folder.startswith("/"):
        raise UnreadableError("only one of the two is absolute")
    start = inner[: len(outer)]
    if start != outer and list(map(_loosely, start)) == list(map(_loosely, outer)):
        raise UnreadableError("that depends on the server and its file system")
    return start == outer


def segments_of(path: str) -> list[str]:
    """With `.` and `..` resolved."""
    if not 0 < len(path) <= MAX_PATH_CHARACTERS or _UNCLEAR.search(path):
        raise UnreadableError("it must be a plain path with forward slashes, and no ~, variable or scheme before it")
    segments: list[str] = []
    for segment in path.split("/"):
        if segment == "..":
            if not segments and not path.startswith("/"):
                raise UnreadableError("it leaves the folder that it starts from")
            del segments[-1:]
        elif segment not in ("", "."):
            loose = _loosely(segment)
            if not loose or "/" in loose or "\\" in loose or "\0" in loose or _STILL_ENCODED.search(loose):
                raise UnreadableError("a server may take one of its names for a dot or a slash")
            segments.append(segment)
    return segments


def _loosely(name: str) -> str:
    """As a server may read it that decodes or trims a name, or a file system that ignores case or a final dot."""
    return unicodedata.normalize("NFKC", unquote(name)).casefold().strip().rstrip(". ")
