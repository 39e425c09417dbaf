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

    @property
    def is_list(self) -> bool:
        return self in (Kind.TEXTS, Kind.GLOBS, Kind.FOLDERS, Kind.WORDS)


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
    # For a setting that only a server with a command, or only one with a URL, has a use for.
    only_for: Literal["", "command", "url"] = ""
    # Empty if commands take it as an argument.
    flags: tuple[str, ...] = ()
    metavar: str = ""
    # What `--help` says in place of the default.
    cli_note: str = ""
    # The name of its choices in the OpenAPI document, if they have one.
    schema_name: str = ""

    def is_used_by(self, transport: str) -> bool:
        return self.only_for in ("", "command" if transport == "stdio" else "url")
