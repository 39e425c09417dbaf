"""A request's body, in the media type that its operation takes."""

import base64
import mimetypes
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

import httpx2

from routerapp.core import wire
from routerapp.core.text import quoted
from routerapp.upstream.openapi.names import readings
from routerapp.upstream.openapi.styles import ArgumentError, Style, check_count, checked_name, text_of

JSON, FORM, MULTIPART = "application/json", "application/x-www-form-urlencoded", "multipart/form-data"
OCTETS = "application/octet-stream"

_DATA_URL = re.compile(r"data:([\w.+-]+/[\w.+-]+)?((?:;[\w-]+=[^;,]{0,255}){0,5});base64,", re.ASCII)

# A file's name, its bytes and its media type.
Part = tuple[str | None, bytes, str | None]


def essence(media_type: str) -> str:
    return media_type.partition(";")[0].strip().lower()


def is_json(media_type: str) -> bool:
    return essence(media_type).endswith(("/json", "+json"))


@dataclass(frozen=True)
class Body:
    media_type: str
    is_required: bool
    # The names that no undeclared field may pass for.
    taken: frozenset[str] = frozenset()
    # Whether its properties are the tool's arguments. Otherwise it is the argument `body`.
    is_spread: bool = False
    # Whether a spread body takes only the properties that it declares.
    is_closed: bool = False
    properties: frozenset[str] = frozenset()
    files: frozenset[str] = frozenset()
    styles: dict[str, Style] = field(default_factory=dict)

    def encoded(self, value: Any) -> tuple[str, bytes]:
        """The Content-Type, and the content."""
        for name in value if isinstance(value, dict) else ():
            if name not in self.properties and not self.taken.isdisjoint(readings(name)):
                raise ArgumentError(f"The API could take {quoted(name)} for another argument, or for the method.")
        kind = essence(self.media_type)
        if is_json(kind):
            return self.media_type, wire.encode(value)
        if kind not in (FORM, MULTIPART):
            return self.media_type, _file("body", value)[1]
        if not isinstance(value, dict):
            raise ArgumentError("body must be an object.")
        check_count(value)
        given = {checked_name(name): member for name, member in value.items() if member is not None}
        if kind == FORM:
            pairs = (pair for name, member in given.items() for pair in self._pairs(name, member))
            return self.media_type, "&".join(map("=".join, pairs)).encode()
        parts = [(name, part) for name, member in given.items() for part in self._parts(name, member)]
        if not parts:
            return f"{MULTIPART}; boundary=empty", b"--empty--\r\n"
        request = httpx2.Request("POST", "/", files=parts)
        return request.headers["content-type"], request.read()

    def _pairs(self, name: str, value: Any) -> list[tuple[str, str]]:
        style = self.styles.get(name) or Style(name, "form", explode=True, is_json=isinstance(value, dict))
        pairs = style.pairs(value)
        if not self.taken.isdisjoint(other_fields(name, pairs)):
            raise ArgumentError(f"{name} would set another field of the form.")
        return pairs

    def _parts(self, name: str, value: Any) -> Iterator[Part]:
        style = self.styles.get(name)
        if style and not style.explode and name not in self.files:
            value = style.in_header(value)
        for item in value if isinstance(value, list) else [value]:
            if name in self.files:
                yield _file(name, item)
            else:
                yield None, text_of(item).encode(), JSON if isinstance(item, dict | list) else None


def other_fields(name: str, pairs: list[tuple[str, str]]) -> set[str]:
    """The fields beside its own that one value's escaped pairs may set."""
    return {each for sent, _ in pairs for each in readings(unquote(sent))} - readings(name)


def _file(name: str, value: Any) -> Part:
    text = text_of(value)
    if not (url := _DATA_URL.match(text)):
        return name, text.encode(), OCTETS
    try:
        content = base64.b64decode("".join(text[url.end() :].split()), validate=True)
    except ValueError:
        raise ArgumentError(f"The data: URL in {name} is not valid base64.") from None
    media_type = url[1] or OCTETS
    named = re.search(r";name=([^;]+)", url[2])
    return unquote(named[1]) if named else name + (mimetypes.guess_extension(media_type) or ""), content, media_type
