"""`${personal:NAME}`, which stands for a value that each person pastes. `$${personal:NAME}` is that text itself."""

import re
from collections.abc import Collection, Iterable, Mapping
from urllib.parse import quote

from routerapp.core.errors import ToolcribError
from routerapp.core.text import quoted

PERSONAL = re.compile(r"\$(?P<literal>\$)?\{personal:(?P<asked>[A-Za-z_][A-Za-z0-9_]*)\}")
MAX_VALUE_LENGTH = 8192

_ANY_SPELLING = re.compile(r"(?<!\$)\$\{personal:(?!-)")


def names_in(texts: Iterable[str]) -> tuple[str, ...]:
    found = (match for text in texts for match in PERSONAL.finditer(text))
    return tuple(dict.fromkeys(match["asked"] for match in found if not match["literal"]))


def is_mentioned(text: str) -> bool:
    """Even with a name that is not valid."""
    return bool(_ANY_SPELLING.search(text))


def checked_values(names: Collection[str], given: Mapping[str, str]) -> dict[str, str]:
    """One line of text for each name, without the spaces that a paste brings. No error repeats a value."""
    if strays := [name for name in given if name not in names]:
        raise ToolcribError(
            f"The server does not ask for {quoted(strays[0])}. It asks for: {', '.join(names) or 'nothing'}."
        )
    values = {name: given.get(name, "").strip() for name in names}
    for name, value in values.items():
        if not value:
            raise ToolcribError(f"Give a value for {name}.")
        if len(value) > MAX_VALUE_LENGTH:
            raise ToolcribError(f"The value of {name} is longer than {MAX_VALUE_LENGTH:,} characters.")
        if not value.isprintable():
            raise ToolcribError(f"The value of {name} holds a line break or another character that cannot be printed.")
    return values


def home_name(principal_id: str, personal_account_id: int | None = None) -> str:
    """The name of an account's folder among a sandboxed server's homes."""
    if personal_account_id is not None:
        return f"account-{personal_account_id}"
    return f"holder-{quote(principal_id, safe='')}" if principal_id else "tenant"
