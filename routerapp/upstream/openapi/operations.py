"""Each of a document's operations as a tool, with what it takes to make its request."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from urllib.parse import quote

from routerapp.core.limits import MAX_TOOLS_PER_SERVER
from routerapp.core.text import clip, quoted
from routerapp.core.wire import Json, as_list, as_object, as_text
from routerapp.upstream.errors import UpstreamError
from routerapp.upstream.openapi import swagger
from routerapp.upstream.openapi.arguments import Arguments, Parameter, Reserved
from routerapp.upstream.openapi.bodies import Body, is_json
from routerapp.upstream.openapi.document import TEMPLATE, Document, UnconvertibleError, server_of
from routerapp.upstream.openapi.routes import Routes, has_dot_segment
from routerapp.upstream.openapi.schemas import Schemas

# TRACE is not among them, since its answer is the request, with the server's credentials.
_METHODS = ("get", "head", "post", "put", "patch", "delete", "options")
_LONGEST_NAME = 120
_LONGEST_PATH = 2000


@dataclass(frozen=True)
class Operation:
    method: str
    # Escaped, with a `{name}` for each parameter.
    path: str
    # What the document's path has after a `?`.
    query: str
    # By the argument's name.
    parameters: dict[str, Parameter]
    body: Body | None
    accept: str


class Api:
    """A converted document. `left_out` has the reason for each operation that is not among the tools."""

    def __init__(self, document: Document, reserved: Reserved) -> None:
        self.server = document.server
        info = as_object(document.root.get("info"))
        self.info = {"name": clip(as_text(info.get("title")), 200), "version": clip(str(info.get("version", "")), 200)}
        self.tools: list[Json] = []
        self.operations: dict[str, Operation] = {}
        self.left_out: dict[str, str] = {}
        self.routes = Routes()
        found = list(self._operations_in(document))
        converter = _Converter(document, reserved)
        for number, (method, path, item) in enumerate(found):
            name = self._name_for(method, path, item[method], number)
            self.routes.add(method.upper(), path, name)
            try:
                tool, self.operations[name] = converter.convert(method, path, item)
                self.tools.append({"name": name, **tool})
            except UnconvertibleError as error:
                self.left_out[name] = str(error)

    def _operations_in(self, document: Document) -> Iterator[tuple[str, str, Json]]:
        count = 0
        for path, given in as_object(document.root.get("paths")).items():
            if path.startswith("x-"):
                continue
            try:
                item = document.resolved(given)
            except UnconvertibleError as error:
                item, self.left_out[clip(path, _LONGEST_NAME)] = {}, str(error)
            methods = [method for method in item if method in _METHODS and isinstance(item[method], dict)]
            count += len(methods)
            if count + len(self.left_out) > MAX_TOOLS_PER_SERVER:
                raise UpstreamError(f"The document has more than the limit of {MAX_TOOLS_PER_SERVER:,} operations.")
            yield from ((method, path, item) for method in methods)

    def _name_for(self, method: str, path: str, operation: Json, number: int) -> str:
        given, by_route = _as_name(as_text(operation.get("operationId"))), _as_name(method + path.replace("}", ""))
        # No other name can hold two dots in a row.
        names = (given, by_route, f"{by_route}..{number}")
        return next(name for name in names if name and name not in self.operations and name not in self.left_out)


class _Converter:
    def __init__(self, document: Document, reserved: Reserved) -> None:
        self._document, self._reserved = document, reserved
        self._schemas = Schemas(document)
        self._base_path = _path_of(document.server)

    def convert(self, method: str, route: str, item: Json) -> tuple[Json, Operation]:
        operation = item[method]
        path, _, query = route.partition("#")[0].partition("?")
        if not path.startswith("/") or has_dot_segment(path) or len(route) > _LONGEST_PATH or "{" in query:
            raise UnconvertibleError(f"Its path, {quoted(route)}, is not a plain path below the base URL.")
        own_server = server_of(operation) or server_of(item)
        if own_server and _path_of(own_server) != self._base_path:
            raise UnconvertibleError(f"It has a base URL of its own, {quoted(own_server)}.")
        parameters, body = self._parameters_and_body(item, operation)
        arguments = Arguments(self._document, self._schemas, self._reserved.with_query(query))
        arguments.add(TEMPLATE.findall(path), parameters, body)
        tool = {
            "description": _description(method, route, operation),
            "inputSchema": arguments.schema(),
            **({"annotations": {"readOnlyHint": True}} if method in ("get", "head") else {}),
        }
        self._document.spend(len(tool["description"]))
        # Splitting leaves the parameters' names at the odd places.
        pieces = (f"{{{text}}}" if place % 2 else _escaped(text) for place, text in enumerate(TEMPLATE.split(path)))
        return tool, Operation(
            method=method.upper(),
            path="".join(pieces),
            query=_escaped(query),
            parameters=arguments.parameters,
            body=arguments.body,
            accept=self._accept(operation),
        )

    def _parameters_and_body(self, item: Json, operation: Json) -> tuple[list[Json], Json]:
        """An operation's parameter replaces its path's."""
        document = self._document
        declared = [document.resolved(each) for place in (item, operation) for each in as_list(place.get("parameters"))]
        if not all(as_text(each.get("name")) and as_text(each.get("in")) for each in declared):
            raise UnconvertibleError('One of its parameters lacks a "name" or an "in".')
        document.spend(sum(len(each["name"]) for each in declared))
        parameters = list({(each["in"], each["name"]): each for each in declared}.values())
        if document.is_swagger:
            return swagger.upgraded(parameters, operation.get("consumes", document.root.get("consumes")))
        return parameters, document.resolved(operation.get("requestBody"))

    def _accept(self, operation: Json) -> str:
        """JSON where there is a choice. The operation may name its own kind of JSON."""
        offered = list(as_list(operation.get("produces", self._document.root.get("produces")))[:20])
        for status, response in islice(as_object(operation.get("responses")).items(), 20):
            if status.startswith("2"):
                offered += islice(as_object(as_object(response).get("content")), 20)
        plain = (each for each in offered if re.fullmatch(r"[ -~]{1,200}", as_text(each)))
        return f"{next(filter(is_json, plain), 'application/json')}, */*;q=0.8"


def _description(method: str, route: str, operation: Json) -> str:
    """It ends in the route, so that a pinned tool cannot be pointed at another one unnoticed."""
    summary, description = (as_text(operation.get(field)).strip() for field in ("summary", "description"))
    lines = ["" if description.startswith(summary.rstrip(".")) else summary, description]
    lines += ["Deprecated." if operation.get("deprecated") is True else "", f"{method.upper()} {route}"]
    return "\n".join(filter(None, lines))


def _as_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+|\.{2,}", "_", text[:_LONGEST_PATH])[:_LONGEST_NAME].removesuffix("_")


def _escaped(text: str) -> str:
    return quote(text, safe="/:@!$&'()*+,;=%")


def _path_of(server: str) -> str:
    return re.sub(r"\A[^/]*//[^/]*", "", server).strip("/")
