"""Issues, rotates and revokes codes and tokens.

They are in our tables rather than the toolkit's, which keep codes in the clear, tie a token to no tenant, and cannot
both store digests and forgive a repeated refresh.
"""

import re
import secrets
from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.utils import timezone
from django.utils.crypto import constant_time_compare
from oauth2_provider.oauth2_validators import OAuth2Validator
from oauthlib.oauth2.rfc6749.errors import CustomOAuth2Error, InvalidGrantError

from routerapp.control.access.apps import end_grant
from routerapp.core.confinement.hosts import LOCALHOST
from routerapp.core.wire import Json
from routerapp.oauth.clients import GRANT_TYPES, is_safe_redirect
from routerapp.store.apps import is_usable
from tenants.models import Grant, TokenPair
from tenants.models.base import sign_in_span
from tenants.models.bearer import digest_of
from tenants.models.oauth import ACCESS_TOKEN_PREFIX, REFRESH_TOKEN_PREFIX
from tenants.revisions import hold_tenant

SCOPES = ["mcp", "offline_access"]
CODE_LIFE = timedelta(minutes=5)
ACCESS_TOKEN_LIFE = timedelta(hours=1)
# Several processes of one client share a refresh token, and use it together or a little late.
REFRESH_WINDOW = timedelta(minutes=15)


def new_access_token(request: Any) -> str:
    return ACCESS_TOKEN_PREFIX + secrets.token_urlsafe(32)


def new_refresh_token(request: Any) -> str:
    return REFRESH_TOKEN_PREFIX + secrets.token_urlsafe(32)


def slug_in(resources: list[str]) -> str | None:
    """The one tenant of this gateway whose endpoint they all name, with or without a trailing slash."""
    slugs = {_slug_in(resource) for resource in resources}
    return slugs.pop() if len(slugs) == 1 else None


def prune_tokens() -> None:
    now = timezone.now()
    # A used refresh token is kept for as long as it would have lasted, so that its replay is noticed.
    TokenPair.objects.filter(expires_at__lt=now - sign_in_span()).delete()
    Grant.objects.filter(pairs=None, created_at__lt=now - 2 * CODE_LIFE).delete()
    Grant.objects.filter(app__signed_in_at__lt=now - sign_in_span() - CODE_LIFE).delete()


