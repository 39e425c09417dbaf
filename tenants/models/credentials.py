"""A server's secrets: its headers, its environment and its OAuth state."""

from django.db import models

from tenants.fields import EncryptedTextField
from tenants.models.accounts import Account
from tenants.models.base import TenantQuerySet
from tenants.models.server import Server
from tenants.validators import validate_header_name, validate_header_value, validate_text, validate_variable_name


class Header(models.Model):
    server = models.ForeignKey(Server, models.CASCADE, related_name="headers")
    name = models.CharField(max_length=200, validators=[validate_header_name])
    value = EncryptedTextField(blank=True, validators=[validate_header_value, validate_text])

    objects = TenantQuerySet.as_manager()
    tenant_lookup = "server__tenant"

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["server", "name"], name="one_header_per_name")]

    def __str__(self) -> str:
        return self.name


class EnvironmentValue(models.Model):
    server = models.ForeignKey(Server, models.CASCADE, related_name="env")
    name = models.CharField(max_length=200, validators=[validate_variable_name, validate_text])
    value = EncryptedTextField(blank=True, validators=[validate_text])

    objects = TenantQuerySet.as_manager()
    tenant_lookup = "server__tenant"

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["server", "name"], name="one_variable_per_name")]

    def __str__(self) -> str:
        return self.name


class Credential(models.Model):
    """One piece of an account's OAuth state: its tokens, its registered client or a sign-in that is under way."""

    server = models.ForeignKey(Server, models.CASCADE, related_name="credentials")
    # Null for the tenant's account.
    account = models.ForeignKey(Account, models.CASCADE, null=True, related_name="credentials")
    kind = models.CharField(max_length=32)
    key = models.CharField(max_length=128)
    value = EncryptedTextField()
    expires_at = models.DateTimeField(null=True)

    objects = TenantQuerySet.as_manager()
    tenant_lookup = "server__tenant"

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["server", "key"], condition=models.Q(account=None), name="one_credential_per_key"
            ),
            models.UniqueConstraint(fields=["account", "key"], name="one_credential_per_account_and_key"),
        ]

    def __str__(self) -> str:
        return self.kind
