"""Finds the provisioned person whom a first log-in is about."""

from django.conf import settings
from django.db.models import Q

from routerapp.control.access.claims import Claims
from tenants.models import Identity


def provisioned_identity(claims: Claims) -> Identity | None:
    """Never by `preferred_username`, which at many providers people choose. Someone who has logged in is not found."""
    waiting = Identity.objects.filter(issuer="")
    # Okta's external ID is the subject, and Entra's is the claim `oid`.
    ids = {claims.subject(), claims.text("oid")} - {""}
    if found := waiting.filter(scim_user__external_id__in=ids).order_by("pk").last():
        return found
    # By naming a claim, the operator has said that the provider assigns it.
    assigned_name = claims.text(settings.TOOLCRIB_OIDC_USERNAME_CLAIM).lower()
    if assigned_name and (found := waiting.filter(scim_user__name_key=assigned_name).first()):
        return found
    if not (email := claims.verified_email().lower()):
        return None
    has_email = Q(scim_user__name_key=email) | Q(scim_user__work_email_key=email)
    # An external ID that did not match says that this is someone else.
    with_email = list(waiting.filter(has_email, scim_user__external_id="")[:2])
    return with_email[0] if len(with_email) == 1 else None
