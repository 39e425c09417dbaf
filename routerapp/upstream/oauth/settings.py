"""A server's OAuth fields as the SDK's settings."""

from typing import Any
from urllib.parse import urlsplit

from mcp.client.oauth import (
    AuthorizationServerMetadata,
    OAuthError,
    RegisteredClient,
    ServerSettings,
    client_credentials,
)

from routerapp.upstream.spec import OAuthSpec


def discovery_settings(oauth: OAuthSpec) -> ServerSettings:
    return _settings(oauth, issuer=oauth.issuer or None)


def server_settings(oauth: OAuthSpec, issuer: str, redirect_uri: str = "") -> ServerSettings:
    """`issuer` is the one that a pre-registered client belongs to."""
    without_resource = {} if oauth.send_resource else {"resource": None}
    options: dict[str, Any] = {
        "issuer": None if _has_token_url(oauth) else oauth.issuer or None,
        "client": _client(oauth, issuer) if oauth.client_id else None,
        "scopes": oauth.scope.split() or None,
        "redirect_uri": redirect_uri or None,
        "allow_fixed_redirect_uri": bool(redirect_uri) and "{" not in redirect_uri,
        "registration_params": {"token_endpoint_auth_method": oauth.client_auth} if oauth.client_auth else {},
        "authorization_params": without_resource,
        "token_params": without_resource,
        "assume_pkce_support": bool(oauth.issuer),  # Entra supports it without saying so
    }
    if oauth.grant == "client_credentials":
        # This grant has no authorization request, so the extra parameters go with its token request.
        token_params = {name: value or None for name, value in oauth.auth_params.items()} | without_resource
        options |= {"grant": client_credentials, "scopes": oauth.scope.split(), "token_params": token_params}
    return _settings(oauth, **options)


def _settings(oauth: OAuthSpec, **options: Any) -> ServerSettings:
    try:
        # Plain HTTP is allowed for the URLs that a person typed. The SDK still refuses it in one that it discovers.
        return ServerSettings(resource=oauth.resource or None, allow_insecure_http=True, **options)
    except ValueError as error:
        raise OAuthError(f"The server's OAuth settings cannot be used: {error}", reason="invalid_settings") from None


def given_issuer(oauth: OAuthSpec) -> str:
    if not _has_token_url(oauth):
        return oauth.issuer
    url = urlsplit(oauth.token_url)
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}"


def _has_token_url(oauth: OAuthSpec) -> bool:
    return oauth.grant == "client_credentials" and bool(oauth.token_url)


def _client(oauth: OAuthSpec, issuer: str) -> RegisteredClient:
    endpoints = AuthorizationServerMetadata(issuer=issuer, token_endpoint=oauth.token_url)
    return RegisteredClient(
        issuer=issuer,
        client_id=oauth.client_id,
        client_secret=oauth.client_secret or None,
        token_endpoint_auth_method=oauth.client_auth or None,
        metadata=endpoints if _has_token_url(oauth) else None,
    )
