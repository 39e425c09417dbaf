"""Typed reading of one object in a file, which remembers the keys that nothing asked for."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from difflib import get_close_matches
from typing import Any, TypeVar

from routerapp.control.importing.document import ConfigError, with_numbers
from routerapp.core.setting import Kind, Setting
from routerapp.core.wire import Json

T = TypeVar("T")

_NUMBER = re.compile(r"\d{1,12}(\.\d+)?([eE][+-]?\d\d?)?")
# Other clients have these keys, although they look like a slip for one of ours.
_LOOKALIKES = {
    *("authorizationurl", "clienturi", "redirecturis", "environmentid", "envs"),
    *("connectiontimeout", "connectiontimeoutms", "timeoutms", "tooltimeout"),
}


def spelling(key: str) -> str:
    """Clients spell one key as clientId, client_id and CLIENT_ID."""
    return re.sub(r"[\s_-]", "", key).lower()


def camel_case(name: str) -> str:
    return re.sub("_(.)", lambda match: match[1].upper(), name)


def is_comment(key: str) -> bool:
    """JSON has no comments, so people write them as keys such as "//" and "_comment"."""
    return key.startswith(("//", "_", "#", "$"))


def meant_by(key: str, names: Collection[str]) -> str | None:
    """The name for which the key is a slip."""
    typed, spellings = spelling(key), {spelling(name): name for name in names}
    if typed in spellings or typed in _LOOKALIKES:
        return None
    swapped = [each for each in spellings if sorted(each) == sorted(typed)]
    close = swapped or get_close_matches(typed, spellings, n=1, cutoff=0.8)
    return spellings[close[0]] if close else None


class Fields:
    """Each getter takes a key's aliases, and gives None if all are absent or null. No error repeats a value."""

    def __init__(self, data: object, path: str = "") -> None:
        if not isinstance(data, dict):
            raise ConfigError(f"{path.rstrip('.') or 'The entry'} must be an object.")
        self.data: Json = data
        self._path = path
        self._keys = {spelling(key): key for key, value in data.items() if value is not None}
        # The settings that the object does not name, and that its reader has filled in as its client would.
        self.assumed: set[str] = set()
        self._asked: dict[str, str] = {}
        self._read: set[str] = set()
        self._children: list[Fields] = []
        self._ignored: list[str] = []
        self._repeated = [path + key for key in getattr(data, "repeated", [])]

    def has(self, *names: str) -> bool:
        self._asked |= {spelling(name): name for name in names}
        return any(spelling(name) in self._keys for name in names)

    def peek(self, name: str) -> Any:
        return self.data[self._keys[spelling(name)]] if self.has(name) else None

    def skip(self, *names: str) -> None:
        self._read.update(self._keys.get(spelling(name), name) for name in names)

    def optional(self, getter: Callable[..., T], *arguments: object) -> T | None:
        """None, and a line in `ignored`, if the getter refuses the value. Never for a key that limits access."""
        try:
            return getter(*arguments)
        except ConfigError as error:
            self._ignored.append(f"{error} It was left out.")
            return None

    def text(self, *names: str) -> str | None:
        label, value = self._take(*names)
        return None if value is None else _as_text(label, value)

    def word(self, *names: str) -> str | None:
        """A name or an address, where space around it can only be a slip and empty means unset."""
        return (self.text(*names) or "").strip() or None

    def choice(self, name: str, choices: Collection[str]) -> str | None:
        word = self.word(name)
        if word and word.lower() not in choices:
            raise ConfigError(f"{self._path}{name} must be one of {', '.join(choices)}.")
        return word and word.lower()

    def texts(self, *names: str) -> list[str] | None:
        label, value = self._take(*names)
        spellings = set(map(spelling, names))
        for key, other in self.data.items():
            if spelling(key) in spellings and other not in (None, value):
                raise ConfigError(f"{label} and {self._path}{key} are one setting, and differ. Keep one of them.")
        if value is not None and not isinstance(value, list):
            raise ConfigError(f'{label} must be a list, such as ["a", "b"].')
        return None if value is None else [_as_text(f"Each item of {label}", item) for item in value]

    def mapping(self, *names: str) -> dict[str, str]:
        label, value = self._take(*names)
        pairs = Fields({} if value in (None, "", []) else value, f"{label}.")
        self._repeated += pairs.repeated()
        return {key.strip(): _as_text(f"{label}.{key}", item) for key, item in pairs.data.items() if item is not None}

    def flag(self, *names: str) -> bool | None:
        label, value = self._take(*names)
        word = str(value).strip().lower()
        if value is not None and word not in ("true", "false"):
            raise ConfigError(f"{label} must be true or false.")
        return None if value is None else word == "true"

    def number(self, *names: str) -> float | None:
        label, value = self._take(*names)
        if value is not None and not _NUMBER.fullmatch(str(value).strip()):
            raise ConfigError(f"{label} must be a plain number that is not negative, such as 30.")
        return None if value is None else float(value)

    def port(self, name: str) -> int | None:
        number = self.number(name)
        if number is not None and not (number.is_integer() and number <= 65_535):
            raise ConfigError(f"{self._path}{name} must be a whole number up to 65535.")
        return None if number is None else int(number)

    def setting(self, setting: Setting) -> Any:
        """Under its own name, as an export writes it."""
        name, kind = setting.name, setting.kind
        if kind.is_list:
            texts = self.texts(name)
            if kind is Kind.FOLDERS and not all(text.startswith(("/", "${")) for text in texts or ()):
                raise ConfigError(f"{self._path}{name} must hold absolute paths.")
            return texts
        if kind.is_pairs:
            return self.mapping(name) or None
        if kind is Kind.OVERRIDES:
            return with_numbers(self._take(name)[1])
        if kind is Kind.INTEGER:
            number = self.number(name)
            if number is not None and not number.is_integer():
                raise ConfigError(f"{self._path}{name} must be a whole number.")
            return None if number is None else int(number)
        getters: dict[Kind, Callable[[str], object]] = {
            Kind.SWITCH: self.flag,
            Kind.NUMBER: self.number,
            Kind.PORT: self.port,
            Kind.CHOICE: self.word,
        }
        return getters.get(kind, self.text)(name)

    def child(self, *names: str) -> "Fields":
        label, value = self._take(*names)
        self._children.append(Fields({} if value is None else value, f"{label}."))
        return self._children[-1]

    def items(self, name: str) -> list[Any]:
        label, value = self._take(name)
        if value is not None and not isinstance(value, list):
            raise ConfigError(f"{label} must be a list.")
        return value or []

    def unread(self) -> Iterator[str]:
        """The keys that say something and were not used."""
        for key, value in self.data.items():
            if key not in self._read and value not in (None, "", [], {}):
                yield self._path + key
        for child in self._children:
            yield from child.unread()

    def mistakes(self, is_ours: bool) -> Iterator[str]:
        """A line for each misspelt key. A file that `is_ours` has no other client's keys, so any unknown one counts."""
        for key in self.data:
            if spelling(key) in self._asked or key in self._read or is_comment(key):
                continue
            if meant := meant_by(key, self._asked.values()):
                yield f"{self._path}{key} is not a setting. Did you mean {camel_case(meant)}?"
            elif is_ours:
                yield f"{self._path}{key} is not a setting of such a server."
        for child in self._children:
            yield from child.mistakes(is_ours)

    def repeated(self) -> list[str]:
        return self._repeated + [key for child in self._children for key in child.repeated()]

    def ignored(self) -> list[str]:
        return self._ignored + [line for child in self._children for line in child.ignored()]

    def _take(self, *names: str) -> tuple[str, Any]:
        present = [self._keys[spelling(name)] for name in names if self.has(name)]
        key = present[0] if present else names[0]
        self._read.add(key)
        return self._path + key, self.data.get(key)


def _as_text(label: str, value: object) -> str:
    if isinstance(value, str):
        return str(value)
    if isinstance(value, int):
        return json.dumps(value)
    raise ConfigError(f"{label} must be text.")


def given(**settings: object) -> Json:
    return {name: value for name, value in settings.items() if value is not None}
