"""The validator's errors, read for what a caller should change. No argument's value is ever quoted."""

import re
from collections.abc import Iterable, Iterator

from jsonschema_rs import ValidationError, ValidationErrorKind

from routerapp.core.text import clip, label
from routerapp.core.wire import compact

Path = tuple[str | int, ...]

_MAX_LISTED = 20
_MAX_PROBLEM_LENGTH = 300
_Kind = ValidationErrorKind
_CHARACTER_CLASS = re.compile(r"\\[wdsb]", re.IGNORECASE)


def describe(errors: Iterable[ValidationError]) -> str:
    problems = _all_problems(errors)
    more = f"; and {len(problems) - _MAX_LISTED} more" if len(problems) > _MAX_LISTED else ""
    return "; ".join(clip(problem, _MAX_PROBLEM_LENGTH) for problem in problems[:_MAX_LISTED]) + more


def is_undecided(error: ValidationError) -> bool:
    """Whether the server's own regular expressions may well accept what ours did not."""
    kind = error.kind
    if isinstance(kind, _Kind.Pattern):
        # In Python and Rust, unlike in JSON Schema, classes such as \w match beyond ASCII.
        return not str(error.instance).isascii() and bool(_CHARACTER_CLASS.search(kind.pattern))
    if isinstance(kind, _Kind.BacktrackLimitExceeded | _Kind.RegexEngineFailure):
        return True
    return any(all(map(is_undecided, branch)) for branch in _branches(error))


def places_for_no_string(errors: Iterable[ValidationError]) -> set[Path]:
    """Where a string was given and the schema allows none at all."""
    places: set[Path] = set()
    for error in errors:
        if _wanted_types(error):
            if isinstance(error.instance, str):
                places.add(tuple(error.instance_path))
        elif branches := _likely_branches(error):
            places |= set.intersection(*map(places_for_no_string, branches))
        elif (choices := _choices(error)) and not any(isinstance(choice, str) for choice in choices):
            places.add(tuple(error.instance_path))
    return places


def _all_problems(errors: Iterable[ValidationError]) -> list[str]:
    return list(dict.fromkeys(problem for error in errors for problem in _problems(error)))


def _problems(error: ValidationError) -> Iterator[str]:
    path, kind = tuple(error.instance_path), error.kind
    if isinstance(kind, _Kind.Required):
        yield f"{_spelled((*path, kind.property))} is required"
    elif isinstance(kind, _Kind.AdditionalProperties | _Kind.UnevaluatedProperties):
        yield from (f"{_spelled((*path, name))} is not a known property" for name in kind.unexpected)
    elif types := _wanted_types(error):
        yield f"{_spelled(path)} must be of type {' or '.join(types)}"
    elif choices := _choices(error):
        yield f"{_spelled(path)} must be {' or '.join(map(compact, choices))}"
    elif len(branches := _likely_branches(error)) == 1:
        yield from _all_problems(branches[0])
    elif branches:
        yield "either " + ", or ".join(" and ".join(_all_problems(branch)) for branch in branches)
    else:
        yield f"{_spelled(path)}: {error.message}"


def _choices(error: ValidationError) -> list[object]:
    kind = error.kind
    if isinstance(kind, _Kind.Enum):
        return list(kind.options)
    return [kind.expected_value] if isinstance(kind, _Kind.Constant) else []


def _branches(error: ValidationError) -> list[list[ValidationError]]:
    kind = error.kind
    return kind.context if isinstance(kind, _Kind.AnyOf | _Kind.OneOfNotValid) else []


def _wanted_types(error: ValidationError) -> list[str]:
    """The types that would do, when the value's type is what is wrong."""
    if isinstance(kind := error.kind, _Kind.Type):
        return kind.types
    wanted = [_types_wanted_at(error, branch) for branch in _branches(error)]
    return list(dict.fromkeys(name for names in wanted for name in names)) if all(wanted) else []


def _types_wanted_at(union: ValidationError, branch: list[ValidationError]) -> list[str]:
    return [name for error in branch if error.instance_path == union.instance_path for name in _wanted_types(error)]


def _likely_branches(union: ValidationError) -> list[list[ValidationError]]:
    """The alternatives that the caller can have meant: of the value's type, and not ruled out by a tag property."""
    of_type = [branch for branch in _branches(union) if not _types_wanted_at(union, branch)]
    depth = len(union.instance_path) + 1
    tagged = [
        branch
        for branch in of_type
        if not any(len(error.instance_path) == depth and len(_choices(error)) == 1 for error in branch)
    ]
    return tagged or of_type


def _spelled(path: Path) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{label(clip(step, 60))}" for step in path)
    return "".join(steps).removeprefix(".") or "arguments"
