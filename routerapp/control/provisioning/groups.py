"""Adds, changes and removes provisioned groups, and gives their members the roles that follow.

Members are changed a few to a transaction, because calls wait for the database's write lock. If a request is cut
short, the provider sends it again, and that does the rest.
"""

import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction

from routerapp.control.access.provider_groups import regroup
from routerapp.control.edits import Edit, hold_operators, locked
from routerapp.control.provisioning.people import SCIM
from routerapp.control.records.history import record, record_each, removed_settings
from routerapp.core.wire import storable
from tenants.models import ScimGroup, ScimMember, ScimUser
from tenants.validators import validate_text

logger = logging.getLogger(__name__)

T = TypeVar("T")
_FIELDS = ("display_name", "external_id")
_BATCH = 25
# A writer that waits for SQLite's lock tries again every 0.1 s, so a shorter pause could miss it.
_WORK_SECONDS, _PAUSE_SECONDS = 0.3, 0.11


@dataclass
class MemberChanges:
    """By SCIM ID. It never needs the group's other members, of whom there may be thousands."""

    # Whether each person is to be a member.
    wanted: dict[str, bool] = field(default_factory=dict)
    removes_others: bool = False

    def add(self, ids: Iterable[str]) -> None:
        self.wanted |= dict.fromkeys(ids, True)

    def remove(self, ids: Iterable[str]) -> None:
        self.wanted |= dict.fromkeys(ids, False)

    def replace(self, ids: Iterable[str]) -> None:
        self.wanted, self.removes_others = dict.fromkeys(ids, True), True


def save_group(group: ScimGroup, display_name: str, external_id: str, members: MemberChanges) -> ScimGroup:
    """A new group is stored before its members, and a renamed one after them, so that a repeat finds work left."""
    draft = ScimGroup(display_name=display_name, external_id=external_id)
    _validate(draft)
    if group.pk is None:
        _commit(group, draft)
    is_renamed = draft.names != group.names
    joining, leaving = _differences(group, members)
    # Those who leave go first, so that none of them ever has the new name.
    _give(group, leaving, [])
    _give(group, joining, draft.names)
    if is_renamed:
        _give(group, _behind(group, draft.names), draft.names)
    _commit(group, draft)
    if is_renamed:  # for whoever another request added meanwhile
        _give(group, _behind(group, draft.names), draft.names)
    return group


def remove_group(group: ScimGroup) -> None:
    _give(group, _behind(group, []), [])
    with transaction.atomic():
        hold_operators()
        stored = locked(group)
        _set_names(group, _behind(group, []), [])  # whoever another request added meanwhile
        record(SCIM, None, "remove", "group", stored.display_name, removed_settings(stored, _FIELDS))
        stored.delete()


def _validate(draft: ScimGroup) -> None:
    for name in _FIELDS:
        validate_text(getattr(draft, name))
    if not draft.display_name.strip():
        raise ValidationError("displayName is blank.")
    draft.clean_fields(exclude=["name_key"])


@transaction.atomic
def _commit(group: ScimGroup, draft: ScimGroup) -> None:
    edit = Edit(group, _FIELDS)
    edit.apply({name: getattr(draft, name) for name in _FIELDS})
    edit.draft.name_key = draft.display_name.lower()
    edit.commit(SCIM, None, "group", draft.display_name)


def _differences(group: ScimGroup, members: MemberChanges) -> tuple[list[str], list[str]]:
    """Who joins, and who leaves."""
    wanted = {storable(public_id): is_member for public_id, is_member in members.wanted.items()}
    if members.removes_others:
        current = set(group.members.values_list("person__public_id", flat=True))
        wanted = dict.fromkeys(current, False) | {each: True for each in wanted if wanted[each]}
        wanted = {each: is_member for each, is_member in wanted.items() if not (is_member and each in current)}
    return [each for each in wanted if wanted[each]], [each for each in wanted if not wanted[each]]


def _behind(group: ScimGroup, names: list[str]) -> list[str]:
    """The members who know the group by other names than these."""
    return list(group.members.exclude(names=names).values_list("person__public_id", flat=True))


def _give(group: ScimGroup, people: Sequence[str], names: list[str]) -> None:
    """With no names, they leave the group."""
    for start in _with_pauses(range(0, len(people), _BATCH)):
        _set_names(group, people[start : start + _BATCH], names)


@transaction.atomic
def _set_names(group: ScimGroup, public_ids: Sequence[str], names: list[str]) -> None:
    members = _members_behind(group, public_ids, names)
    old_groups = {each.person.identity: each.person.identity.groups for each in members}
    kept = {each.person.identity: _kept_groups(each) for each in members}
    group.members.filter(person__in=[each.person for each in members]).delete()
    if names:
        ScimMember.objects.bulk_create(ScimMember(group=group, person=each.person, names=names) for each in members)
    regroup(SCIM, kept)
    history = [
        (identity.user, "change", {"groups": {"old": old, "new": identity.groups}})
        for identity, old in old_groups.items()
        if identity.groups != old
    ]
    record_each(SCIM, None, "user", history)


def _members_behind(group: ScimGroup, public_ids: Sequence[str], names: list[str]) -> list[ScimMember]:
    """Of these people, those who lack exactly these names. It locks their users, and a newcomer's row is unsaved."""
    hold_operators()
    locked(group).save(update_fields=["modified_at"])
    people = ScimUser.objects.filter(public_id__in=public_ids)
    users = User.objects.filter(pk__in=people.values("identity__user")).order_by("pk")
    list(users.select_for_update(no_key=True).values_list("pk"))
    found = list(people.select_related("identity__user"))
    if len(found) < len(public_ids):
        # Someone may have removed the user by hand. A refusal would hold up the request's other changes for ever.
        logger.info("A member of the group %s is left out, because no provisioned user has their ID.", group)
    stored = {each.person_id: each for each in ScimMember.objects.filter(group=group, person__in=found)}
    members = [stored.get(person.pk) or ScimMember(group=group) for person in found]
    for member, person in zip(members, found, strict=True):
        member.person = person
    return [each for each in members if each.names != names]


def _kept_groups(member: ScimMember) -> set[str]:
    """The last log-in may have named the group too, and this is the later word."""
    return set(member.person.identity.groups) - set(member.names)


def _with_pauses(items: Iterable[T]) -> Iterator[T]:
    pause_at = time.monotonic() + _WORK_SECONDS
    for item in items:
        if time.monotonic() > pause_at:
            time.sleep(_PAUSE_SECONDS)
            pause_at = time.monotonic() + _WORK_SECONDS
        yield item