class Validator(OAuth2Validator):  # type: ignore[misc]
    """oauthlib calls these in turn, with its own kind of request. The ones that validate leave `request.grant`."""

    def _load_application(self, client_id: str | None, request: Any) -> Any:
        if not client_id or len(client_id) > 255 or not client_id.isprintable():
            return None
        return super()._load_application(client_id, request)

    def _check_secret(self, provided_secret: str, stored_secret: str) -> bool:
        return constant_time_compare(digest_of(provided_secret), stored_secret)

    def authenticate_client(self, request: Any, *args: Any, **kwargs: Any) -> bool:
        return bool(request.headers.get("Authorization", "").isascii() and super().authenticate_client(request))

    def validate_grant_type(self, client_id: str, grant_type: str, *args: Any, **kwargs: Any) -> bool:
        return grant_type in GRANT_TYPES

    def validate_redirect_uri(self, client_id: str, redirect_uri: str, request: Any, *args: Any, **kwargs: Any) -> bool:
        return is_safe_redirect(redirect_uri) and request.client.redirect_uri_allowed(redirect_uri)

    def get_default_scopes(self, *args: Any, **kwargs: Any) -> list[str]:
        return ["mcp"]

    def validate_scopes(self, client_id: str, scopes: list[str], client: Any, request: Any) -> bool:
        """Clients ask for scopes that they know from other servers. Those are left out, not refused."""
        request.scopes = [scope for scope in SCOPES if scope == "mcp" or scope in scopes]
        return True

    def save_authorization_code(self, client_id: str, code: Json, request: Any) -> None:
        Grant.objects.create(
            app=request.app,
            code_digest=digest_of(code["code"]),
            code_challenge=request.code_challenge,
            redirect_uri=request.redirect_uri,
            scope=" ".join(request.scopes),
        )

    def validate_code(self, client_id: str, code: str, client: Any, request: Any) -> bool:
        grants = Grant.objects.filter(app__client_id=client.client_id, created_at__gt=timezone.now() - CODE_LIFE)
        return _accept(grants.filter(code_digest=digest_of(code)).first(), request)

    def get_code_challenge(self, code: str, request: Any) -> str:
        return str(request.grant.code_challenge)

    def get_code_challenge_method(self, code: str, request: Any) -> str:
        return "S256"

    def confirm_redirect_uri(self, client_id: str, code: str, redirect_uri: str, client: Any, request: Any) -> bool:
        return bool(request.grant.redirect_uri == redirect_uri)

    def invalidate_authorization_code(self, client_id: str, code: str, request: Any) -> None:
        """`save_bearer_token` has done so, in the transaction that stored the tokens."""

    def validate_refresh_token(self, refresh_token: str, client: Any, request: Any) -> bool:
        pairs = TokenPair.objects.filter(refresh_digest=digest_of(refresh_token))
        grants = Grant.objects.filter(app__client_id=client.client_id)
        live = pairs.filter(expires_at__gt=timezone.now() - sign_in_span())
        return _accept(grants.filter(pairs__in=live).first(), request)

    def get_original_scopes(self, refresh_token: str, request: Any) -> list[str]:
        return list(request.scopes)

    def is_within_original_scope(self, *args: Any, **kwargs: Any) -> bool:
        """Whatever is asked for, the new token has the grant's scope."""
        return True

    def save_bearer_token(self, token: Json, request: Any) -> None:
        grant, now = request.grant, timezone.now()
        expires_at = min(now + ACCESS_TOKEN_LIFE, grant.app.expires_at)
        with transaction.atomic():
            hold_tenant(pk=grant.app.tenant_id)  # as whatever ends a grant does
            if _spend(request):
                grant.pairs.create(
                    access_digest=digest_of(token["access_token"]),
                    refresh_digest=digest_of(token["refresh_token"]),
                    expires_at=expires_at,
                )
                token.update(scope=grant.scope, expires_in=int((expires_at - now).total_seconds()))
                return
            # Someone else may hold a copy, and there is no telling who is who.
            end_grant(grant)
        raise InvalidGrantError("This was used before, so the grant has ended. Log in again.", request=request)

    def revoke_token(self, token: str, token_type_hint: str | None, request: Any) -> None:
        digest = digest_of(token)
        pairs = TokenPair.objects.filter(Q(access_digest=digest) | Q(refresh_digest=digest))
        if grant := Grant.objects.filter(pairs__in=pairs, app__client_id=request.client.client_id).first():
            end_grant(grant)


def _accept(grant: Grant | None, request: Any) -> bool:
    if grant is None or not is_usable(grant.app):
        return False
    resources = [value for name, value in request.decoded_body if name == "resource" and value]
    if resources and slug_in(resources) != grant.app.tenant.slug:
        raise CustomOAuth2Error("invalid_target", description="This grant is for another resource.", request=request)
    request.grant, request.user, request.scopes = grant, grant.app.user, grant.scope.split()
    return True


def _spend(request: Any) -> bool:
    """Marks the code or the refresh token as used. False if it may not be used again."""
    now = timezone.now()
    if request.grant_type == "authorization_code":
        return bool(Grant.objects.filter(pk=request.grant.pk, exchanged_at=None).update(exchanged_at=now))
    pair = TokenPair.objects.filter(refresh_digest=digest_of(request.refresh_token))
    pair.filter(refreshed_at=None).update(refreshed_at=now)
    return pair.filter(refreshed_at__gt=now - REFRESH_WINDOW).exists()


def _slug_in(resource: str) -> str | None:
    try:
        if _origin(resource) != _origin(settings.TOOLCRIB_PUBLIC_URL) or "#" in resource:
            return None
    except ValueError:
        return None
    prefix = re.escape(urlsplit(settings.TOOLCRIB_PUBLIC_URL).path)
    endpoint = re.fullmatch(rf"{prefix}/t/([^/]*)/mcp/?", urlsplit(resource).path)
    return endpoint[1] if endpoint and endpoint[1].isprintable() else None


def _origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    host = "localhost" if parts.hostname in LOCALHOST else parts.hostname
    return parts.scheme, host, parts.port or (443 if parts.scheme == "https" else 80)
