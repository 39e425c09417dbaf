"""Renews the revisions that running gateways poll, however a row was changed.

A tenant has one for its settings, and one for its roster: its keys, apps, people and accounts.
"""

from collections.abc import Collection
from typing import Any
from uuid import uuid4

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Model
from django.db.models.signals import post_delete, post_save, pre_delete, pre_save
from django.dispatch import receiver

from tenants.models import (
    Account,
    App,
    EnvironmentValue,
    Header,
    Identity,
    Key,
    Membership,
    RosterChange,
    Rule,
    Server,
    Tenant,
)

Kind = RosterChange.Kind


def hold_tenant(**lookup: object) -> None:
    """Call this before locking any of a tenant's rows. Its removal locks them in that order, and would deadlock."""
    list(Tenant.objects.select_for_update(no_key=True, of=["self"]).filter(**lookup).values_list("pk"))


def touch_tenant(tenant_id: int) -> None:
    """Make every gateway load this tenant's settings again."""
    Tenant.objects.filter(pk=tenant_id).update(revision=uuid4())


@transaction.atomic
def touch_server(server_id: int) -> None:
    """Make every gateway connect to this server again."""
    Tenant.objects.filter(servers=server_id).update(revision=uuid4())
    Server.objects.filter(pk=server_id).update(revision=uuid4())


@transaction.atomic(savepoint=False)
def touch_roster(tenant_id: int, kind: Kind, row_id: int = 0, principal_id: str = "") -> None:
    """Make every gateway load this one thing again."""
    # So that a tenant's changes are committed in the order of their ids, and no worker reads past one.
    hold_tenant(pk=tenant_id)
    RosterChange.objects.create(tenant_id=tenant_id, kind=kind, row_id=row_id, principal_id=principal_id)


@transaction.atomic(savepoint=False)
def touch_people(user_ids: Collection[int]) -> None:
    """Wherever each is a member, or the keeper of a key."""
    places = {
        *Membership.objects.filter(user__in=user_ids).values_list("tenant", "user"),
        *Key.objects.filter(secret_seen_by__in=user_ids).values_list("tenant", "secret_seen_by"),
    }
    for tenant_id in sorted({tenant_id for tenant_id, _ in places}):
        hold_tenant(pk=tenant_id)
    RosterChange.objects.bulk_create(
        RosterChange(tenant_id=tenant_id, kind=Kind.PERSON, row_id=user_id) for tenant_id, user_id in places
    )


@transaction.atomic(savepoint=False)
def touch_keys(tenant_id: int, key_pks: Collection[int]) -> None:
    hold_tenant(pk=tenant_id)
    RosterChange.objects.bulk_create(RosterChange(tenant_id=tenant_id, kind=Kind.KEY, row_id=pk) for pk in key_pks)


def touch_account(account: Account) -> None:
    touch_roster(account.tenant_id, Kind.ACCOUNT, account.server_id, account.principal_id)


def touch_accounts(tenant_id: int, server_id: int) -> None:
    touch_roster(tenant_id, Kind.SERVER, server_id)


def touch_app(app: App) -> None:
    touch_roster(app.tenant_id, Kind.APP, app.pk)


@receiver(pre_save, sender=Tenant)
def _note_tenant(instance: Tenant, **_: Any) -> None:
    vars(instance)["toolcrib_before"] = Tenant.objects.filter(pk=instance.pk).values_list("oauth", "sso_groups").first()


@receiver(post_save, sender=Tenant)
def _tenant_changed(instance: Tenant, **_: Any) -> None:
    touch_tenant(instance.pk)
    before = vars(instance).pop("toolcrib_before")
    had_oauth, old_groups = before or (False, {})
    ends_in_bulk = (had_oauth and not instance.oauth) or not old_groups.items() <= instance.sso_groups.items()
    # A new tenant needs a change from which workers can count.
    if before is None or ends_in_bulk:
        touch_roster(instance.pk, Kind.EVERYTHING)


