"""Turns a log-in at the OpenID provider into a user."""

import logging
from functools import cache

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from routerapp.control.access.claims import Claims
from routerapp.control.access.invitees import free_name
from routerapp.control.access.provider_groups import PROVIDER, apply_groups, give_access
from routerapp.control.access.suspension import lift_suspension
from routerapp.control.access.users import add_user
from routerapp.control.edits import hold_operators, locked
from routerapp.control.provisioning.first_login import provisioned_identity
from routerapp.control.records.history import record
from routerapp.store.specs import this_host
from routerapp.upstream.oauth.openid import OpenIdProvider
from tenants.keyring import EncryptionKeyError
from tenants.models import Identity, RefreshToken
from tenants.models.provisioning import claimed_groups

logger = logging.getLogger(__name__)


@cache
def identity_provider() -> OpenIdProvider:
    client = settings.TOOLCRIB_OIDC_CLIENT_ID, settings.TOOLCRIB_OIDC_CLIENT_SECRET
    return OpenIdProvider(settings.TOOLCRIB_OIDC_ISSUER, *client, this_host())


def sign_on(claims: Claims, refresh_token: str = "") -> User:
    """The user to log in, with the roles that their groups give now. A ValidationError tells the person why not."""
    # Committed first, so that a lost group counts although the log-in is then refused.
    return _with_access(_apply(claims, refresh_token), claims)


def sign_on_by_assertion(claims: Claims) -> User:
    """As `sign_on`, for an ID-JAG's claims. The user may still be suspended."""
    with transaction.atomic():
        hold_operators()
        identity = Identity.objects.filter(issuer=claims.text("iss"), subject=claims.subject()).first()
        user = identity.user if identity and not _confirms(claims, identity) else _apply(claims, "")
    return _with_access(user, claims)


def _confirms(claims: Claims, identity: Identity) -> bool:
    """An ID-JAG may be minutes old, and most name no groups. Such a one must not prolong those of the last log-in."""
    last_word = max(identity.confirmed_at, identity.suspended_at or identity.confirmed_at)
    is_later = claims.id_token["iat"] >= int(last_word.timestamp())
    return is_later and (claims.groups() is not None or not claimed_groups(identity))


def _with_access(user: User | None, claims: Claims) -> User:
    if user is None or not (user.is_superuser or user.memberships.exists()):
        raise ValidationError(
            f"You are known to the identity provider as {claims.username()}, but none of your groups has access here. "
            "Ask an admin to add you to one that has."
        )
    return user


def can_recheck(user: User) -> bool:
    return RefreshToken.objects.filter(identity__user=user).exclude(value="").exists()


@transaction.atomic
def _apply(claims: Claims, refresh_token: str) -> User | None:
    names = {"issuer": claims.text("iss"), "subject": claims.subject()}
    groups = claims.groups() or set()
    hold_operators()
    identity = Identity.objects.filter(**names).first() or provisioned_identity(claims)
    if identity is None:
        if not give_access(groups):
            return None
        identity = Identity.objects.create(**names, user=_add_user(claims))
    if not locked(identity.user).is_active:
        raise ValidationError("This user has been deactivated. Ask an operator to make it active again.")
    if not identity.issuer:
        found_as = {"sub": {"old": None, "new": claims.subject()}}
        record(PROVIDER, None, "change", "user", identity.user.username, found_as)
    object_id = claims.text("oid") or identity.object_id
    Identity.objects.filter(pk=identity.pk).update(**names, object_id=object_id, vouched_at=timezone.now())
    lift_suspension(PROVIDER, identity.user)
    apply_groups(identity, groups)
    if refresh_token:  # Google sends one only with the first consent, so an earlier one is kept
        _keep(identity, refresh_token)
    return User.objects.get(pk=identity.user_id)


def _keep(identity: Identity, refresh_token: str) -> None:
    """An operator must be able to log in while the encryption key is missing."""
    RefreshToken.objects.filter(identity=identity).only("pk").delete()
    try:
        with transaction.atomic():
            RefreshToken.objects.create(identity=identity, value=refresh_token)
    except EncryptionKeyError as error:
        logger.error("The identity provider's token for %s cannot be stored. %s", identity.user, error)
    Identity.objects.filter(pk=identity.pk).update(recheck_after=identity.confirmed_at)


def _add_user(claims: Claims) -> User:
    """Never an existing user: at many providers people choose their own name and address."""
    name, email = claims.username(), claims.verified_email()
    free_name(PROVIDER, name)
    # With a second user, a provisioned person would stay when the provider deactivates the first.
    is_alike = Q(username__iexact=name) | (Q(email__iexact=email) & ~Q(email=""))
    if User.objects.filter(is_alike, identity__issuer="").exists():
        raise ValidationError(
            f"A user like {name} has been provisioned, but nothing shows that you are that person. "
            "Ask the identity provider's administrator to send your `sub` or `oid` as SCIM's externalId."
        )
    # An address is checked so that someone with a password does not get a second user. It identifies nobody.
    with_password = User.objects.filter(identity=None)
    for field, value, others in (("username", name, User.objects.all()), ("email", email, with_password)):
        if value and others.filter(**{f"{field}__iexact": value}).exists():
            raise ValidationError(
                f"Another user here already has the {field} {value}, and single sign-on never takes a user over. "
                f"Log in with that user's password, or ask an operator to change that user's {field}."
            )
    details = {"email": email, "first_name": claims.text("given_name"), "last_name": claims.text("family_name")}
    try:
        return add_user(PROVIDER, {"username": name, **details})
    except ValidationError as error:
        problems = " ".join(f"{field}: {' '.join(texts)}" for field, texts in error.message_dict.items())
        raise ValidationError(f"No user can be made from what the identity provider sent. {problems}") from None
