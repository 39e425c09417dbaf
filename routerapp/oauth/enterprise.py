"""Enterprise-managed authorization: the identity provider's ID-JAG stands in for a person's consent."""

import json
import logging
import secrets
from datetime import UTC, datetime
from typing import Any

from asgiref.sync import async_to_sync
from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction
from django.utils import timezone
from oauthlib.oauth2.rfc6749 import errors
from oauthlib.oauth2.rfc6749.grant_types.base import GrantTypeBase

from routerapp.control.access.apps import allow_app
from routerapp.control.access.claims import Claims
from routerapp.control.access.sso import identity_provider, sign_on_by_assertion
from routerapp.control.actor import Actor
from routerapp.core.wire import Json
from routerapp.oauth.tokens import ACCESS_TOKEN_LIFE, new_access_token, slug_in
from routerapp.store.apps import is_usable
from routerapp.store.suspension import suspension_notice
from routerapp.upstream.oauth.id_jag import IdJagError, verified_claims
from routerapp.upstream.oauth.openid import CLOCK_SKEW_SECONDS, ProviderError
from tenants.models import App, Submission, Tenant
from tenants.models.base import is_suspended
from tenants.models.bearer import digest_of
from tenants.revisions import hold_tenant

logger = logging.getLogger(__name__)

GRANT_TYPE = "urn:ietf:params:oauth:grant-type:jwt-bearer"
GRANT_PROFILE = "urn:ietf:params:oauth:grant-profile:id-jag"


class IdJagGrant(GrantTypeBase):  # type: ignore[misc]
    def create_token_response(self, request: Any, token_handler: Any) -> tuple[dict[str, str], str, int]:
        if not settings.TOOLCRIB_OIDC_ISSUER:
            raise errors.UnsupportedGrantTypeError("An ID-JAG needs single sign-on, which is not set up here.")
        claims = _claims_in(request)
        # The provider vouches for this client, so its metadata document may be fetched.
        request.vouched_client_id = claims["client_id"]
        self._authenticate(request)
        if claims["client_id"] != request.client.client_id:
            raise _refused("Its client_id is not the calling client.")
        slug = _slug_for(claims, request)
        _spend(claims)
        try:
            user = sign_on_by_assertion(Claims(claims, {}))
        except ValidationError as refusal:
            raise errors.InvalidGrantError(" ".join(refusal.messages)) from None
        token = _issue(user, slug, request.client, claims["iat"])
        return self._get_default_headers(), json.dumps(token), 200

    def _authenticate(self, request: Any) -> None:
        validator = self.request_validator
        if validator.client_authentication_required(request):
            is_known = validator.authenticate_client(request)
        else:
            is_known = validator.authenticate_client_id(request.client_id, request)
        if not is_known:
            raise errors.InvalidClientError("The client is not registered here, or its secret is wrong.")


def _claims_in(request: Any) -> Json:
    assertions = _values(request, "assertion")
    if len(assertions) != 1:
        raise errors.InvalidRequestError("Send one ID-JAG, as assertion.")
    try:
        return async_to_sync(verified_claims)(identity_provider(), assertions[0].strip(), settings.TOOLCRIB_PUBLIC_URL)
    except IdJagError as error:
        raise _refused(str(error)) from None
    except ProviderError as error:
        logger.warning("An ID-JAG cannot be checked, because the identity provider could not be used: %s", error)
        reason = "The identity provider's keys cannot be fetched."
        raise errors.TemporarilyUnavailableError(reason, status_code=503) from None


def _slug_for(claims: Json, request: Any) -> str:
    """The client chooses the tenant only if the provider has not."""
    granted = claims.get("resource", [])
    granted, asked = granted if isinstance(granted, list) else [granted], _values(request, "resource")
    granted_slugs = {slug_in([each]) for each in granted if isinstance(each, str)}
    slug = slug_in(asked or [str(each) for each in granted])
    if slug is None or ("resource" in claims and slug not in granted_slugs):
        endpoint = f"{settings.TOOLCRIB_PUBLIC_URL}/t/SLUG/mcp"
        reason = f"resource must be one tenant's endpoint, {endpoint}, and one that the ID-JAG is for."
        raise errors.CustomOAuth2Error("invalid_target", description=reason)
    return slug


def _spend(claims: Json) -> None:
    now = timezone.now()
    Submission.objects.filter(expires_at__lt=now).delete()
    digest = digest_of(json.dumps([GRANT_PROFILE, claims["iss"], claims["jti"]]))
    until = datetime.fromtimestamp(claims["exp"] + 2 * CLOCK_SKEW_SECONDS, UTC)
    if not Submission.objects.get_or_create(pk=digest, defaults={"expires_at": until, "response": ""})[1]:
        raise _refused("It was used before.")


@transaction.atomic
def _issue(user: User, slug: str, client: Any, issued_at: float) -> Json:
    """With no refresh token, so the client goes back to the provider when this one expires."""
    hold_tenant(slug=slug)
    app = _app_of(user, slug, client, issued_at)
    access_token = new_access_token(None)
    # The columns for a code and a refresh token get digests of secrets that nobody is told.
    grant = app.grants.create(code_digest=digest_of(secrets.token_hex()), scope="mcp", exchanged_at=timezone.now())
    grant.pairs.create(
        access_digest=digest_of(access_token),
        refresh_digest=digest_of(secrets.token_hex()),
        expires_at=timezone.now() + ACCESS_TOKEN_LIFE,
    )
    seconds = int(ACCESS_TOKEN_LIFE.total_seconds())
    return {"access_token": access_token, "token_type": "Bearer", "expires_in": seconds, "scope": grant.scope}


def _app_of(user: User, slug: str, client: Any, issued_at: float) -> App:
    if is_suspended(user):
        raise errors.InvalidGrantError(suspension_notice())
    apps = App.objects.filter(tenant__slug=slug, user=user, client_id=client.client_id)
    app = apps.first()
    if app and is_usable(app):  # an hourly renewal, which would flood the history
        apps.update(signed_in_at=timezone.now())
        return app
    if app and app.revoked_at and issued_at < int(app.revoked_at.timestamp()):
        raise _refused("The app was revoked after it was issued.")
    try:
        return allow_app(Actor.of(user, "sso"), Tenant.objects.get(slug=slug), client.client_id, client.name)
    except (PermissionDenied, Tenant.DoesNotExist):
        # The same words whether or not the tenant exists.
        raise errors.InvalidGrantError("The person is not a member of this tenant, or it has OAuth off.") from None


def _values(request: Any, name: str) -> list[str]:
    return [value for key, value in request.decoded_body or () if key == name and value]


def _refused(reason: str) -> Exception:
    refusal: Exception = errors.InvalidGrantError(f"The ID-JAG was refused. {reason}")
    return refusal
