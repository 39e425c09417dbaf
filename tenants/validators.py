"""Validators of stored values, shared by the admin, the API and the CLI."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from cryptography import x509
from django.core.exceptions import ValidationError
from django.core.validators import RegexValidator

from routerapp.catalog.filters import PatternError, check_pattern
from routerapp.catalog.names import MAX_NAME_LENGTH
from routerapp.conditions import ConditionError, compile_condition
from routerapp.core.confinement.hosts import Destination
from routerapp.core.confinement.sizes import parse_size
from routerapp.core.masking import redaction
from routerapp.core.masking.settings import holds_credential
from routerapp.core.text import label
from routerapp.core.wire import decode

validate_slug = RegexValidator(
    r"\A[a-z0-9][a-z0-9_-]*\Z", "Use lower-case letters, digits, '_' and '-', and start with a letter or digit."
)
validate_name = RegexValidator(
    r"\A[A-Za-z0-9][A-Za-z0-9_-]{0,31}\Z",
    "Use up to 32 letters, digits, '_' and '-', and start with a letter or digit.",
)
validate_rule_name = RegexValidator(
    r"\A(?!check\Z)[A-Za-z0-9][A-Za-z0-9_.-]*\Z",
    "Use letters, digits, '_', '.' and '-', start with a letter or digit, and do not use the word check alone.",
)
validate_label = RegexValidator(r"\A[^\x00-\x1f\x7f/]+\Z", "Leave out '/', line breaks and other control characters.")
validate_header_name = RegexValidator(
    r"\A[!#$%&'*+.^_`|~0-9A-Za-z-]+\Z", "A header's name has no spaces, colons or letters outside ASCII."
)
validate_header_value = RegexValidator(
    r"\A[^\x00-\x08\x0a-\x1f\x7f]*\Z", "A header's value cannot hold a line break or another control character."
)
validate_variable_name = RegexValidator(r"\A[^=\s\x00]+\Z", "A variable's name has no '=' or spaces.")
validate_rate = RegexValidator(
    r"\A[1-9][0-9]{0,8}/(second|minute|hour|day)\Z",
    "Write a rate such as 600/minute. The units are second, minute, hour and day.",
)
validate_resource = RegexValidator(
    r"\A([A-Za-z][A-Za-z0-9+.-]*:[^\s#]+|[0-9A-Fa-f-]{36})\Z",
    "Give an absolute URI with no fragment, such as api://my-app, or an Entra application ID.",
)

CLIENT_FEATURES = ("elicitation", "sampling", "roots")
MOST_ALLOWED_HOSTS = 200
_MOST_OVERRIDE_CHARACTERS = 1024 * 1024
_OVERRIDE_PARTS = {"name": str, "description": str, "fixed": dict}

# The OAuth flow sets these, or they would replace what it sets.
_RESERVED_AUTH_PARAMS = {
    *("client_id", "client_secret", "redirect_uri", "response_type", "response_mode", "state", "scope", "resource"),
    *("code_challenge", "code_challenge_method", "code_verifier", "grant_type", "code", "request", "request_uri"),
}
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


@contextmanager
def _refusing(kind: type[Exception]) -> Iterator[None]:
    try:
        yield
    except kind as error:
        raise ValidationError(str(error)) from None


def _validate_among(value: Any, known: Sequence[str]) -> None:
    validate_strings(value)
    if unknown := [name for name in value if name not in known]:
        raise ValidationError(f"{unknown[0]!r} is not one of {', '.join(known)}.")


def validate_text(value: str) -> None:
    if _UNSTORABLE.search(value):
        raise ValidationError("The text holds a NUL or is not valid Unicode.")


def validate_strings(value: object) -> None:
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise ValidationError("Give a list of strings.")
    for item in value:
        validate_text(item)


def validate_patterns(value: Any) -> None:
    validate_strings(value)
    for pattern in value:
        with _refusing(PatternError):
            check_pattern(pattern)


def validate_group_names(value: Any) -> None:
    validate_strings(value)
    if any(not name or name != name.strip() for name in value):
        raise ValidationError("A group's name cannot be empty, or have space around it.")


def validate_condition(value: str) -> None:
    validate_text(value)
    with _refusing(ConditionError):
        compile_condition(value)


def validate_kinds(value: Any) -> None:
    _validate_among(value, redaction.KINDS)


def validate_expressions(value: Any) -> None:
    validate_strings(value)
    for pattern in value:
        with _refusing(redaction.PatternError):
            redaction.check_pattern(pattern)


def validate_hosts(value: Any) -> None:
    validate_strings(value)
    if len(value) > MOST_ALLOWED_HOSTS:
        raise ValidationError(f"A server may be allowed {MOST_ALLOWED_HOSTS} hosts at most. *.DOMAIN covers many.")
    for host in value:
        with _refusing(ValueError):
            Destination.parse(host)


def validate_size(value: str) -> None:
    with _refusing(ValueError):
        parse_size(value)


def validate_client_features(value: Any) -> None:
    _validate_among(value, CLIENT_FEATURES)


def validate_auth_params(value: object) -> None:
    if not isinstance(value, dict) or not all(isinstance(text, str) for text in (*value, *value.values())):
        raise ValidationError("Give an object that maps each parameter's name to a string.")
    for name, text in value.items():
        validate_text(text)
        if not re.fullmatch(r"[A-Za-z0-9_.-]+", name):
            raise ValidationError("A parameter's name has only letters, digits, '_', '.' and '-'.")
        if name.lower() in _RESERVED_AUTH_PARAMS:
            raise ValidationError(f"{name} cannot be an extra parameter, because signing in sets it.")


def validate_certificates(value: str) -> None:
    if "PRIVATE KEY-----" in value:
        raise ValidationError("This holds a private key, and certificates are not stored as secrets. Take the key out.")
    try:
        x509.load_pem_x509_certificates(value.encode("ascii"))
    except (ValueError, x509.InvalidVersion):
        raise ValidationError("Give certificates as PEM, in ASCII: -----BEGIN CERTIFICATE----- and so on.") from None


def validate_groups(value: object) -> None:
    if not isinstance(value, dict):
        raise ValidationError("Give an object that maps each group's name to a list of tool names.")
    for name, tools in value.items():
        validate_text(name)
        if not name.strip():
            raise ValidationError("A group needs a name.")
        validate_strings(tools)


def validate_sso_groups(value: object) -> None:
    if not isinstance(value, dict):
        raise ValidationError("Give an object that maps each group's name to a role.")
    for name, role in value.items():
        validate_text(name)
        if not name.strip():
            raise ValidationError("A group needs a name.")
        if role not in ("member", "viewer", "admin"):
            raise ValidationError(f"The role of {name[:100]!r} must be member, viewer or admin.")


def validate_overrides(value: object) -> None:
    if not isinstance(value, dict) or not all(isinstance(each, dict) for each in value.values()):
        raise ValidationError("Give an object that maps each tool to its name, description and fixed arguments.")
    try:
        decode(text := json.dumps(value))
    except (TypeError, ValueError, RecursionError):
        raise ValidationError("An override holds a value that JSON cannot carry.") from None
    if len(text) > _MOST_OVERRIDE_CHARACTERS:
        raise ValidationError("A server's overrides may take 1 MiB at most.")
    names: set[str] = set()
    for tool, override in value.items():
        if problem := _override_problem(override, names):
            raise ValidationError(f"{label(str(tool))}: {problem}")
        validate_strings([tool, override.get("description", "")])
        names.add(override.get("name", ""))


def _override_problem(override: dict[str, Any], taken: set[str]) -> str:
    if not all(isinstance(value, _OVERRIDE_PARTS.get(part, ())) for part, value in override.items()):
        return "An override has only a name and a description, which are strings, and fixed, which is an object."
    name, fixed = override.get("name", ""), json.dumps(override.get("fixed", {}))
    if not re.fullmatch(rf"[A-Za-z0-9_.-]{{0,{MAX_NAME_LENGTH}}}", name):
        return f"A tool's new name has up to {MAX_NAME_LENGTH} letters, digits, '_', '.' and '-'."
    if name and name in taken:
        return f"Another override gives the name {name}."
    if holds_credential(fixed):
        return "A fixed value is shown to admins and viewers, so a credential belongs in a header or a variable."
    if re.search(r"\$\{(?!user\})[\w:]+\}", fixed):
        return "Only ${user} is filled in a fixed value."
    return ""
