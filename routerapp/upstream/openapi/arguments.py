"""An operation's parameters and body, as the arguments of its tool."""

import re
from dataclasses import dataclass, replace
from typing import Any, Self
from urllib.parse import parse_qsl

from routerapp.core.text import quoted
from routerapp.core.wire import Json, as_list, as_object, as_text
from routerapp.upstream.openapi.bodies import FORM, JSON, MULTIPART, OCTETS, Body, essence, is_json
from routerapp.upstream.openapi.document import Document, UnconvertibleError
from routerapp.upstream.openapi.names import taken
from routerapp.upstream.openapi.schemas import FILE_HELP, Converted, Schemas, is_file
from routerapp.upstream.openapi.styles import Style

BODY = "body"

_USUAL_STYLES = {"path": "simple", "query": "form", "header": "simple", "cookie": "form"}
_TOKEN = r"[-!#$%&'*+.^_`|~0-9A-Za-z]+"
_MEDIA_TYPE = re.compile(rf"{_TOKEN}/{_TOKEN}( *;[ -~]*)?")
# These carry credentials, frame the message, or tell a proxy where it goes and as what.
_GATEWAYS_HEADERS = re.compile(
    r"authorization|cookie|host|accept(-encoding)?|content-(type|length|encoding)|transfer-encoding|te|trailer"
    r"|connection|keep-alive|upgrade|expect|proxy-.*|(x-)?forwarded(-.*)?|x-(host|real-ip|original-ur.|rewrite-url)"
    r"|x-(http-)?method(-override)?"
)
_MOST_PARTS = 100


@dataclass(frozen=True)
class Reserved:
    """The names that the server's own settings give a value. No argument stands for one."""

    headers: frozenset[str] = frozenset()
    query: frozenset[str] = frozenset()
    cookies: frozenset[str] = frozenset()

    @classmethod
    def of(cls, headers: dict[str, str], query: str) -> Self:
        cookies = (pair.partition("=")[0].strip() for pair in headers.get("cookie", "").split(";"))
        return cls(frozenset(map(_header_key, headers)), cookies=frozenset(cookies)).with_query(query)

    def with_query(self, query: str) -> Self:
        return replace(self, query=self.query | {name for name, _ in parse_qsl(query, keep_blank_values=True)})

    def has(self, place: str, name: str) -> bool:
        if place == "header":
            return _header_key(name) in self.headers or bool(_GATEWAYS_HEADERS.fullmatch(_header_key(name)))
        return name in self.pair_names(place)

    def pair_names(self, place: str) -> frozenset[str]:
        return {"query": self.query, "cookie": self.cookies}.get(place, frozenset())


@dataclass(frozen=True, slots=True)
class Parameter:
    place: str
    style: Style


@dataclass
class _Shape:
    """An object schema with its `allOf` merged. Each property has a schema from every part that declares it."""

    properties: dict[str, list[Any]]
    required: list[str]
    others: Any = None
    has_alternatives: bool = False


