"""An admin's changes to one tool: the name and description that are shown, and arguments that no caller can set."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from routerapp.catalog.schemas.hiding import declared_arguments, without_arguments
from routerapp.catalog.schemas.validation import Checker, InvalidArgumentsError
from routerapp.catalog.schemas.walk import DEFINITIONS
from routerapp.core.tasks import computed_once
from routerapp.core.text import label
from routerapp.core.wire import Json, as_object, compact, decode, decode_stored

USER = "${user}"

# As in `owner[0]` and `owner.login`, which some servers read as parts of `owner`.
_PART = re.compile(r"(?<=\w)[\[.]")


@dataclass(frozen=True)
class Override:
    name: str = ""
    description: str = ""
    # As JSON text, because to Python a value of 1 equals one of true.
    fixed_text: str = "{}"

    @computed_once
    def fixed(self) -> Json:
        return as_object(decode_stored(self.fixed_text))

    @computed_once
    def names_the_user(self) -> bool:
        return USER in self.fixed_text

    def reshaped(self, definition: Json) -> Json:
        shown = dict(definition)
        if self.name:
            shown["name"] = self.name
            # A client would show the server's title in place of the new name.
            shown.pop("title", None)
            if isinstance(hints := shown.get("annotations"), dict):
                shown["annotations"] = {name: hint for name, hint in hints.items() if name != "title"}
        if self.description:
            shown["description"] = self.description
        if self.fixed:
            shown["inputSchema"] = without_arguments(as_object(definition.get("inputSchema")), self.fixed)
        return shown

    def values_for(self, user: str) -> Json:
        return as_object(_filled(self.fixed, user)) if self.names_the_user else self.fixed

    def unfixed(self, given: Json, declared: Collection[str]) -> Json:
        """Without the fixed arguments, nor any undeclared one that a server might take for one of them."""
        return {
            name: value
            for name, value in given.items()
            if name not in self.fixed and (name in declared or self._spellings.isdisjoint(_readings(name)))
        }

    def misfit(self, schema: Json, check_values: bool) -> str:
        """Why its fixed arguments do not fit the server's schema for the tool, if they do not."""
        if not self.fixed:
            return ""
        properties = as_object(schema.get("properties"))
        left = declared_arguments(without_arguments(schema, self.fixed))
        for name in self.fixed:
            if name not in properties:
                return f"the tool has no argument {label(name)}"
            if name in left:
                return f"{label(name)} cannot be taken out of the tool's schema"
        return self._misfit_of_values(schema) if check_values else ""

    def _misfit_of_values(self, schema: Json) -> str:
        checker = Checker({key: schema[key] for key in ("$schema", "properties", *DEFINITIONS) if key in schema})
        for name, value in self.fixed.items():
            if USER not in compact(value) and not _fits(checker, {name: value}):
                is_text = isinstance(value, int | float) and _fits(checker, {name: compact(value)})
                advice = ", which is text and so needs double quotes" if is_text else ""
                return f"the tool's schema refuses the value of {label(name)}{advice}"
        return ""

    @computed_once
    def _spellings(self) -> frozenset[str]:
        return frozenset(map(_folded, self.fixed))


NO_OVERRIDE = Override()


def overrides_from(own: Mapping[str, Json], library: Mapping[str, Json]) -> dict[str, Override]:
    """From a server's setting and its library entry's. A tenant may reword a tool, but the entry's values stay."""
    pairs = {tool: (own.get(tool, {}), library.get(tool, {})) for tool in (*library, *own)}
    return {
        tool: Override(
            ours.get("name") or theirs.get("name", ""),
            ours.get("description") or theirs.get("description", ""),
            compact(ours.get("fixed", {}) | theirs.get("fixed", {})),
        )
        for tool, (ours, theirs) in pairs.items()
    }


def typed_value(text: str) -> Any:
    """A fixed value as a person types it: JSON, or else plain text. Raises ValueError for JSON with a slip in it."""
    try:
        return decode(text)
    except ValueError:
        if text.lstrip().startswith(("{", "[", '"')):
            raise
        return text


def _fits(checker: Checker, arguments: Json) -> bool:
    """A repaired value differs from the one that would be sent."""
    try:
        return checker.check(arguments) == arguments
    except InvalidArgumentsError:
        return False


def _filled(value: Any, user: str) -> Any:
    if isinstance(value, dict):
        return {_filled(name, user): _filled(item, user) for name, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, user) for item in value]
    return value.replace(USER, user) if isinstance(value, str) else value


def _readings(name: str) -> tuple[str, str]:
    return _folded(name), _folded(_PART.split(name, maxsplit=1)[0])


def _folded(name: str) -> str:
    """Go matches names in any case, protobuf takes `userId` for `user_id`, and C stops at a NUL."""
    plain = unicodedata.normalize("NFKD", name.partition("\0")[0]).upper().casefold()
    return "".join(filter(str.isalnum, plain))
