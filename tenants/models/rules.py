"""Rules, and the labels that they leave on a caller."""

from enum import StrEnum

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import models

from routerapp.catalog.rules import Effect
from routerapp.core.setting import Kind
from tenants.models.base import TenantQuerySet, choices, line, strings, switch
from tenants.models.tenant import Tenant
from tenants.setting import setting
from tenants.validators import (
    validate_condition,
    validate_expressions,
    validate_group_names,
    validate_kinds,
    validate_patterns,
    validate_rate,
    validate_rule_name,
)

MAX_RULES = 1000
# The settings that belong to one effect, which needs at least one of them.
SETTINGS_OF_EFFECT = {Effect.LIMIT: ("rate",), Effect.LABEL: ("label",), Effect.REDACT: ("kinds", "patterns")}


class Rule(models.Model):
    class Section(StrEnum):
        GENERAL = ""
        WHOM = "Whom"
        WHAT = "What"
        WHEN = "When"
        EFFECT = "Effect"

    # Null for a rule for all tenants.
    tenant = models.ForeignKey(Tenant, models.CASCADE, null=True, blank=True, related_name="rules")
    name = setting(models.CharField(max_length=64, validators=[validate_rule_name]), Section.GENERAL, flags=())

    groups = setting(
        strings("Only callers in one of these groups.", validate_group_names),
        Section.WHOM,
        kind=Kind.TEXTS,
        flags=("--group",),
        metavar="GROUP",
    )
    unless_groups = setting(
        strings("Not callers in one of these groups.", validate_group_names),
        Section.WHOM,
        kind=Kind.TEXTS,
        flags=("--unless-group",),
        metavar="GROUP",
    )

    # By name, so that a server which is removed and added again is still covered. A rename rewrites it.
    servers = setting(
        strings("Only these servers."), Section.WHAT, kind=Kind.TEXTS, flags=("--server",), metavar="NAME"
    )
    tools = setting(
        strings("Only these tools, as tool or server/tool.", validate_patterns), Section.WHAT, kind=Kind.GLOBS
    )
    except_tools = setting(strings("Not these tools.", validate_patterns), Section.WHAT, kind=Kind.GLOBS)
    writes = setting(switch(False, "Only tools that are not read-only."), Section.WHAT)

    when = setting(
        models.TextField(blank=True, validators=[validate_condition], help_text="Only calls for which this holds."),
        Section.WHEN,
        metavar="CEL",
    )
    unless = setting(
        models.TextField(blank=True, validators=[validate_condition], help_text="Not calls for which this holds."),
        Section.WHEN,
        metavar="CEL",
    )

    effect = setting(
        models.CharField(
            max_length=16,
            choices=choices(Effect),
            help_text="Approve waits for an admin, and confirm for the person who called.",
        ),
        Section.EFFECT,
    )
    rate = setting(
        line(20, "For limit, as in 60/minute. Each person and each service key is counted alone.", validate_rate),
        Section.EFFECT,
        metavar="RATE",
    )
    label = setting(
        line(64, "For label: what later rules find in seen.", validate_rule_name), Section.EFFECT, metavar="NAME"
    )
    kinds = setting(
        strings("For redact: any of secret, card, iban, ssn, email and phone.", validate_kinds),
        Section.EFFECT,
        kind=Kind.WORDS,
    )
    patterns = setting(
        strings("For redact: RE2 regular expressions.", validate_expressions),
        Section.EFFECT,
        kind=Kind.TEXTS,
        flags=("--pattern",),
        metavar="REGEX",
    )
    message = setting(line(500, "What the model and the person are told."), Section.EFFECT)
    watch = setting(switch(False, "Record what it would do, and do nothing."), Section.EFFECT)
    created_at = models.DateTimeField(auto_now_add=True)

    objects = TenantQuerySet.as_manager()

    class Meta:
        ordering = ["name"]
        constraints = [
            models.UniqueConstraint(
                fields=["tenant", "name"],
                name="one_rule_per_name",
                violation_error_message="This tenant already has a rule with that name.",
            ),
            models.UniqueConstraint(
                fields=["name"],
                condition=models.Q(tenant=None),
                name="one_rule_for_all_tenants_per_name",
                violation_error_message="There is already a rule for all tenants with that name.",
            ),
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def all_tenants(self) -> bool:
        return self.tenant_id is None

    def clean(self) -> None:
        """A setting that would be ignored is refused, since its author expects it to protect something."""
        for effect, names in SETTINGS_OF_EFFECT.items():
            given = [name for name in names if getattr(self, name)]
            if self.effect == effect and not given:
                raise ValidationError({names[0]: f"The effect {effect} needs {' or '.join(names)}."})
            if self.effect != effect and given:
                raise ValidationError({given[0]: f"This is only for the effect {effect}."})


class Label(models.Model):
    """A mark that a result left on the key or app that received it."""

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="labels")
    principal_id = models.TextField()
    name = models.TextField()
    # The key's or app's name, and its person, who may clear the label.
    key_name = models.TextField()
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, null=True, related_name="labels")
    # The latest call that left it.
    audit_row = models.BigIntegerField(null=True)
    server = models.TextField()
    tool = models.TextField()
    left_at = models.DateTimeField()
    last_call_at = models.DateTimeField()

    objects = TenantQuerySet.as_manager()

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["tenant", "principal_id", "name"], name="one_label_per_name")]

    def __str__(self) -> str:
        return self.name
