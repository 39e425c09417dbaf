"""The description of one setting. It is free of Django, so that `--help` can be made from it."""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Any, Literal


class Kind(StrEnum):
    """The shape of a value, which decides how it is typed in a command, a form, a request and a file."""

    # These follow from the model field.
    TEXT = auto()
    CHOICE = auto()
    SWITCH = auto()
    INTEGER = auto()
    NUMBER = auto()
    MOMENT = auto()

    URL = auto()
    FOLDER = auto()
    PEM = auto()
    PORT = auto()

    TEXTS = auto()
    GLOBS = auto()
    FOLDERS = auto()
    # A command takes these in one option, separated by commas.
    WORDS = auto()

    # Names with a text each, and names with a list of tools each.
    PAIRS = auto()
    GROUPS = auto()
    # Names with a role each. A name may hold "=", as an LDAP group's does.
    ROLES = auto()
    # Tools' names, each with a `name`, a `description` and `fixed` arguments.
    OVERRIDES = auto()

    @property
    def is_list(self) -> bool:
        return self in (Kind.TEXTS, Kind.GLOBS, Kind.FOLDERS, Kind.WORDS)

    @property
    def is_pairs(self) -> bool:
        return self in (Kind.PAIRS, Kind.ROLES)

    def pair_in(self, text: str) -> tuple[str, str]:
        name, _, value = text.rpartition("=") if self is Kind.ROLES else text.partition("=")
        return name, value


@dataclass(frozen=True, kw_only=True)
class Setting:
    name: str
    kind: Kind
    help: str = ""
    default: Any = None
    null: bool = False
    choices: tuple[str, ...] = ()
    secret: bool = False
    # The title of its part of the admin's form.
    section: str = ""
    # Changing it ends the server's connections, and needs an operator if the server has host access.
    connection: bool = False
    # For a setting that only a server with a command, a URL or an OpenAPI document has a use for.
    only_for: Literal["", "command", "url", "openapi"] = ""
    # Empty if commands take it as an argument.
    flags: tuple[str, ...] = ()
    metavar: str = ""
    # What `--help` says in place of the default.
    cli_note: str = ""

    def is_used_by(self, transport: str) -> bool:
        return self.only_for in ("", transport, "command" if transport == "stdio" else "url")