@receiver(post_delete, sender=Tenant)
def _tenant_removed(instance: Tenant, **_: Any) -> None:
    RosterChange.objects.filter(tenant=instance.pk).delete()


@receiver([post_save, post_delete], sender=Server)
def _server_changed(instance: Server, **_: Any) -> None:
    touch_tenant(instance.tenant_id)


@receiver([post_save, post_delete], sender=Rule)
def _rule_changed(instance: Rule, **_: Any) -> None:
    for tenant_id in [instance.tenant_id] if instance.tenant_id else _all_tenants():
        touch_tenant(tenant_id)


@receiver([post_save, post_delete], sender=Key)
def _key_changed(instance: Key, origin: Model | None = None, **_: Any) -> None:
    if not isinstance(origin, Tenant):
        touch_roster(instance.tenant_id, Kind.KEY, instance.pk)


@receiver([post_save, post_delete], sender=Membership)
def _member_changed(instance: Membership, origin: Model | None = None, **_: Any) -> None:
    if not isinstance(origin, Tenant):
        touch_roster(instance.tenant_id, Kind.PERSON, instance.user_id)


@receiver([post_save, post_delete], sender=App)
def _app_changed(instance: App, created: bool = False, origin: Model | None = None, **_: Any) -> None:
    if not created and not isinstance(origin, Tenant):  # a gateway reads a new one when its first token arrives
        touch_app(instance)


@receiver(post_delete, sender=Account)
def _account_removed(instance: Account, origin: Model | None = None, **_: Any) -> None:
    if not isinstance(origin, Tenant | Server):
        touch_account(instance)


@receiver([post_save, post_delete], sender=Header)
@receiver([post_save, post_delete], sender=EnvironmentValue)
def _part_of_server_changed(instance: Header | EnvironmentValue, **_: Any) -> None:
    touch_server(instance.server_id)


@receiver(pre_save, sender=User)
def _note_user(instance: User, **_: Any) -> None:
    stored = User.objects.filter(pk=instance.pk).values("username", "is_active", "is_superuser").first()
    vars(instance)["toolcrib_before"] = stored or {}


@receiver(post_save, sender=User)
def _user_changed(instance: User, created: bool, **_: Any) -> None:
    """A roster holds the names and rights of those who may call. An operator may be in any."""
    before = vars(instance).pop("toolcrib_before", {})
    if (created and instance.is_superuser) or any(getattr(instance, name) != value for name, value in before.items()):
        anywhere = instance.is_superuser or before["is_superuser"]
        _touch_person(instance.pk, anywhere)


@receiver(pre_save, sender=Identity)
def _note_identity(instance: Identity, **_: Any) -> None:
    stored = Identity.objects.filter(pk=instance.pk).values_list("groups", "suspended_at").first()
    vars(instance)["toolcrib_before"] = stored


@receiver(post_save, sender=Identity)
def _identity_changed(instance: Identity, **_: Any) -> None:
    """A roster holds the time at which an operator's rights lapse, who may call, and the groups that rules see."""
    user = instance.user_id
    if User.objects.filter(pk=user, is_superuser=True).exists():
        _touch_person(user, anywhere=True)
    elif vars(instance).pop("toolcrib_before") != (instance.groups, instance.suspended_at):
        _touch_person(user, anywhere=False)


@receiver(pre_delete, sender=User)
@receiver(pre_delete, sender=Identity)
def _person_removed(instance: User | Identity, **_: Any) -> None:
    """Before the deletion, while the keys that they kept still name them."""
    user = instance if isinstance(instance, User) else instance.user
    _touch_person(user.pk, anywhere=user.is_superuser)


def _touch_person(user_id: int, anywhere: bool) -> None:
    if anywhere:
        for tenant_id in _all_tenants():
            touch_roster(tenant_id, Kind.PERSON, user_id)
    else:
        touch_people([user_id])


def _all_tenants() -> list[int]:
    return list(Tenant.objects.order_by("pk").values_list("pk", flat=True))
