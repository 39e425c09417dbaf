"""Which of a server's settings are credentials, by their names or their shapes. A path or a log level is none."""

import base64
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from routerapp.core.masking.detectors import SECRET_WORDS, SHORT_WORDS, TOKEN_SHAPES
from routerapp.core.masking.settings import secrets_in

_SECRET_NAME = re.compile(
    rf"(?:{SECRET_WORDS}|credentials|key|pwd|(?<![a-z])(?:{SHORT_WORDS}|pat|pw))(?:[_-]?\d+)?$", re.IGNORECASE
)
# Such a value may look random, and results have to name it.
_IDENTIFIER_NAME = re.compile(
    r"(?<![a-z])(?:ids?|sha|hash|commit|(?:project|space|team|issue|sort|partition|primary|public)[_-]?key)$",
    re.IGNORECASE,
)
_PLAIN_VALUE = re.compile(r"(?:~|\.{0,2})/[\w./ ~@-]*|https?://[^@?]*|(?:dis|en)abled|required|optional|bearer|oauth2")
_BASE64 = re.compile(r"(?=.*[0-9])(?=(?:.*?[A-Z]){5})[A-Za-z0-9/]{32,}")
_TOKEN = re.compile(TOKEN_SHAPES)
_HEADER_FLAGS = ("--header", "-H")


def credentials_among(settings: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Takes the names and values of headers or variables."""
    for name, value in settings:
        if (members := _as_object(value)) is not None:
            yield from credentials_among((key, item) for key, item in members.items() if isinstance(item, str))
        elif _IDENTIFIER_NAME.search(name):
            yield from _TOKEN.findall(value)
        elif _SECRET_NAME.search(name) and not _is_plain(value):
            yield from parts_of(value)
        else:
            yield from (found for found in secrets_in("", [value]) if not _is_plain(found))


def credentials_in_command(url: str, arguments: Sequence[str]) -> Iterator[str]:
    yield from secrets_in(url, ())
    for flag, argument in zip(["", *arguments], arguments, strict=False):
        if flag in _HEADER_FLAGS:
            name, _, value = argument.partition(":")
            yield from credentials_among([(name, value.strip())])
        elif not (_IDENTIFIER_NAME.search(flag) or _IDENTIFIER_NAME.search(argument.partition("=")[0])):
            yield from (found for found in secrets_in("", [flag, argument]) if not _is_plain(found))


def parts_of(credential: str) -> Iterator[str]:
    """A server may print a token without its "Bearer", one cookie of several, or the password in a Basic header."""
    yield credential
    scheme, _, token = credential.strip().partition(" ")
    if scheme.lower() in ("bearer", "basic", "token", "bot", "apikey"):
        yield token.strip()
    if scheme.lower() == "basic":
        with suppress(ValueError):
            yield base64.b64decode(token).decode().partition(":")[2]
    yield from re.findall(r"=([^;=\s]{16,})", credential)


def _is_plain(value: str) -> bool:
    """Base64 may begin with a slash too, and a URL may have a token in its path."""
    return bool(_PLAIN_VALUE.fullmatch(value)) and not _BASE64.fullmatch(value) and not secrets_in(value, ())


def _as_object(text: str) -> dict[str, object] | None:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text), dict):
            return value
    return None
