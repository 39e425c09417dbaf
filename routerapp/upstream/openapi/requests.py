"""A call's arguments as an HTTP request below the base URL. Each argument stays one value."""

import re
from dataclasses import dataclass
from typing import Any

from routerapp.core.text import quoted
from routerapp.core.wire import Json, is_small
from routerapp.upstream.openapi.arguments import BODY, Reserved
from routerapp.upstream.openapi.bodies import other_fields
from routerapp.upstream.openapi.document import TEMPLATE
from routerapp.upstream.openapi.names import taken
from routerapp.upstream.openapi.operations import Api, Operation
from routerapp.upstream.openapi.routes import has_dot_segment, segments_of
from routerapp.upstream.openapi.styles import ArgumentError, check_count

_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_LONGEST_PATH, _LONGEST_QUERY = 8000, 60_000
_FEW_ROUTE_CHARACTERS = 50_000


@dataclass(frozen=True)
class HttpRequest:
    """`path` and `query` are escaped. The server's own headers and cookies are not among these."""

    method: str
    path: str
    query: str
    headers: dict[str, str]
    content: bytes | None


def is_quick(api: Api, name: str, arguments: Json) -> bool:
    """Whether `build` takes too little time to hold up other tenants."""
    return api.routes.characters < _FEW_ROUTE_CHARACTERS and is_small([arguments, api.operations[name].parameters])


def build(api: Api, name: str, arguments: Json, reserved: Reserved) -> HttpRequest:
    """Raises `ArgumentError`. It does not rely on validation, which a server may have turned off."""
    operation = api.operations[name]
    check_count([value for argument, value in arguments.items() if argument in operation.parameters])
    try:
        path = _path(operation, arguments)
        query = "&".join(filter(None, [operation.query, *_pairs(operation, "query", arguments, reserved)]))
        headers = {"accept": operation.accept} | _headers(operation, arguments)
        if cookies := _pairs(operation, "cookie", arguments, reserved):
            headers["cookie"] = "; ".join(cookies)
        content = None
        if (body := _body(operation, arguments)) is not None and operation.body:
            headers["content-type"], content = operation.body.encoded(body)
    except UnicodeEncodeError:
        raise ArgumentError("An argument is not valid Unicode.") from None
    if len(query) > _LONGEST_QUERY:
        raise ArgumentError(f"The request's query would be longer than {_LONGEST_QUERY:,} characters.")
    if rival := api.routes.rival(name, operation.method, path):
        raise ArgumentError(f"With these arguments the path is that of another operation, {rival}.")
    return HttpRequest(operation.method, path, query, headers, content)


def _path(operation: Operation, arguments: Json) -> str:
    texts = {}
    for argument, parameter in operation.parameters.items():
        if parameter.place != "path":
            continue
        value = arguments.get(argument)
        texts[parameter.style.name] = text = "" if value is None else parameter.style.in_path(value)
        if not segments_of(text):
            raise ArgumentError(f"{argument} is part of the path, so it needs a value.")
    if sum(len(texts[name]) for name in TEMPLATE.findall(operation.path)) > _LONGEST_PATH:
        raise ArgumentError(f"The request's path would be longer than {_LONGEST_PATH:,} characters.")
    path = TEMPLATE.sub(lambda match: texts[match[1]], operation.path)
    if has_dot_segment(path):
        raise ArgumentError('An argument in the path cannot be "." or "..", or hold one between slashes.')
    return path


def _given(operation: Operation, place: str, arguments: Json) -> Json:
    """Null stands for an argument that is left out."""
    named = (name for name, parameter in operation.parameters.items() if parameter.place == place)
    return {name: arguments[name] for name in named if arguments.get(name) is not None}


def _pairs(operation: Operation, place: str, arguments: Json, reserved: Reserved) -> list[str]:
    """An exploded object chooses its own names, which must not be those of other values."""
    declared = {each.style.name for each in operation.parameters.values() if each.place == place}
    # Rails and servlets read the query and the body as one set of names.
    if place == "query" and operation.body and operation.body.is_spread:
        declared |= operation.body.properties
    others = taken(declared | reserved.with_query(operation.query).pair_names(place))
    written: list[str] = []
    for argument, value in _given(operation, place, arguments).items():
        style = operation.parameters[argument].style
        pairs = style.pairs(value)
        if isinstance(value, dict) and not others.isdisjoint(other_fields(style.name, pairs)):
            raise ArgumentError(f"A key in {argument} is the name of another parameter.")
        written += map("=".join, pairs)
    return written


def _headers(operation: Operation, arguments: Json) -> dict[str, str]:
    headers = {}
    for argument, value in _given(operation, "header", arguments).items():
        style = operation.parameters[argument].style
        headers[style.name.lower()] = text = style.in_header(value).encode().decode()
        if _CONTROL.search(text):
            raise ArgumentError(
                f"{argument} is sent as a header, so it cannot hold a line break or a control character."
            )
    return headers


def _body(operation: Operation, arguments: Json) -> Any:
    body = operation.body
    rest = {name: value for name, value in arguments.items() if name not in operation.parameters}
    if body and body.is_spread:
        unknown = [name for name in rest if name not in body.properties] if body.is_closed else []
        value = rest if rest or body.is_required else None
    else:
        unknown = [name for name in rest if name != BODY or not body]
        value = rest.get(BODY)
    if unknown:
        raise ArgumentError(f"The operation has no argument {quoted(unknown[0])}.")
    return value
