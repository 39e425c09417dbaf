"""An HTTP response as a tool's result. No tool has an output schema, since real replies seldom keep to theirs."""

import base64
from collections.abc import Mapping
from email.message import Message

import httpx2

from routerapp.core.masking.known import KnownSecrets
from routerapp.core.results import error_result, text_result
from routerapp.core.text import clip
from routerapp.core.wire import Json
from routerapp.upstream.openapi.bodies import OCTETS, essence, is_json

_ERROR_CHARACTERS = 2000
_TELLING_HEADERS = ("Location", "Retry-After")
# Clients pass only these on to a model.
_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def result_of(method: str, status: int, headers: Mapping[str, str], body: bytes, secrets: KnownSecrets) -> Json:
    content_type = headers.get("Content-Type", "")
    text = _text(content_type, body)
    shown = [*_TELLING_HEADERS, *(("Content-Type", "Content-Length", "ETag") if method == "HEAD" else ())]
    lines = [f"HTTP {status} {httpx2.codes.get_reason_phrase(status)}".rstrip()]
    lines += [f"{name}: {headers[name]}" for name in shown if name in headers]
    # After a write, 303 says where its outcome is.
    if status >= 300 and status not in (303, 304):
        # A credential that the cut went through would no longer be recognised.
        start = clip(secrets.redact(text or ""), _ERROR_CHARACTERS)
        return error_result("\n".join(filter(None, [*lines, start])))
    if not body or status >= 300:
        return text_result("\n".join(lines))
    if text is not None:
        return text_result(text)
    media_type, data = essence(content_type) or OCTETS, base64.b64encode(body).decode()
    if media_type in _IMAGES or media_type.startswith("audio/"):
        return {"content": [{"type": media_type.partition("/")[0], "data": data, "mimeType": media_type}]}
    return {"content": [{"type": "resource", "resource": {"uri": "reply:body", "mimeType": media_type, "blob": data}}]}


def _text(content_type: str, body: bytes) -> str | None:
    """None for binary content."""
    header = Message()
    header["Content-Type"] = content_type
    kind = essence(content_type)
    is_text = kind.startswith("text/") or kind.endswith("xml") or is_json(kind)
    if not is_text and (b"\0" in body or kind in (*_IMAGES, "application/pdf")):
        return None
    try:
        return body.decode(header.get_content_charset("utf-8"), "replace" if is_text else "strict").removeprefix(
            "\ufeff"
        )
    except (LookupError, ValueError):
        return body.decode(errors="replace") if is_text else None
