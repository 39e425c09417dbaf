"""Validators of stored values, shared by the admin, the API and the CLI."""

import re
from typing import Any

from cryptography import x509
from django.core.exceptions import ValidationError
from django.core.validators import RegexValidator

from routerapp.catalog.filters import PatternError, check_pattern

validate_slug = RegexValidator(
    r"\A[a-z0-9][a-z0-9_-]*\Z", "Use lower-case letters, digits, '_' and '-', and start with a letter or digit."
)
validate_name = RegexValidator(
    r"\A[A-Za-z0-9][A-Za-z0-9_-]{0,31}\Z",
    "Use up to 32 letters, digits, '_' and '-', and start with a letter or digit.",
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

# The OAuth flow sets these, or they would replace what it sets.
_RESERVED_AUTH_PARAMS = {
    *("client_id", "client_secret", "redirect_uri", "response_type", "response_mode", "state", "scope", "resource"),
    *("code_challenge", "code_challenge_method", "code_verifier", "grant_type", "code", "request", "request_uri"),
}
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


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
        try:
            check_pattern(pattern)
        except PatternError as error:
            raise ValidationError(str(error)) from None


def validate_client_features(value: Any) -> None:
    validate_strings(value)
    if unknown := [name for name in value if name not in CLIENT_FEATURES]:
        raise ValidationError(f"{unknown[0]!r} is not one of {', '.join(CLIENT_FEATURES)}.")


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
