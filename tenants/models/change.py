from typing import Any, Self

from django.db import models

from routerapp.catalog.masking import URL_FIELDS, masked
from tenants.fields import VerbatimJSONField
from tenants.models.audit import LogRow


class Change(LogRow):
    """Who changed what. `details` maps each field to its old and new value, and never holds a secret."""

    actor = models.CharField(max_length=200)
    via = models.CharField(max_length=16)
    action = models.CharField(max_length=32)
    kind = models.CharField(max_length=32)
    name = models.CharField(max_length=200)
    details = VerbatimJSONField(default=dict)

    class Meta:
        ordering = ["-id"]
        indexes = [models.Index(fields=["tenant", "id"], name="change_by_tenant")]

    def __str__(self) -> str:
        return f"{self.action} {self.kind} {self.name}"

    @classmethod
    def from_db(cls, *args: Any, **kwargs: Any) -> Self:
        """An earlier release knew fewer kinds of token, and may have stored one."""
        change = super().from_db(*args, **kwargs)
        if "details" not in change.get_deferred_fields():
            for name in change.details.keys() & {"args", *URL_FIELDS}:
                values = change.details[name].items()
                change.details[name] = {when: value and masked(name, value) for when, value in values}
        return change
