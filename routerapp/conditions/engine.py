"""All that touches the CEL library."""

import re
from functools import cache
from typing import TYPE_CHECKING, Any

from routerapp.conditions.domains import domains
from routerapp.conditions.errors import ConditionError, UnreadableError
from routerapp.conditions.host import host
from routerapp.conditions.reads_only import reads_only
from routerapp.conditions.under import under

if TYPE_CHECKING:
    from cel_expr_python import cel

_TEXTS = ("user", "key", "client", "server", "tool")
_LISTS = ("groups", "seen")
VARIABLES = (*_TEXTS, *_LISTS, "args")

_PROBLEM = re.compile(r"ERROR: <input>:(?P<line>-?\d+):(?P<column>-?\d+): (?P<problem>.*)")
_UNDECLARED = re.compile(r"undeclared reference to '(.*?)'.*")
_NO_OVERLOAD = re.compile(r"found no matching overload for '[_@]?(.*?)_?' applied to '(.*)'")
_STATUS = re.compile(r"^[A-Z_]+: | \[[A-Z_]+\]$")


class WrongTypeError(UnreadableError):
    """A function was given a value of a type that it does not take."""


class Program:
    def __init__(self, text: str) -> None:
        try:
            self._expression = _environment().compile(text)
            result = self._expression.return_type().name()
            if result not in ("BOOL", "DYN"):
                raise ConditionError(f"The condition must be true or false, but its type is {result.lower()}.")
            # The first run plans the program, which two threads must not do at once.
            self._expression.eval(data={})
        except RuntimeError as error:
            raise ConditionError(_explained(str(error))) from None

    def serialized(self) -> bytes:
        return bytes(self._expression.serialize())

    def run(self, inputs: dict[str, Any]) -> bool:
        try:
            result = self._expression.eval(data=inputs).value()
        except Exception as error:  # too many iterations, and whatever else C++ throws
            raise UnreadableError(str(error)) from None
        if isinstance(result, bool):
            return result
        # A failure's value is its message.
        if isinstance(result, str) and result.startswith("UNKNOWN: No matching overloads"):
            raise WrongTypeError(result)
        raise UnreadableError("the condition failed, or is not a boolean")


def failure_of(function: str, literal: str) -> str | None:
    """What CEL says if `matches`, `timestamp` or `duration` cannot take this text."""
    call = "''.matches(user)" if function == "matches" else f"{function}(user)"
    result = _environment().compile(call).eval(data={"user": literal})
    return _STATUS.sub("", result.value()) if result.type().name() == "ERROR" else None


@cache
def _environment() -> "cel.Env":
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_strings

    text, boolean, texts = cel.Type.STRING, cel.Type.BOOL, cel.Type.List(cel.Type.STRING)
    holders = (text, cel.Type.LIST, cel.Type.MAP, cel.Type.NULL)
    overloads = {
        "under": [cel.Overload("under", boolean, [text, text], impl=under)],
        "host": [cel.Overload("host", text, [text], impl=host)],
        "reads_only": [cel.Overload("reads_only", boolean, [text, text], impl=reads_only)],
        "domains": [cel.Overload(f"domains_{each.name()}", texts, [each], impl=domains) for each in holders],
    }
    variables = dict.fromkeys(_TEXTS, text) | dict.fromkeys(_LISTS, texts) | {"args": cel.Type.Map(text, cel.Type.DYN)}
    return cel.NewEnv(
        variables=variables,
        extensions=[ext_strings.ExtStrings()],
        functions=[cel.FunctionDecl(name, each) for name, each in overloads.items()],
    )


def _explained(error: str) -> str:
    found = _PROBLEM.search(error)
    if found is None:
        return f"The condition is not valid: {_STATUS.sub('', error)}."
    problem = _STATUS.sub("", found["problem"])
    if name := _UNDECLARED.fullmatch(problem):
        problem = (
            f"{name[1]} is not known, or does not take these arguments. There are {', '.join(VARIABLES)}, and "
            "under(path, folder), domains(value), host(url) and reads_only(sql, dialect). "
            "Write an argument as args.NAME, and text in quotes"
        )
    elif call := _NO_OVERLOAD.fullmatch(problem):
        problem = f"{call[1]} does not take {call[2]}"
    line = "" if found["line"] == "1" else f"line {found['line']}, "
    return f"The condition is not valid at {line}column {found['column']}: {problem}."
