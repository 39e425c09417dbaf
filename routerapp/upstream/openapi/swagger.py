"""Swagger 2.0's parameters, rewritten as OpenAPI 3 has them."""

from routerapp.core.wire import Json, as_list, as_text
from routerapp.upstream.openapi.bodies import FORM, JSON, MULTIPART

_IN_THE_BODY = ("body", "formData")
_STYLES = {"ssv": "spaceDelimited", "tsv": "tabDelimited", "pipes": "pipeDelimited"}


def upgraded(parameters: list[Json], consumes: object) -> tuple[list[Json], Json]:
    """The parameters, and the request body that the rest of them make up."""
    media_types = list(map(as_text, as_list(consumes)[:20]))
    plain = [each | _style(each) | {"schema": _schema(each)} for each in parameters if each["in"] not in _IN_THE_BODY]
    if body := next((each for each in parameters if each["in"] == "body"), None):
        content = {media_type: {"schema": body.get("schema")} for media_type in media_types or [JSON]}
        return plain, body | {"content": content}
    if not (fields := {each["name"]: each for each in parameters if each["in"] == "formData"}):
        return plain, {}
    has_file = any(field.get("type") == "file" for field in fields.values())
    required = [name for name, field in fields.items() if field.get("required")]
    form = {
        "schema": {"properties": {name: _schema(field) for name, field in fields.items()}, "required": required},
        "encoding": {name: _style(field) for name, field in fields.items() if field.get("type") == "array"},
    }
    media_type = MULTIPART if has_file or (MULTIPART in media_types and FORM not in media_types) else FORM
    return plain, {"required": bool(required), "content": {media_type: form}}


def _schema(parameter: Json) -> Json:
    return {keyword: value for keyword, value in parameter.items() if keyword != "required"}


def _style(parameter: Json) -> Json:
    collection_format = as_text(parameter.get("collectionFormat"))
    return {"style": _STYLES.get(collection_format), "explode": collection_format == "multi"}
