"""Arguments checked against a tool's schema, after undoing the quoting that some clients add."""

import json
from contextlib import suppress
from typing import Any

import jsonschema_rs
from jsonschema_rs import ValidationError

from routerapp.catalog.schemas.effort import Effort
from routerapp.catalog.schemas.leniency import relaxed, without_optional_nulls
from routerapp.catalog.schemas.pattern_cost import BACKTRACK_LIMIT
from routerapp.catalog.schemas.problems import Path, describe, is_undecided, places_for_no_string
from routerapp.core.errors import ToolcribError
from routerapp.core.text import clip, well_formed_json
from routerapp.core.wire import Json, TooDeepError, as_list, as_object, compact, decode, decode_stored

_PATTERNS = jsonschema_rs.FancyRegexOptions(backtrack_limit=BACKTRACK_LIMIT)
_MAX_OUTLINED = 100
_MAX_QUOTING_DEPTH = 4


class InvalidArgumentsError(ToolcribError):
    """Names each problem by its path. It is stored in the audit row, so it quotes no value."""

    def __init__(self, problems: str) -> None:
        super().__init__(f"Invalid arguments: {problems}.")


def as_arguments(given: object) -> Json:
    """An object, from one, from its JSON text, or from nothing."""
    if isinstance(given, str):
        try:
            given = decode(given) if given.strip() else None
        except ValueError as error:
            where = f" ({error})" if isinstance(error, json.JSONDecodeError | TooDeepError) else ""
            raise InvalidArgumentsError(f"arguments must be a JSON object, and this is not valid JSON{where}") from None
    if given is None:
        return {}
    if not isinstance(given, dict):
        raise InvalidArgumentsError("arguments must be a JSON object")
    return given


def unwrapped(given: object) -> object:
    """The object that JSON text stands for, since an audit row masks secrets by their names. Else what was given."""
    try:
        return as_arguments(given) if isinstance(given, str) else given
    except InvalidArgumentsError:
        return given


class Checker:
    """A compiled schema. One that cannot be compiled has a `problem`, and lets any object through."""

    def __init__(self, schema: Json) -> None:
        self.problem: str | None = None
        self._validator: jsonschema_rs.Validator | None = None
        self._schema = relaxed(well_formed_json(schema))
        self._effort = Effort(self._schema)
        if self._effort.too_complex:
            self.problem = "Its schema is too large or too tangled to check quickly."
            return
        try:
            self._validator = _compiled(self._schema)
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            self.problem = _why_unusable(error)

    def check(self, given: object) -> Json:
        arguments = as_arguments(given)
        errors = self._errors(arguments)
        for _ in range(_MAX_QUOTING_DEPTH):
            if not errors or (unquoted := _unquoted(arguments, places_for_no_string(errors))) is None:
                break
            arguments, errors = unquoted, self._errors(unquoted)
        if errors:
            raise InvalidArgumentsError(describe(errors))
        return arguments

    def _errors(self, arguments: Json) -> list[ValidationError]:
        if self._validator is None:
            return []
        is_quick = self._effort.is_quick(arguments)
        with suppress(ValueError):  # the validator cannot read a lone surrogate
            if is_quick and self._validator.is_valid(arguments):
                return []
        readable = without_optional_nulls(self._schema, well_formed_json(arguments)) if is_quick else arguments
        if is_quick and self._effort.can_list_errors(readable):
            return [error for error in self._validator.iter_errors(readable) if not is_undecided(error)]
        errors = self._outline_errors(arguments)
        if is_quick and not errors and not self._validator.is_valid(readable):
            raise InvalidArgumentsError("they do not fit the schema, and are too large to say where")
        return errors

    def _outline_errors(self, arguments: Json) -> list[ValidationError]:
        """Check only which arguments are present, and their types. The server checks the rest."""
        properties = as_object(self._schema.get("properties"))
        if "$ref" in self._schema:  # old drafts ignore what stands beside a reference
            return []
        present = {name for name, value in arguments.items() if value is not None}
        present |= arguments.keys() & map(str, as_list(self._schema.get("required")))
        given = {name: as_object(schema) for name, schema in properties.items() if name in present}
        typed = {name: {"type": each["type"]} for name, each in given.items() if "type" in each and "$ref" not in each}
        required = as_list(self._schema.get("required"))[:_MAX_OUTLINED]
        outline = _compiled({"properties": typed, "required": required})
        return list(
            outline.iter_errors({name: _empty_like(arguments[name]) for name in {*typed, *required} & {*arguments}})
        )


def _compiled(schema: Json) -> jsonschema_rs.Validator:
    return jsonschema_rs.validator_for(
        schema, offline=True, validate_formats=False, mask="value", pattern_options=_PATTERNS
    )


def _empty_like(value: object) -> object:
    """A small value of the same type."""
    return type(value)() if isinstance(value, str | list | dict) else value


def _why_unusable(error: Exception) -> str:
    reason = clip(str(error).partition("\n")[0], 200)
    if "retrieving it failed" in reason or "not present in a registry" in reason:
        return "Its schema refers to a URL or a file, which is never fetched."
    place = "/".join(map(str, getattr(error, "instance_path", ())))
    return f"Its schema is invalid{f' at {clip(place, 100)}' if place else ''}: {reason}"


def _unquoted(arguments: Json, places: set[Path]) -> Json | None:
    """A copy with the JSON text at these places parsed, or None if there was none to parse."""
    if not places:
        return None
    result, changed = decode_stored(compact(arguments)), False
    for place in filter(None, places):
        with suppress(LookupError, ValueError):
            container, key = _locate(result, place)
            if isinstance(container[key], str) and not isinstance(value := decode(container[key]), str):
                container[key], changed = value, True
    return result if changed else None


def _locate(node: Any, place: Path) -> tuple[Any, str | int]:
    # The validator reports the property "0" as the index 0.
    key = str(place[0]) if isinstance(node, dict) else place[0]
    return (node, key) if len(place) == 1 else _locate(node[key], place[1:])
