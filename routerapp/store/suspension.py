"""Tells a suspended person why they are refused."""

from django.conf import settings
from django.db.models import Q

from tenants.models import Identity, Key, TokenPair


def is_of_suspended_person(slug: str, digest: str) -> bool:
    keys = Key.objects.filter(digest=digest, tenant__slug=slug, revoked_at=None)
    tokens = TokenPair.objects.filter(access_digest=digest, grant__app__tenant__slug=slug)
    is_owner = Q(user__in=keys.values("user")) | Q(user__in=tokens.values("grant__app__user"))
    return Identity.objects.filter(is_owner).exclude(suspended_at=None).exists()


def suspension_notice() -> str:
    return (
        "Your access is suspended, because the identity provider no longer confirms it. "
        f"To restore it, log in again with single sign-on at {settings.TOOLCRIB_PUBLIC_URL}/login/"
    )
