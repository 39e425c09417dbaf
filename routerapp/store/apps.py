"""Finds the app that an OAuth access token belongs to."""

from datetime import datetime

from django.utils import timezone

from tenants.models import App, Tenant, TokenPair
from tenants.models.oauth import ACCESS_TOKEN_PREFIX


def app_of_token(digest: str) -> tuple[App, datetime] | None:
    """The app, with its tenant and user, and when the token expires. None unless the token works now.

    The caller checks that the app's tenant is the one asked for. Whatever ends a token early renews that tenant's
    revision, so an answer may be kept until the revision changes.
    """
    pairs = TokenPair.objects.select_related("grant__app__tenant", "grant__app__user")
    pair = pairs.filter(access_digest=digest, expires_at__gt=timezone.now()).first()
    if pair is None or not is_usable(app := pair.grant.app):
        return None
    return app, min(pair.expires_at, app.expires_at)


def is_access_token(secret: str) -> bool:
    return secret.startswith(ACCESS_TOKEN_PREFIX)


def find_app(slug: str, digest: str) -> int | None:
    """The primary key of the app, if the token works now and is for this tenant."""
    found = app_of_token(digest)
    return found[0].pk if found and found[0].tenant.slug == slug else None


def is_usable(app: App) -> bool:
    return app.status == "active" and Tenant.objects.usable_by(app.user).filter(pk=app.tenant_id, oauth=True).exists()
