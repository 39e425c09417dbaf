"""Writes the condition for a simple test of arguments, so that a form can ask for it in words."""

import json
import re
from collections.abc import Mapping, Sequence
from enum import StrEnum

from routerapp.conditions.errors import ConditionError
from routerapp.core.wire import Json, as_object

_NAME = re.compile("[A-Za-z_][A-Za-z0-9_]*")
_KEYWORDS = ("true", "false", "null", "in")
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?")


class Check(StrEnum):
    READS_ONLY = "reads_only"
    DOMAINS = "domains"
    UNDER = "under"
    HOST = "host"
    ONE_OF = "one_of"
    NONE_OF = "none_of"
    AT_MOST = "at_most"


def write_condition(check: Check, arguments: Mapping[str, Json], values: Sequence[str]) -> str:
    """It holds if the call gives at least one of the arguments, and each that it gives passes.

    `arguments` has the schema of each, which says whether it is a list, and of what.
    """
    if check in (Check.READS_ONLY, Check.AT_MOST) and len(values) != 1:
        raise ConditionError("Give one value.")
    tests = {name: _test(check, _argument(name), schema, values) for name, schema in arguments.items()}
    # An empty list of recipients would pass, though a server may then reply to whoever wrote.
    filled = {name: f"domains({_argument(name)}) != []" for name in tests} if check == Check.DOMAINS else {}
    if len(tests) == 1:
        return " && ".join([*filled.values(), *tests.values()])
    given = " || ".join(f"({_has(name)} && {filled[name]})" if filled else _has(name) for name in tests)
    return "\n&& ".join([f"({given})", *(f"(!{_has(name)} || {test})" for name, test in tests.items())])


def domains_named_in(condition: str) -> list[str]:
    """Those that `write_condition` was given."""
    found = re.search(r"\.all\(d, d in \[([^]]*)\]\)", condition)
    return re.findall('"([^"]*)"', found[1]) if found else []


def _test(check: Check, value: str, schema: Json, values: Sequence[str]) -> str:
    types = _types(schema)
    if check == Check.DOMAINS:
        domains = [each.lower().removeprefix("@") for each in values]
        return f"domains({value}).all(d, d in {_literal(domains)})"
    if types == {"array"}:
        return f"{value}.all(item, {_test(check, 'item', as_object(schema.get('items')), values)})"
    match check:
        case Check.READS_ONLY:
            return f"reads_only({value}, {_literal(values[0].lower())})"
        case Check.UNDER:
            tests = [f"under({value}, {_literal(folder)})" for folder in values]
            return tests[0] if len(tests) == 1 else f"({' || '.join(tests)})"
        case Check.HOST:
            return f"host({value}) in {_literal([each.lower() for each in values])}"
        case Check.AT_MOST:
            return f"{value} <= {_typed(values[0], {'number'})}"
    among = f"{value} in [{', '.join(_typed(each, types) for each in values)}]"
    return among if check == Check.ONE_OF else f"!({among})"


def _types(schema: Json) -> set[str]:
    """Without null, which is how a schema says that an argument is optional."""
    branches = schema.get("anyOf") or schema.get("oneOf")
    if isinstance(branches, list):
        return {name for branch in branches for name in _types(as_object(branch))}
    declared = schema.get("type")
    names = declared if isinstance(declared, list) else [declared]
    return {name for name in names if isinstance(name, str) and name != "null"}


def _typed(text: str, types: set[str]) -> str:
    if types == {"boolean"}:
        if text.lower() not in ("true", "false"):
            raise ConditionError(f"{text!r} is not true or false.")
        return text.lower()
    if types and types <= {"number", "integer"}:
        if not _NUMBER.fullmatch(text):
            raise ConditionError(f"{text!r} is not a number, such as 1000 or 2.5.")
        return text
    return _literal(text)


def _argument(name: str) -> str:
    return f"args.{name}" if _is_plain(name) else f"args[{_literal(name)}]"


def _has(name: str) -> str:
    return f"has(args.{name})" if _is_plain(name) else f"({_literal(name)} in args)"


def _is_plain(name: str) -> bool:
    return bool(_NAME.fullmatch(name)) and name not in _KEYWORDS


def _literal(value: str | list[str]) -> str:
    return json.dumps(value, ensure_ascii=False)