class Arguments:
    def __init__(self, document: Document, schemas: Schemas, reserved: Reserved) -> None:
        self._document, self._schemas, self._reserved = document, schemas, reserved
        self.parameters: dict[str, Parameter] = {}
        self.body: Body | None = None
        self._properties: Json = {}
        self._required: list[str] = []
        self._others: Any = False
        self._used: list[Converted] = []

    def add(self, in_path: list[str], parameters: list[Json], body: Json) -> None:
        declared = {each["name"]: each for each in parameters if each["in"] == "path"}
        for name in dict.fromkeys(in_path):
            undeclared = {"name": name, "in": "path", "schema": {"type": "string"}}
            self._add_parameter(declared.get(name, undeclared) | {"required": True})
        for each in parameters:
            if each["in"] != "path" and not self._reserved.has(each["in"], each["name"]):
                self._add_parameter(each)
        if as_object(body.get("content")):
            self._add_body(body)

    def schema(self) -> Json:
        schema: Json = {"type": "object", "properties": self._properties}
        if self._required:
            schema["required"] = self._required
        if self._others is not None:
            schema["additionalProperties"] = self._others
        if definitions := self._schemas.definitions(self._used):
            schema["$defs"] = definitions
        return schema

    def _add_parameter(self, parameter: Json) -> None:
        place, name = parameter["in"], parameter["name"]
        if place not in _USUAL_STYLES or (place in ("header", "cookie") and not re.fullmatch(_TOKEN, name)):
            raise UnconvertibleError(f"A parameter called {quoted(name)} cannot be sent in {quoted(place)}.")
        media_type, media = next(iter(as_object(parameter.get("content")).items()), ("", parameter))
        argument = self._free(name, place)
        self._document.spend(len(as_text(parameter.get("description"))))
        self.parameters[argument] = Parameter(place, _style(name, parameter, _USUAL_STYLES[place], media_type))
        self._properties[argument] = _described(self._converted(as_object(media).get("schema")), parameter)
        if parameter.get("required") is True:
            self._required.append(argument)

    def _free(self, name: str, place: str) -> str:
        while name in self._properties:
            name = f"{place}_{name}"
        return name

    def _add_body(self, request_body: Json) -> None:
        self._document.spend(sum(map(len, [*request_body["content"], as_text(request_body.get("description"))])))
        offered = min(request_body["content"], key=_rank)
        media = as_object(request_body["content"][offered])
        node, is_required = media.get("schema"), request_body.get("required") is True
        is_raw = is_file(self._document.resolved(node))
        media_type = offered if "*" not in offered else JSON if _rank(offered) < 4 and not is_raw else OCTETS
        is_form = essence(media_type) in (FORM, MULTIPART)
        if not _MEDIA_TYPE.fullmatch(media_type) or (media_type.startswith("multipart/") and not is_form):
            raise UnconvertibleError(f"A body of the type {quoted(media_type)} cannot be made.")
        if not is_form and not is_json(media_type):
            self.body = Body(media_type, is_required)
            help_text = f"As {media_type}. {FILE_HELP}"
            self._add_whole_body({"type": "string", "description": help_text}, is_required)
            return
        shape = self._shape(node)
        files = [name for name, nodes in shape.properties.items() if is_form and any(map(self._holds_files, nodes))]
        is_plain = bool(shape.properties) and not shape.has_alternatives
        is_spread = is_plain and shape.properties.keys().isdisjoint(self._properties)
        self.body = Body(
            media_type,
            is_required,
            taken=taken([*shape.properties, *(self._properties if is_spread else ())]),
            is_spread=is_spread,
            is_closed=shape.others is False,
            properties=frozenset(shape.properties),
            files=frozenset(files),
            styles=self._styles(as_object(media.get("encoding"))),
        )
        if self.body.is_spread:
            self._spread(shape, files)
        else:
            self._add_whole_body(
                _described(self._converted(node), request_body, FILE_HELP if files else ""), is_required
            )

    def _add_whole_body(self, schema: Json, is_required: bool) -> None:
        if parameter := self.parameters.pop(BODY, None):
            renamed = self._free(BODY, parameter.place)
            self.parameters[renamed], self._properties[renamed] = parameter, self._properties[BODY]
            self._required = [renamed if name == BODY else name for name in self._required]
        self._properties[BODY] = schema
        if is_required:
            self._required.append(BODY)

    def _spread(self, shape: _Shape, files: list[str]) -> None:
        for name, nodes in shape.properties.items():
            schemas = list(map(self._converted, nodes))
            schema = schemas[0] if len(schemas) == 1 else {"allOf": schemas}
            self._properties[name] = _described(schema, {}, FILE_HELP) if name in files else schema
        self._required += [name for name in dict.fromkeys(shape.required) if name in shape.properties]
        self._others = self._converted(shape.others) if isinstance(shape.others, dict) else shape.others

    def _shape(self, node: object) -> _Shape:
        shape, parts = _Shape({}, []), [node]
        for part in map(self._document.resolved, parts):
            parts += as_list(part.get("allOf"))
            if len(parts) > _MOST_PARTS:
                return _Shape({}, [])
            shape.has_alternatives |= "oneOf" in part or "anyOf" in part
            shape.required += map(as_text, as_list(part.get("required")))
            self._document.spend(len(shape.required))
            shape.others = part.get("additionalProperties", shape.others)
            for name, each in as_object(part.get("properties")).items():
                self._document.spend(20 + len(name))
                if not self._schemas.is_read_only(each):
                    shape.properties.setdefault(name, []).append(each)
        return shape

    def _holds_files(self, node: object) -> bool:
        schema = self._document.resolved(node)
        choices = [schema, *map(self._document.resolved, as_list(schema.get("anyOf") or schema.get("oneOf")))]
        return any(is_file(each) or is_file(self._document.resolved(each.get("items"))) for each in choices)

    def _styles(self, encodings: Json) -> dict[str, Style]:
        given = {name: self._document.resolved(encoding) for name, encoding in encodings.items()}
        return {
            name: _style(name, encoding, "form", as_text(encoding.get("contentType")))
            for name, encoding in given.items()
            if encoding.keys() & {"style", "explode"} or is_json(as_text(encoding.get("contentType")))
        }

    def _converted(self, node: object) -> Any:
        converted = self._schemas.convert(node)
        self._document.spend(converted.size)
        self._used.append(converted)
        return converted.schema


def _header_key(name: str) -> str:
    """CGI, and so WSGI and PHP, cannot tell `_` from `-`."""
    return name.lower().replace("_", "-")


def _style(name: str, described: Json, usual: str, media_type: str) -> Style:
    style = as_text(described.get("style")) or usual
    return Style(name, style, explode=described.get("explode", style == "form") is True, is_json=is_json(media_type))


def _described(schema: object, source: Json, advice: str = "") -> Json:
    description = as_text(source.get("description")) or as_text(as_object(schema).get("description"))
    text = "\n".join(filter(None, (description, advice)))
    return as_object(schema) | ({"description": text} if text else {})


def _rank(media_type: str) -> int:
    """The lowest is the one that arguments fit best."""
    kind = essence(media_type)
    if is_json(kind):
        return 0 if kind == JSON else 1
    return {FORM: 2, MULTIPART: 2, "*/*": 3, "application/*": 3}.get(kind, 4)
