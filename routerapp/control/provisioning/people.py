"""Adds, changes and removes the people whom the identity provider provisions."""

import logging
from contextlib import suppress

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import transaction
from django.db.models import Q

from routerapp.control.access.claims import Claims
from routerapp.control.access.users import add_user, remove_user, save_user
from routerapp.control.actor import Actor
from routerapp.control.edits import hold_operators, locked
from routerapp.control.records.history import record
from routerapp.core import wire
from routerapp.core.wire import Json, storable
from tenants.models import Identity, ScimUser
from tenants.validators import validate_text

logger = logging.getLogger(__name__)

SCIM = Actor("SCIM", "sso")
MAX_ATTRIBUTES_BYTES = 64 * 1024
_LONGEST_KEY = 255
_LONGEST_NAME = 150


class TakenError(ValidationError):
    """Another user has the name or the address."""


@transaction.atomic
def add_person(attributes: Json) -> ScimUser:
    """`attributes` are SCIM's. Someone who has logged in with single sign-on before keeps their user."""
    hold_operators()
    person = ScimUser()
    _describe(person, attributes)
    identity = _logged_in_before(person)
    if identity is None:
        identity = Identity.objects.create(issuer="", subject=person.public_id, user=_add_user(person))
    elif attributes.get("active") is False:
        save_user(SCIM, identity.user, {"is_active": False})
    person.identity = identity
    person.save()
    record(SCIM, None, "provision", "user", identity.user.username, _identifiers({}, attributes))
    return person


@transaction.atomic
def change_person(person: ScimUser, attributes: Json) -> None:
    """Only what the provider has changed reaches the user, so the rest stays as an operator may have set it."""
    user = locked(person.identity.user)
    person.refresh_from_db()
    old_attributes, old_details = person.attributes, _details(person)
    _describe(person, attributes)
    person.save()
    changes = {name: value for name, value in _details(person).items() if value != old_details[name]}
    # A clash must not hold up a deactivation that comes in the same request.
    if "username" in changes and User.objects.filter(username__iexact=changes["username"]).exclude(pk=user.pk).exists():
        logger.warning("%s keeps that name, because another user has the name %s.", user, changes.pop("username"))
    active = attributes.get("active")
    if active is False or (active and not old_attributes.get("active")):
        changes["is_active"] = active
    save_user(SCIM, user, changes)
    if identifiers := _identifiers(old_attributes, attributes):
        record(SCIM, None, "change", "user", user.username, identifiers)


@transaction.atomic
def remove_person(person: ScimUser) -> None:
    # Deactivated first, because the provider's word holds even for the last operator.
    remove_user(SCIM, save_user(SCIM, person.identity.user, {"is_active": False}))


def _describe(person: ScimUser, attributes: Json) -> None:
    if len(wire.encode(attributes)) > MAX_ATTRIBUTES_BYTES:
        raise ValidationError(f"A user's attributes may take at most {MAX_ATTRIBUTES_BYTES} bytes.")
    emails: list[Json] = attributes.get("emails", [])
    work_email = next((each for each in emails if each.get("type", "").lower() == "work"), {})
    person.attributes = attributes
    person.name_key = _key("userName", attributes["userName"].lower())
    person.external_id = _key("externalId", attributes.get("externalId", ""))
    person.work_email_key = _key("The work email", work_email.get("value", "").lower())
    if not person.name_key.strip():
        raise ValidationError("userName is blank.")
    if ScimUser.objects.filter(name_key=person.name_key).exclude(public_id=person.public_id).exists():
        raise TakenError(f"Another provisioned user has the userName {attributes['userName']}.")


def _key(what: str, value: str) -> str:
    validate_text(value)
    if len(value) > _LONGEST_KEY:
        raise ValidationError(f"{what} may have at most {_LONGEST_KEY} characters.")
    return value


def _logged_in_before(person: ScimUser) -> Identity | None:
    """Never by name: at many providers people choose their own. A user's stored address was a verified one."""
    issuer = settings.TOOLCRIB_OIDC_ISSUER
    identities = Identity.objects.filter(issuer__in=[issuer, f"{issuer}/"], scim_user=None)
    if person.external_id:
        is_same = Q(subject=person.external_id) | Q(object_id=person.external_id)
    else:
        is_same = Q(user__email__iexact=person.name_key) | Q(user__email__iexact=person.work_email_key)
        identities = identities.exclude(user__email="")
    found = list(identities.filter(is_same)[:2])
    return found[0] if len(found) == 1 else None


def _add_user(person: ScimUser) -> User:
    details = _details(person)
    # The address is checked so that nobody gets a second user, which their deactivation would then miss.
    not_provisioned = User.objects.filter(identity__scim_user=None)
    for field, others in (("username", User.objects.all()), ("email", not_provisioned)):
        if details[field] and others.filter(**{f"{field}__iexact": details[field]}).exists():
            raise TakenError(
                f"Another user here already has the {field} {details[field]}, and SCIM never takes a user over. "
                "If this person uses single sign-on, send their `sub` or `oid` as externalId, and have them log in "
                f"once more. Otherwise change that user's {field}."
            )
    return add_user(SCIM, details | {"is_active": person.attributes.get("active", True)})


def _details(person: ScimUser) -> Json:
    """The user's fields. The name is the one that a log-in would give."""
    name = person.attributes.get("name", {})
    claims = Claims({"sub": person.public_id, "preferred_username": person.attributes["userName"]}, {})
    return {
        "username": claims.username(),
        "email": _email(person),
        "first_name": storable(name.get("givenName", ""))[:_LONGEST_NAME],
        "last_name": storable(name.get("familyName", ""))[:_LONGEST_NAME],
    }


def _email(person: ScimUser) -> str:
    """The primary one, or else the first that a user may have."""
    for email in sorted(person.attributes.get("emails", ()), key=lambda each: not each.get("primary")):
        with suppress(ValidationError):
            validate_email(address := email.get("value", ""))
            if len(address) < _LONGEST_KEY:
                return str(address)
    return ""


def _identifiers(old: Json, new: Json) -> Json:
    """For the history: these decide whose log-in finds the user."""
    names = [name for name in ("userName", "externalId") if old.get(name) != new.get(name)]
    return {name: {"old": old.get(name), "new": new.get(name)} for name in names}
