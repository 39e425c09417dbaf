"""A server's secrets: its headers, its environment and its OAuth state."""

import re
from collections.abc import Collection

from django.core.exceptions import ValidationError
from django.db import models

from routerapp.core.personal import PERSONAL, is_mentioned
from tenants.fields import EncryptedTextField
from tenants.models.accounts import Account
from tenants.models.server import Server
from tenants.validators import validate_header_name, validate_header_value, validate_text, validate_variable_name

# With these, whoever gives a value would choose where a request goes, or what runs on the host.
ROUTING_HEADERS = re.compile(r"host|content-length|transfer-encoding", re.IGNORECASE)
HOST_VARIABLES = re.compile(
    r"PATH|HOME|SHELL|ENV|BASH_ENV|NODE_(OPTIONS|PATH)|JAVA_TOOL_OPTIONS|RUBY(OPT|LIB)|PERL5(OPT|LIB)|DOCKER_HOST"
    r"|(LD_|DYLD_|PYTHON(PATH|HOME|STARTUP|WARNINGS|USERBASE)|NPM_CONFIG_|UV_|PIP_|GIT_(SSH|CONFIG|EXEC)).*",
    re.IGNORECASE,
)


def _check_personal(name: str, value: str, never: re.Pattern[str]) -> None:
    if is_mentioned(PERSONAL.sub("", value)):
        raise ValidationError({"value": "Write ${personal:NAME}, with letters, digits and _ in the name."})
    if is_mentioned(value) and never.fullmatch(name):
        raise ValidationError({"value": "It decides what is run or reached, so it cannot hold ${personal:NAME}."})


class Header(models.Model):
    server = models.ForeignKey(Server, models.CASCADE, related_name="headers")
    name = models.CharField(max_length=200, validators=[validate_header_name])
    value = EncryptedTextField(blank=True, validators=[validate_header_value, validate_text])

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["server", "name"], name="one_header_per_name")]

    def clean_fields(self, exclude: Collection[str] | None = None) -> None:
        super().clean_fields(exclude)
        _check_personal(self.name, self.value, ROUTING_HEADERS)


class EnvironmentValue(models.Model):
    server = models.ForeignKey(Server, models.CASCADE, related_name="env")
    name = models.CharField(max_length=200, validators=[validate_variable_name, validate_text])
    value = EncryptedTextField(blank=True, validators=[validate_text])

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["server", "name"], name="one_variable_per_name")]

    def clean_fields(self, exclude: Collection[str] | None = None) -> None:
        super().clean_fields(exclude)
        _check_personal(self.name, self.value, HOST_VARIABLES)


class Credential(models.Model):
    """One piece of an account's OAuth state: its tokens, its registered client or a sign-in that is under way."""

    server = models.ForeignKey(Server, models.CASCADE, related_name="credentials")
    # Null for the tenant's account.
    account = models.ForeignKey(Account, models.CASCADE, null=True, related_name="credentials")
    kind = models.CharField(max_length=32)
    key = models.CharField(max_length=128)
    value = EncryptedTextField()
    expires_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["server", "key"], condition=models.Q(account=None), name="one_credential_per_key"
            ),
            models.UniqueConstraint(fields=["account", "key"], name="one_credential_per_account_and_key"),
        ]
