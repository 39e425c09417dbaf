"""The one shape of every error, and which failure gets which status."""

import logging
from http import HTTPStatus

from django.core.exceptions import NON_FIELD_ERRORS, PermissionDenied, SuspiciousOperation
from django.core.exceptions import ValidationError as InvalidChange
from django.db import OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from ninja.errors import AuthenticationError, HttpError
from ninja.errors import ValidationError as InvalidRequest
from pydantic import BaseModel, Field

from routerapp.control.importing import ConfigError
from routerapp.core.errors import ToolcribError
from routerapp.core.wire import Json
from routerapp.upstream.errors import UpstreamError

logger = logging.getLogger(__name__)

_CODES = {401: "unauthenticated", 422: "invalid", 502: "upstream_failed", 503: "unavailable"}
_REWORDED = {"extra_forbidden": "There is no such setting.", "model_type": "Give a JSON object."}


class Problem(BaseModel):
    code: str = Field(examples=["invalid"])
    message: str
    fields: dict[str, list[str]] = Field(description="What is wrong with each field. Empty if no field is to blame.")


class Error(BaseModel):
    error: Problem


def error_response(status: int, message: str, fields: dict[str, list[str]] | None = None) -> HttpResponse:
    code = _CODES.get(status) or HTTPStatus(status).name.lower()
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return JsonResponse(
        {"error": {"code": code, "message": message, "fields": fields or {}}}, status=status, headers=headers
    )


def respond_to(request: HttpRequest, error: Exception | type[Exception]) -> HttpResponse:
    match error:
        case InvalidChange():
            return _invalid(InvalidChange(error.update_error_dict({})).message_dict)
        case ConfigError():
            return _invalid({"content": list(error.problems)})
        case InvalidRequest():
            return _invalid(_by_field(error.errors))
        case AuthenticationError():
            return error_response(401, "Send an API token as `Authorization: Bearer TOKEN`. An MCP key is not one.")
        case HttpError():
            cause = f": {error.__cause__}." if isinstance(error.__cause__, ValueError) else ""
            return error_response(error.status_code, f"{error}{cause}")
        case OperationalError():
            logger.error("The database failed during %s %s: %s", request.method, request.path, error)
            return error_response(503, "The database is busy or out of reach. Try again.")
    statuses = {PermissionDenied: 403, SuspiciousOperation: 400, UpstreamError: 502, ToolcribError: 409}
    if status := next((status for kind, status in statuses.items() if isinstance(error, kind)), None):
        return error_response(status, str(error))
    logger.exception("%s %s failed", request.method, request.path)
    return error_response(500, "The gateway failed. Its log has the cause.")


def _invalid(problems: dict[str, list[str]]) -> HttpResponse:
    sentences = [
        message if field == NON_FIELD_ERRORS else f"{field}: {message}"
        for field, messages in problems.items()
        for message in messages
    ]
    return error_response(
        422, " ".join(sentences), {name: problems[name] for name in problems if name != NON_FIELD_ERRORS}
    )


def _by_field(errors: list[Json]) -> dict[str, list[str]]:
    problems: dict[str, list[str]] = {}
    for error in errors:
        source, *path = error["loc"]
        # A nested path starts with the name of the route's parameter, which means nothing to a caller.
        field = ".".join(map(str, path[1:] if source == "body" or path[1:] else path)) or source
        message = _REWORDED.get(error["type"]) or error["msg"]
        problems.setdefault(field, []).append(message.removeprefix("Value error, ").rstrip(".") + ".")
    return problems
