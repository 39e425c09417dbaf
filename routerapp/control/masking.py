"""How a server's settings are shown without their secrets, and how a mask that is sent back is read."""

import re
from collections.abc import Sequence
from typing import Any

MASK = "********"
URL_FIELDS = ("url", "token_url", "issuer", "redirect_uri")

_SECRET_WORD = r"(?:key|token|secret|password|passwd|pwd|auth|authorization|bearer|credentials?|cookie|sig|signature)"
_USER_INFO = re.compile(r"(://[^/?#:@\s]*:|://)([^/?#\s]+)(?=@)")
_QUERY_VALUE = re.compile(rf"((?:{_SECRET_WORD}|\bcode)=)([^&#\s]+)", re.IGNORECASE)
_NAMED_VALUE = re.compile(rf"""({_SECRET_WORD}["']?(?:=|:(?!//))\s*)(\S.*)""", re.IGNORECASE | re.DOTALL)
_WHOLE_URL = re.compile(r"(?:[\w-]+=)?[\w+.:-]+://\S*")
_SECRET_FLAG = re.compile(rf"-[\w-]*{_SECRET_WORD}", re.IGNORECASE)
_REFERENCE = re.compile(r"(?:(?:Bearer|Basic) )?\$\{\w+\}")


def masked(field: str, value: Any) -> Any:
    """A setting's value as it may be shown or recorded."""
    if field in ("headers", "env"):
        return dict.fromkeys(value, MASK)
    if field in ("client_secret", "client_key"):
        return MASK if value else ""
    if field == "args":
        return mask_arguments(value)
    return mask_url(value) if field in URL_FIELDS else value


def mask_url(url: str) -> str:
    return _QUERY_VALUE.sub(_hide_value, _USER_INFO.sub(_hide_value, url))


def mask_arguments(arguments: Sequence[str]) -> list[str]:
    return [_mask_argument(argument, previous) for previous, argument in zip(["", *arguments], arguments, strict=False)]


def restore_arguments(given: Sequence[str], stored: Sequence[str]) -> list[str]:
    """Put back each stored argument whose masked form was sent, after the same argument as before."""
    shown = mask_arguments(stored)
    originals: dict[tuple[str, str], list[str]] = {}
    for previous, mask, original in zip(["", *shown], shown, stored, strict=False):
        originals.setdefault((previous if mask == MASK else "", mask), []).append(original)
    restored = []
    for previous, argument in zip(["", *given], given, strict=False):
        candidates = originals.get((previous if argument == MASK else "", argument))
        restored.append(candidates.pop(0) if candidates else argument)
    return restored


def _mask_argument(argument: str, previous: str) -> str:
    if _SECRET_FLAG.fullmatch(previous) and not argument.startswith("--") and not _REFERENCE.fullmatch(argument):
        return MASK
    shown = mask_url(argument) if "://" in argument else argument
    return shown if _WHOLE_URL.fullmatch(argument) else _NAMED_VALUE.sub(_hide_value, shown)


def _hide_value(match: re.Match[str]) -> str:
    return match[0] if _REFERENCE.fullmatch(match[2]) else match[1] + MASK
