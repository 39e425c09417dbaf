"""`domains(value)`. It reads only addresses whose domain every mail program agrees on."""

import re
import unicodedata
from collections.abc import Iterator

from routerapp.conditions.errors import UnreadableError
from routerapp.conditions.host import canonical_host
from routerapp.conditions.readings import parsed

MAX_ADDRESS_LIST_CHARACTERS = 64 * 1024

# No % or !, with which an address can name a further host.
_LOCAL_PART = r"""(?:[\w.#$&'*+/=?^`{|}~-]++|"[^"\\@%!<>,;\x00-\x1f]++")"""
_ADDRESS = rf"{_LOCAL_PART}@([\w.-]++)"
_DISPLAY_NAME = r"""(?:[^"\\@<>,;:()\[\]\x00-\x1f]++|"[^"\\<>\x00-\x1f]*+"|\([^"\\@<>,;()\x00-\x1f]*+\))*+"""
_MAILBOX = re.compile(rf"(?:{_ADDRESS}|(?P<name>{_DISPLAY_NAME})<{_ADDRESS}>)[ \t]*+(?:[,;][ \t\r\n,;]*+|\Z)")
_DOMAIN_IN_NAME = re.compile(r"@([\w.-]*)")
# In an object, these must hold addresses. Any other field may hold a name or a subject.
_ADDRESS_FIELD = re.compile(r"(?:to|b?cc|.*(?:mail|address(?:es)?|recipient|attendee)s?)", re.IGNORECASE)


def domains(value: object) -> list[str]:
    return list(dict.fromkeys(_domains_in(value, must_be_address=True)))


def _domains_in(value: object, must_be_address: bool) -> Iterator[str]:
    if isinstance(value, str):
        value = parsed(value)
    if isinstance(value, list):
        for item in value:
            yield from _domains_in(item, must_be_address)
    elif isinstance(value, dict):
        found = list(_domains_in_object(value))
        if must_be_address and not found and _has_content(value):
            raise UnreadableError("an object names no address")
        yield from found
    elif isinstance(value, str) and (must_be_address or "@" in unicodedata.normalize("NFKC", value)):
        yield from _domains_in_text(value.strip(" \t\r\n,;"))
    elif must_be_address and value is not None:
        raise UnreadableError("it is not an address")


def _domains_in_object(fields: dict[object, object]) -> Iterator[str]:
    for name, item in fields.items():
        # Microsoft Graph has fields such as @odata.type.
        yield from _domains_in(str(name).removeprefix("@"), must_be_address=False)
        yield from _domains_in(item, must_be_address=bool(_ADDRESS_FIELD.fullmatch(str(name))))


def _domains_in_text(text: str) -> Iterator[str]:
    # An encoded word, or a character that becomes @ or a comma, could spell another address.
    if len(text) > MAX_ADDRESS_LIST_CHARACTERS or "=?" in text or _has_lookalike(text):
        raise UnreadableError("it is not a plain list of addresses")
    position = 0
    while position < len(text):
        if (mailbox := _MAILBOX.match(text, position)) is None:
            raise UnreadableError("it is not a plain list of addresses")
        domain = canonical_host(mailbox[1] or mailbox[3])
        if any(canonical_host(other) != domain for other in _DOMAIN_IN_NAME.findall(mailbox["name"] or "")):
            raise UnreadableError("a display name holds an address of another domain")
        yield domain
        position = mailbox.end()


def _has_content(fields: dict[object, object]) -> bool:
    return any(item not in ("", [], None) for item in fields.values())


def _has_lookalike(text: str) -> bool:
    normal = unicodedata.normalize("NFKC", text)
    return normal != text and any(normal.count(mark) != text.count(mark) for mark in '@,;<>"%!')
