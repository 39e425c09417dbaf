"""`host(url)`. It reads only URLs whose host every parser agrees on."""

import ipaddress
import re
from functools import lru_cache

from routerapp.conditions.errors import UnreadableError

MAX_URL_CHARACTERS = 64 * 1024
_LONGEST_HOST = 253

# Other schemes may ignore the host, as file: and javascript: do.
_URL = re.compile(
    r"(?ai:https?|wss?|ftps?|sftp|ssh|git)://"
    r"(?:[A-Za-z0-9._~%!$&'()*+,=:-]*+@)?"
    r"(?:\[(?P<address>[0-9A-Fa-f.]*+:[0-9A-Fa-f:.]++)\]|(?P<name>[^\s/?#:@]++))"
    r"(?::[0-9]{0,5})?"
    r"(?P<rest>[/?#][^\x00-\x1f\x7f]*+)?"
)
_NAME = re.compile(r"(?:[a-z0-9_][a-z0-9_-]{0,62}\.)*[a-z0-9_][a-z0-9_-]{0,62}")
# Resolvers take 0x7f.1 and 2130706433 for addresses too.
_ENDS_IN_NUMBER = re.compile(r"(?:\A|\.)(?:[0-9]+|0x[0-9a-f]*)\Z")


def host(url: str) -> str:
    found = _URL.fullmatch(url) if len(url) <= MAX_URL_CHARACTERS else None
    if found is None:
        raise UnreadableError("it must be a whole URL, such as https://corp.example/")
    if any("://" in word for word in (found["rest"] or "").split()[1:]):
        raise UnreadableError("it holds a second URL")
    return canonical_host(found["address"] or found["name"])


def canonical_host(text: str) -> str:
    """In lower case and ASCII, with no final dot. An IP address has one spelling."""
    if len(text) > _LONGEST_HOST or (name := _canonical(text.lower().removesuffix("."))) is None:
        raise UnreadableError("its host is not a plain name or address")
    return name


@lru_cache(maxsize=1024)
def _canonical(name: str) -> str | None:
    try:
        if ":" in name or _ENDS_IN_NUMBER.search(name):
            address = ipaddress.ip_address(name)
            return str(getattr(address, "ipv4_mapped", None) or address)
        encoded = name.encode("idna")
        # The two IDNA standards differ on the characters that do not come back, such as ß.
        comes_back = name.isascii() or encoded.decode("idna") == name
    except ValueError:
        return None
    return encoded.decode() if comes_back and _NAME.fullmatch(encoded.decode()) else None
