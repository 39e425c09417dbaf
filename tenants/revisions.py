"""Renews the revisions that running gateways poll, however a row was changed."""

from typing import Any
from uuid import uuid4

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Max
from django.db.models.signals import post_delete, post_save, pre_save
from django.dispatch import receiver

from tenants.models import Account, App, EnvironmentValue, Header, Key, Membership, Server, Tenant


def hold_tenant(**lookup: object) -> None:
    """Call this before locking any of a tenant's rows. Its removal locks them in that order, and would deadlock."""
    list(Tenant.objects.select_for_update(no_key=True, of=["self"]).filter(**lookup).values_list("pk"))


def touch_tenant(tenant_id: int) -> None:
    """Make every gateway load this tenant again."""
    Tenant.objects.filter(pk=tenant_id).update(revision=uuid4())


@transaction.atomic
def touch_server(server_id: int) -> None:
    """Make every gateway connect to this server again."""
    Tenant.objects.filter(servers=server_id).update(revision=uuid4())
    Server.objects.filter(pk=server_id).update(revision=uuid4())


def accounts_revision(tenant_id: int) -> int:
    return Account.objects.filter(tenant=tenant_id).aggregate(highest=Max("revision"))["highest"] or 0


def touch_accounts(tenant_id: int, **lookup: object) -> None:
    """Make every gateway load these accounts again, and nothing else. The caller holds the tenant's row."""
    Account.objects.filter(tenant=tenant_id, **lookup).update(revision=accounts_revision(tenant_id) + 1)


@receiver(post_save, sender=Tenant)
def _tenant_changed(instance: Tenant, **_: Any) -> None:
    touch_tenant(instance.pk)


@receiver([post_save, post_delete], sender=Server)
@receiver([post_save, post_delete], sender=Key)
@receiver([post_save, post_delete], sender=Membership)
@receiver(post_delete, sender=Account)
def _part_of_tenant_changed(instance: Server | Key | Membership | Account, **_: Any) -> None:
    touch_tenant(instance.tenant_id)


@receiver([post_save, post_delete], sender=App)
def _app_changed(instance: App, created: bool = False, **_: Any) -> None:
    if not created:  # a gateway reads a new one when its first token arrives
        touch_tenant(instance.tenant_id)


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
    """A snapshot holds the names and rights of those who may call. An operator may be in any."""
    before = vars(instance).pop("toolcrib_before", {})
    if (created and instance.is_superuser) or any(getattr(instance, name) != value for name, value in before.items()):
        anywhere = instance.is_superuser or before["is_superuser"]
        tenants = Tenant.objects.all() if anywhere else Tenant.objects.filter(memberships__user=instance)
        for tenant_id in tenants.order_by("pk").values_list("pk", flat=True):
            touch_tenant(tenant_id)
