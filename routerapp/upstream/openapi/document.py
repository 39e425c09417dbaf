"""A document's bytes, its references, and the address that it gives for its API."""

import json
import os
import re
import stat
from typing import Any

from routerapp.catalog.schemas.walk import target
from routerapp.core import wire, yaml_json
from routerapp.core.limits import MAX_DOCUMENT_BYTES, MAX_LISTING_BYTES, MIB
from routerapp.core.text import quoted, well_formed_json
from routerapp.core.wire import Json, as_list, as_object, as_text
from routerapp.upstream.errors import UpstreamError

DOCUMENT_TOO_LARGE = f"The OpenAPI document is larger than the limit of {MAX_DOCUMENT_BYTES // MIB} MiB."
TEMPLATE = re.compile(r"\{([^{}]+)\}")

_LONGEST_CHAIN = 20
_LONGEST_URL = 2000


class UnconvertibleError(Exception):
    """Why one operation is left out."""


def read_file(path: str) -> bytes:
    try:
        # Opening a pipe would otherwise wait for its writer.
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                raise UpstreamError("The OpenAPI document is not a regular file.")
            data = file.read(MAX_DOCUMENT_BYTES + 1)
    except OSError as error:
        raise UpstreamError(f"Cannot read the OpenAPI document {path}: {error.strerror}.") from None
    if len(data) > MAX_DOCUMENT_BYTES:
        raise UpstreamError(DOCUMENT_TOO_LARGE)
    return data


class Document:
    """Raises `UpstreamError` if the bytes are not an OpenAPI document."""

    def __init__(self, data: bytes) -> None:
        self.root = as_object(well_formed_json(_parsed(data)))
        self.is_swagger = str(self.root.get("swagger")).startswith("2")
        if not self.is_swagger and not str(self.root.get("openapi")).startswith("3"):
            raise UpstreamError(
                'This is not an OpenAPI document: it has neither "openapi": "3.x" nor "swagger": "2.0".'
            )
        self._spent = 0

    def spend(self, characters: int) -> None:
        """References let a small document stand for a huge one, so conversion counts what it reads and makes."""
        self._spent += characters
        if self._spent > MAX_LISTING_BYTES:
            raise UpstreamError(
                f"With its references filled in, the document passes the limit of {MAX_LISTING_BYTES // MIB} MiB."
            )

    def target(self, reference: object) -> Any:
        self.spend(len(as_text(reference)))
        if not as_text(reference).startswith("#"):
            raise UnconvertibleError(f"It refers to {quoted(as_text(reference))}, which is not fetched.")
        if (found := target(self.root, reference)) is None:
            raise UnconvertibleError(f"It refers to {quoted(as_text(reference))}, which the document does not have.")
        return found

    def resolved(self, node: object) -> Json:
        """An object, or what its chain of references ends in. Fields beside a reference win."""
        found = as_object(node)
        for _ in range(_LONGEST_CHAIN):
            self.spend(100 + 10 * len(found))
            if "$ref" not in found:
                return found
            beside = {name: value for name, value in found.items() if name != "$ref"}
            found = as_object(self.target(found["$ref"])) | beside
        raise UnconvertibleError("Its references go round in a circle.")

    @property
    def server(self) -> str:
        """The first address that it gives, which may be relative."""
        if not self.is_swagger:
            places = (self.root, *map(as_object, as_object(self.root.get("paths")).values()))
            return next(filter(None, map(server_of, places)), "/")
        host, schemes = as_text(self.root.get("host")), as_list(self.root.get("schemes"))
        scheme = "https:" if "https" in schemes else "http:" if "http" in schemes else ""
        return (f"{scheme}//{host}" if host else "") + "/" + as_text(self.root.get("basePath")).lstrip("/")


def server_of(place: Json) -> str:
    """The first of the `servers` of a document, a path or an operation, with its variables' defaults."""
    server = as_object(next(iter(as_list(place.get("servers"))), None))
    variables = as_object(server.get("variables"))

    def default(match: re.Match[str]) -> str:
        value = as_object(variables.get(match[1])).get("default")
        return str(value)[:_LONGEST_URL] if isinstance(value, str | int) else match[0]

    return TEMPLATE.sub(default, as_text(server.get("url"))[:_LONGEST_URL])[:_LONGEST_URL]


def _parsed(data: bytes) -> Any:
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeError:
        raise UpstreamError("The OpenAPI document is not UTF-8 text.") from None
    start = text.lstrip()[:1]
    if start == "<":
        raise UpstreamError("This is a web page, and not an OpenAPI document. Give the address of its JSON or YAML.")
    try:
        return wire.decode(text) if start == "{" else yaml_json.decode(text)
    except ValueError as error:
        raise UpstreamError(
            f"The OpenAPI document is not valid {'JSON' if start == '{' else 'YAML'}: {error}."
        ) from None
