"""A pending change to a server's headers or to its environment."""

import re
from collections.abc import Mapping

from django.core.exceptions import ValidationError

from routerapp.core.masking import MASK
from routerapp.core.wire import Json
from tenants.models import EnvironmentValue, Header, Server

_ONLY_PLACEHOLDER = re.compile(r"((Bearer|Basic|[Tt]oken) )?\$\{(personal|input):\w+\}")

BLANK_SECRET = "The new value is only spaces, so it would erase the stored one. Enter a value, or remove it."


def is_blank_over(given: str, stored: str) -> bool:
    return given.isspace() and bool(stored.strip())


def values_of(server: Server) -> list["ValuesEdit"]:
    """Its headers, then its environment."""
    return [
        ValuesEdit(field, model, {row.name: row.value for row in getattr(server, field).all()} if server.pk else {})
        for field, model in (("headers", Header), ("env", EnvironmentValue))
    ]


class ValuesEdit:
    def __init__(self, field: str, model: type[Header | EnvironmentValue], stored: Mapping[str, str]) -> None:
        self.field, self.model = field, model
        self.before = dict(stored)
        self.after = dict(self.before)
        self._entered: set[str] = set()

    def apply(self, given: object) -> None:
        """Take the whole new mapping, in which the mask stands for the stored value."""
        given = {} if given is None else given
        if not isinstance(given, Mapping) or not all(isinstance(text, str) for pair in given.items() for text in pair):
            raise ValidationError({self.field: "Give an object whose values are strings."})
        stored = {self._identity(name): value for name, value in self.before.items()}
        if len({self._identity(name) for name in given}) < len(given):
            raise ValidationError({self.field: "Two headers have the same name."})
        if missing := [name for name, value in given.items() if value == MASK and self._identity(name) not in stored]:
            raise ValidationError({self.field: f"{missing[0]!r} has no stored value to keep. Enter its value."})
        for name, value in given.items():
            if is_blank_over(value, stored.get(self._identity(name), "")):
                raise ValidationError({self.field: f"{name}: {BLANK_SECRET}"})
        self._entered = {name for name, value in given.items() if value != MASK}
        self.after = {name: given[name] if name in self._entered else stored[self._identity(name)] for name in given}
        self._validate()

    def drop_kept(self) -> list[str]:
        """Leave out each secret that was not entered in this change, and return their names."""
        kept = {name: value for name, value in self.after.items() if name not in self._entered}
        dropped = [name for name, value in kept.items() if not _ONLY_PLACEHOLDER.fullmatch(value)]
        self.after = {name: value for name, value in self.after.items() if name not in dropped}
        return dropped

    @property
    def details(self) -> Json:
        return {
            f"{self.field}.{name}": {
                "old": MASK if name in self.before else None,
                "new": MASK if name in self.after else None,
            }
            for name in self.before | self.after
            if self.before.get(name) != self.after.get(name)
        }

    def save(self, server: Server) -> None:
        rows = getattr(server, self.field)
        rows.filter(name__in=self.before.keys() - self.after.keys()).delete()
        for name, value in self.after.items():
            if self.before.get(name) != value:
                rows.update_or_create(name=name, defaults={"value": value})

    def _identity(self, name: str) -> str:
        return name.lower() if self.model is Header else name

    def _validate(self) -> None:
        problems = []
        for name, value in self.after.items():
            try:
                self.model(name=name, value=value).clean_fields(exclude=["server"])
            except ValidationError as error:
                # A name that is refused may be a whole "Name: secret" line, so it is not repeated.
                label = "" if "name" in error.error_dict else f"{name}: "
                problems += [label + message for message in error.messages]
        if problems:
            raise ValidationError({self.field: problems})
