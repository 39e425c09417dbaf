"""openapi-core's verdict on a request, as it arrived. No code of the gateway's reads the document for it."""

from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

import yaml
from jsonschema_path import SchemaPath
from openapi_core import Config, OpenAPI
from openapi_core.datatypes import RequestParameters
from openapi_core.testing import MockRequest
from werkzeug.datastructures import Headers, ImmutableMultiDict

from routerapp.core.wire import Json
from tests.servers.rest import Received

_METHODS = ("get", "head", "post", "put", "patch", "delete", "options", "trace")
_SWAGGER_STYLES = {"csv": "form", "multi": "form", "ssv": "spaceDelimited", "pipes": "pipeDelimited"}


class Judge:
    def __init__(self, file: Path, base_url: str) -> None:
        document = yaml.load(file.read_bytes(), yaml.CSafeLoader)
        self._base_url = base_url
        self.operations = {}
        for path, item in document["paths"].items():
            item.pop("servers", None)
            for method in filter(item.__contains__, _METHODS):
                self.operations[f"{method.upper()} {path}"] = item[method]
                # Credentials come from a server's settings, and not from the arguments.
                item[method]["security"] = []
        if "swagger" in document:
            document = _as_openapi_3(document, list(self.operations.values()))
        document["servers"] = [{"url": base_url}]
        self._validator = OpenAPI(SchemaPath.from_dict(document), Config(spec_validator_cls=None)).request_validator

    def objection(self, route: str, received: Received) -> str:
        path, _, query = received.target.partition("?")
        request = MockRequest(self._base_url, received.method, path, data=received.body)
        request.body, request.content_type = received.body or None, received.headers.get("content-type", "")
        request.parameters = RequestParameters(
            query=ImmutableMultiDict(parse_qsl(query, keep_blank_values=True)), header=Headers(received.headers.items())
        )
        try:
            error = next(self._validator.iter_errors(request), None)
        except TypeError as crash:  # it cannot read a form whose field has a list of types
            return f"openapi-core itself failed: {crash}"
        if error:
            return f"{error} {error.__cause__ or ''}"[:300]
        found = self._validator.path_finder.find(received.method.lower(), self._base_url + path)  # type: ignore[attr-defined]
        taken_for = f"{received.method} {found.path_result.pattern}"
        return "" if taken_for == route else f"It was taken for {taken_for}."


def _as_openapi_3(swagger: Json, operations: list[Json]) -> Json:
    """openapi-core reads no Swagger 2.0. The schemas stay where they are, and only the parameters change shape."""
    shared = swagger.get("parameters", {})
    for place in (*swagger["paths"].values(), *operations):
        given = [shared.get(each.get("$ref", "").rpartition("/")[2], each) for each in place.get("parameters", [])]
        place["parameters"] = [_parameter(each) for each in given if each["in"] != "body"]
        for body in (each for each in given if each["in"] == "body"):
            content = {"application/json": {"schema": body["schema"]}}
            place["requestBody"] = {"required": body.get("required", False), "content": content}
    return {"openapi": "3.0.3", **{name: swagger.get(name, {}) for name in ("info", "paths", "definitions")}}


def _parameter(given: dict[str, Any]) -> Json:
    parameter = {name: given[name] for name in ("name", "in", "required") if name in given}
    schema = {name: value for name, value in given.items() if name not in parameter}
    kind = schema.pop("collectionFormat", "csv")
    style = {"style": _SWAGGER_STYLES[kind], "explode": kind == "multi"} if given["in"] == "query" else {}
    return parameter | style | {"schema": schema}
