"""Finds the app that an OAuth access token belongs to."""

from django.utils import timezone

from tenants.models import App, Tenant, TokenPair
from tenants.models.oauth import ACCESS_TOKEN_PREFIX


def is_access_token(secret: str) -> bool:
    return secret.startswith(ACCESS_TOKEN_PREFIX)


def find_app(slug: str, digest: str) -> int | None:
    """The primary key of the app, if the token works now and is for this tenant."""
    pairs = TokenPair.objects.select_related("grant__app__tenant", "grant__app__user")
    pair = pairs.filter(access_digest=digest, expires_at__gt=timezone.now()).first()
    return pair.grant.app_id if pair and pair.grant.app.tenant.slug == slug and is_usable(pair.grant.app) else None


def is_usable(app: App) -> bool:
    return app.status == "active" and Tenant.objects.usable_by(app.user).filter(pk=app.tenant_id, oauth=True).exists()
