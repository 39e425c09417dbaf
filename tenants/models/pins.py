from typing import Any

from django.db import models
from django.db.models.signals import post_save
from django.dispatch import receiver

from tenants.fields import VerbatimJSONField
from tenants.models.base import TenantQuerySet
from tenants.models.server import Server


class Pins(models.Model):
    """What is accepted of a server with `pin_tools`. Until its listing first changes there is no row: all of it is."""

    server = models.OneToOneField(Server, models.CASCADE, primary_key=True, related_name="pins")
    # Each tool's name and its whole definition.
    tools = VerbatimJSONField(default=dict)
    instructions = VerbatimJSONField(default=str)
    # How many changes wait, so that a list of servers need not compare their listings.
    waiting = models.PositiveIntegerField(default=0)

    objects = TenantQuerySet.as_manager()
    tenant_lookup = "server__tenant"

    class Meta:
        verbose_name = verbose_name_plural = "pinned definitions"


@receiver(post_save, sender=Server)
def _forget_when_unpinned(instance: Server, **_: Any) -> None:
    if not instance.pin_tools:
        Pins.objects.filter(server=instance).delete()
