"""The people and groups that an identity provider has sent by SCIM. A local user is never among them."""

import re
from collections.abc import Collection
from uuid import uuid4

from django.db import models

from tenants.fields import VerbatimJSONField
from tenants.models.people import Identity

_OBJECT_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def new_scim_id() -> str:
    return str(uuid4())


class ScimResource(models.Model):
    public_id = models.CharField(max_length=36, unique=True, default=new_scim_id)
    # The provider's own ID for it.
    external_id = models.CharField(max_length=255, blank=True, db_index=True)
    created_at = models.DateTimeField(auto_now_add=True)
    modified_at = models.DateTimeField(auto_now=True)

    class Meta:
        abstract = True
        ordering = ["pk"]


class ScimUser(ScimResource):
    identity = models.OneToOneField(Identity, models.CASCADE, related_name="scim_user")
    # As they were sent, since a provider sends again whatever it reads back changed. Never a password.
    attributes = VerbatimJSONField(default=dict)
    # In lower case, for look-ups.
    name_key = models.CharField(max_length=255, unique=True)
    work_email_key = models.CharField(max_length=255, blank=True, db_index=True)


class ScimGroup(ScimResource):
    # Not unique at Entra.
    display_name = models.CharField(max_length=200)
    # In lower case, for look-ups.
    name_key = models.TextField(db_index=True)

    def __str__(self) -> str:
        return self.display_name

    @property
    def names(self) -> list[str]:
        """What roles and rules may call it. Entra's tokens name a group by its object ID, which is the external ID."""
        # A group's owner may rename it, and must not thereby pass it off as another.
        if self.external_id and _OBJECT_ID.fullmatch(self.display_name):
            return [self.external_id]
        return sorted({self.display_name, self.external_id} - {""})


class ScimMember(models.Model):
    group = models.ForeignKey(ScimGroup, models.CASCADE, related_name="members")
    person = models.ForeignKey(ScimUser, models.CASCADE, related_name="memberships")
    # The group's names as this person has them. A rename reaches the members a few at a time.
    names = VerbatimJSONField(default=list)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["group", "person"], name="once_in_a_scim_group")]


def provisioned_groups(identities: Collection[Identity]) -> dict[int, set[str]]:
    """By the identity's id."""
    groups: dict[int, set[str]] = {identity.pk: set() for identity in identities}
    for pk, names in ScimMember.objects.filter(person__identity__in=groups).values_list("person__identity", "names"):
        groups[pk].update(names)
    return groups


def claimed_groups(identity: Identity) -> set[str]:
    """Those that only a log-in or a re-check can confirm."""
    return set(identity.groups) - provisioned_groups([identity])[identity.pk]
