"""Redacts a resource that is text, though it was sent as base64."""

import base64
import codecs
import re
from collections.abc import Iterator

from routerapp.core.masking.redaction.pieces import joined, pieces_of
from routerapp.core.masking.redaction.values import Redaction

_TEXT_TYPE = re.compile(
    r"\s*(?:text/|message/|[\w.-]+/(?:[\w.-]+[+-])?"
    r"(?:json|jsonl|ndjson|xml|yaml|toml|csv|sql|javascript|sh|pem-file|urlencoded)\s*(?:;|\Z))",
    re.IGNORECASE,
)
_NOT_BASE64 = re.compile(r"[^A-Za-z0-9+/_-]+")


def redacted_blob(blob: str, mime_type: object, redaction: Redaction) -> str:
    if mime_type and not _TEXT_TYPE.match(str(mime_type)):
        return blob
    pieces = list(_decoded(blob))
    is_wide = bool(pieces) and pieces[0].startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    encoding, errors = ("utf-16", "replace") if is_wide else ("utf-8", "surrogateescape")
    try:
        # With no type, it is text if it reads as text.
        text = joined(codecs.iterdecode(pieces, encoding, errors if mime_type else "strict"))
    except UnicodeError:
        return blob
    if (redacted := redaction.text(text)) is text:
        return blob
    return joined(_encoded(codecs.iterencode(pieces_of(redacted, 0, len(redacted)), encoding, errors)))


def _decoded(blob: str) -> Iterator[bytes]:
    """As leniently as any client."""
    rest = ""
    for piece in pieces_of(blob, 0, len(blob)):
        letters = rest + _NOT_BASE64.sub("", piece)
        whole = len(letters) - len(letters) % 4
        yield base64.urlsafe_b64decode(letters[:whole])
        rest = letters[whole:]
    if len(rest) > 1:
        yield base64.urlsafe_b64decode(rest + "==")


def _encoded(pieces: Iterator[bytes]) -> Iterator[str]:
    rest = b""
    for piece in pieces:
        data = rest + piece
        whole = len(data) - len(data) % 3
        yield base64.b64encode(data[:whole]).decode()
        rest = data[whole:]
    yield base64.b64encode(rest).decode()
