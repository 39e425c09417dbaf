"""The headers, certificates and OAuth settings of a remote entry."""

from routerapp.catalog.wire import Json
from routerapp.control.importing.fields import Fields, given
from routerapp.control.importing.parsed import ConfigError


def read_credentials(entry: Fields, notes: list[str]) -> Json:
    return _authorization(entry, notes) | given(
        ca_cert=entry.optional(_pem, entry, "caCert"),
        client_cert=entry.optional(_pem, entry, "clientCert"),
        client_key=entry.optional(_pem, entry, "clientKey"),
    )


def _pem(entry: Fields, name: str) -> str | None:
    text = entry.text(name)
    if text and "-----BEGIN" not in text and not (name == "clientKey" and text.startswith("${")):
        raise ConfigError(f"{name} must be PEM text, because an import reads no other file.")
    return text


def _authorization(entry: Fields, notes: list[str]) -> Json:
    headers = _with_plain_spaces(entry.mapping("headers", "http_headers"), notes)
    if entry.peek("oauth") is False:
        entry.skip("oauth")
        notes.append("oauth is false, so no sign-in is set up.")
    auth = entry.child("auth") if isinstance(entry.peek("auth"), dict) else Fields({})
    kind = (auth.word("type") or "oauth").lower()
    if kind == "bearer":
        return {"headers": {**headers, "Authorization": f"Bearer {_required(auth, 'token')}"}}
    if kind == "header":
        return {"headers": {**headers, _required(auth, "name"): _required(auth, "value")}}
    if kind != "oauth":
        raise ConfigError("auth.type must be bearer, header or oauth.")
    block = entry.child("oauth") if isinstance(entry.peek("oauth"), dict) else auth
    return {"headers": headers, **_oauth(block, entry)}


def _with_plain_spaces(headers: dict[str, str], notes: list[str]) -> dict[str, str]:
    """Copied from a web page, `Bearer TOKEN` would be refused for a reason that no one can see."""
    pasted = [name for name, value in headers.items() if "\xa0" in value]
    notes.extend(f"The header {name} had no-break spaces, which became spaces." for name in pasted)
    return {name: value.replace("\xa0", " ") for name, value in headers.items()}


def _oauth(block: Fields, entry: Fields) -> Json:
    settings = given(
        oauth_grant=block.word("grant_type", "grant"),
        client_id=block.word("clientId"),
        client_secret=block.text("clientSecret"),
        scope=_scope(block) or _scope(entry),
        token_url=block.word("tokenUrl"),
        issuer=block.word("issuer", "authorization_server_url") or _issuer(block.word("authServerMetadataUrl")),
        redirect_uri=block.optional(block.word, "redirectUri"),
        callback_port=block.optional(block.port, "callbackPort"),
        client_auth=block.optional(block.choice, "clientAuth", ("client_secret_basic", "client_secret_post")),
        auth_params=block.mapping("authParams") or None,
        resource=block.word("resource") or entry.word("oauth_resource"),
        lenient_issuer=block.optional(block.flag, "lenientIssuer"),
        send_resource=block.optional(block.flag, "sendResource"),
    )
    enabled = block.flag("enabled")
    if enabled is False or not (enabled or settings):
        return {}
    # An export of a server that has OAuth settings, and has not signed in yet.
    if block.peek("grantType") == "":
        return settings
    # MCPico's block has a type, and that tool knows no other grant.
    return {"oauth_grant": "client_credentials" if block.has("type") else "authorization_code", **settings}


def _scope(fields: Fields) -> str | None:
    if isinstance(fields.peek("scopes") or fields.peek("scope"), list):
        return " ".join(fields.texts("scopes", "scope") or [])
    return fields.word("scopes", "scope")


def _issuer(metadata_url: str | None) -> str | None:
    """The well-known part sits before an issuer's path (RFC 8414) or after it (OpenID Connect)."""
    if metadata_url is None:
        return None
    before, _, after = metadata_url.partition("/.well-known/")
    return f"{before}/{after.partition('/')[2]}".rstrip("/")


def _required(auth: Fields, name: str) -> str:
    if value := auth.word(name):
        return value
    raise ConfigError(f"auth.{name} is missing.")
