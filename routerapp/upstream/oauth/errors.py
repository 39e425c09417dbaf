"""The SDK's OAuth errors as ours, with this product's settings in place of the SDK's arguments."""

from collections.abc import Iterator
from contextlib import contextmanager

from mcp.client.oauth import AuthorizationRequiredError, OAuthError, PreRegistrationRequiredError

from routerapp.core.errors import ToolcribError
from routerapp.upstream.errors import NeverRanError, ScopeNeededError, SignInNeededError, UpstreamError

_OWN_WORDS = {
    "no_tokens": "The server requires a sign-in.",
    "no_refresh_token": (
        "The sign-in has expired, and the provider gave no refresh token. "
        "If it gives one on request, set the --auth-param or --scope that it asks for."
    ),
    "insufficient_scope": "The server requires more scopes. Sign in again to grant them.",
    "issuer_not_listed": (
        "The server no longer names the authorization server that its client was first used with. "
        "If it has moved, reset the client or set the issuer."
    ),
    "pkce_not_advertised": (
        "The authorization server does not advertise PKCE with S256. If it supports that, set --issuer."
    ),
    "iss_missing": (
        "The provider says that it names itself in its answer (the iss parameter), but did not. "
        "If you trust it, set --lenient-issuer."
    ),
    "wrong_session": "This sign-in was started in a different browser.",
    "access_denied": "Access was denied at the authorization server.",
}
_HINTS = {
    "invalid_client": "Check the client ID, the client secret and the client authentication setting.",
    "unauthorized_client": "Check that the client may use this grant.",
    "invalid_target": "Set the --resource that the provider expects. If it refuses any, turn off send_resource.",
    "invalid_scope": "Check the server's scope setting. To leave offline_access out, set --auth-param access_type=.",
}


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except AuthorizationRequiredError as error:
        needed = ScopeNeededError if error.reason == "insufficient_scope" else SignInNeededError
        raise needed(_OWN_WORDS.get(error.reason) or f"Sign in again. {error}.") from None
    except OAuthError as error:
        # A new connection expands the client's secret again, and its variable may have changed.
        kind = NeverRanError if error.reason == "client_rejected" else UpstreamError
        raise kind(_describe(error)) from None


def _describe(error: OAuthError) -> str:
    # The provider's own description is left out: some copy the request's secrets into it.
    if isinstance(error.__cause__, ToolcribError):
        return str(error.__cause__)
    if isinstance(error, PreRegistrationRequiredError):
        return (
            f"{error.issuer} does not register clients by itself. Register one there with the redirect URL "
            f"{error.redirect_uri} and give this server its client ID and secret."
        )
    return _OWN_WORDS.get(error.reason) or f"{str(error).rstrip('.')}. {_HINTS.get(error.error_code or '', '')}".strip()
