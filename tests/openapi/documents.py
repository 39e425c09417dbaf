"""Small OpenAPI documents."""

import json

from routerapp.upstream.openapi.arguments import Reserved
from routerapp.upstream.openapi.document import Document
from routerapp.upstream.openapi.operations import Api
from routerapp.upstream.openapi.requests import build

TEXT = {"type": "string"}


def document(paths, version="3.0.3", **fields):
    return {"openapi": version, "info": {"title": "Shop", "version": "1"}, "paths": paths, **fields}


def parameter(name, place="query", schema=TEXT, **fields):
    return {"name": name, "in": place, "schema": schema, **fields}


def operation(name, *parameters, body=None, media="application/json", encoding=None, **fields):
    content = {media: {"schema": body, "encoding": encoding or {}}}
    request = {} if body is None else {"requestBody": {"required": True, "content": content}}
    return {"operationId": name, "parameters": list(parameters), **request, **fields}


def ref(name, kind="schemas"):
    return {"$ref": f"#/components/{kind}/{name}"}


def converted(source):
    return Api(Document(source if isinstance(source, bytes) else json.dumps(source).encode()), Reserved())


def schema_of(api, name):
    return next(tool["inputSchema"] for tool in api.tools if tool["name"] == name)


def request_for(api, tool, /, **arguments):
    return build(api, tool, arguments, Reserved())
