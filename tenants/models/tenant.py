"""Tenants and their members."""

from datetime import datetime
from enum import StrEnum
from uuid import uuid4

from django.conf import settings
from django.core.validators import MinValueValidator
from django.db import models

from routerapp.catalog.options import DEFAULT_CATALOG_BUDGET, GroupBy, SchemaStyle, ViewName
from routerapp.core.setting import Kind
from tenants.fields import VerbatimJSONField
from tenants.models.base import Role, TenantQuerySet, choices, sign_in_span
from tenants.setting import setting
from tenants.validators import validate_groups, validate_rate, validate_slug, validate_sso_groups, validate_text


class Tenant(models.Model):
    class Section(StrEnum):
        GENERAL = "Settings"
        PEOPLE = "People"
        CATALOG = "Catalog"
        GROUPS = "Groups view"
        LIMITS = "Limits"

    slug = setting(
        models.CharField(
            max_length=50, unique=True, validators=[validate_slug], help_text="The endpoint is /t/SLUG/mcp."
        ),
        Section.GENERAL,
        flags=(),
    )
    name = setting(
        models.CharField(
            max_length=100, blank=True, validators=[validate_text], help_text="A name for people to read."
        ),
        Section.GENERAL,
    )
    view = setting(
        models.CharField(
            max_length=16,
            choices=choices(ViewName),
            default=ViewName.ROUTER.value,
            help_text="Router costs the fewest tokens. Choose flat for clients that defer tools on their own.",
        ),
        Section.GENERAL,
        schema_name="ViewName",
    )
    log_arguments = setting(
        models.BooleanField(
            default=True, help_text="Keep each call's arguments in the audit log, with secret-looking ones masked."
        ),
        Section.GENERAL,
    )

    oauth = setting(
        models.BooleanField(
            "OAuth", default=False, help_text="People may connect a client by logging in, with no key."
        ),
        Section.PEOPLE,
    )
    sso_groups = setting(
        VerbatimJSONField(
            "single sign-on groups",
            default=dict,
            blank=True,
            validators=[validate_sso_groups],
            help_text="The role that each group of the identity provider gets here, as in engineering=member.",
        ),
        Section.PEOPLE,
        kind=Kind.PAIRS,
        flags=("--sso-group",),
        metavar="GROUP=ROLE",
    )

    catalog_budget = setting(
        models.PositiveIntegerField(
            default=DEFAULT_CATALOG_BUDGET, help_text="The most characters in the router's catalog. 0 means no budget."
        ),
        Section.CATALOG,
        metavar="CHARS",
    )
    schema_style = setting(
        models.CharField(
            max_length=16,
            choices=choices(SchemaStyle),
            default=SchemaStyle.JSON.value,
            help_text="How a look-up shows a tool's arguments. A signature is shorter than JSON.",
        ),
        Section.CATALOG,
        schema_name="SchemaStyle",
    )
    max_result_tokens = setting(
        models.PositiveIntegerField(
            null=True,
            blank=True,
            validators=[MinValueValidator(200)],
            help_text="A longer result is stored, and the model reads it in parts.",
        ),
        Section.CATALOG,
    )
    code_mode = setting(
        models.BooleanField(
            default=False, help_text="Add the tool run_code, with which a model chains calls in a Python script."
        ),
        Section.CATALOG,
    )

    group_by = setting(
        models.CharField(
            max_length=16, choices=choices(GroupBy), default=GroupBy.PREFIX.value, help_text="For the groups view."
        ),
        Section.GROUPS,
        schema_name="GroupBy",
    )
    separator = setting(
        models.CharField(
            max_length=8, default="_", validators=[validate_text], help_text="A tool's prefix ends at this text."
        ),
        Section.GROUPS,
    )
    groups = setting(
        VerbatimJSONField(
            default=dict,
            blank=True,
            validators=[validate_groups],
            help_text="Each explicit group's name and its tools.",
        ),
        Section.GROUPS,
        kind=Kind.GROUPS,
        flags=("--group",),
    )

    rate_limit = setting(
        models.CharField(
            max_length=20, blank=True, validators=[validate_rate], help_text="For all keys together, as in 600/minute."
        ),
        Section.LIMITS,
        metavar="RATE",
    )
    max_in_flight = setting(
        models.PositiveIntegerField(
            "calls in flight",
            null=True,
            blank=True,
            validators=[MinValueValidator(1)],
            help_text="The most calls at one time.",
        ),
        Section.LIMITS,
    )

    # Random rather than counted, so that saving a stale copy of the row cannot repeat a value.
    revision = models.UUIDField(default=uuid4, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)

    objects = TenantQuerySet.as_manager()
    tenant_lookup = "pk"

    class Meta:
        ordering = ["slug"]

    def __str__(self) -> str:
        return self.slug

    @property
    def endpoint_url(self) -> str:
        return f"{settings.TOOLCRIB_PUBLIC_URL}/t/{self.slug}/mcp"


class Membership(models.Model):
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=16, choices=Role, default=Role.VIEWER)
    # Single sign-on made it from one of the person's groups, and confirms it at each log-in.
    from_group = models.BooleanField(default=False, editable=False)
    confirmed_at = models.DateTimeField("confirmed", null=True, blank=True, editable=False)

    objects = TenantQuerySet.as_manager()

    class Meta:
        verbose_name = "member"
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["tenant", "user"], name="one_membership_per_user")]

    def __str__(self) -> str:
        return f"{self.user} ({self.role})"

    @property
    def lapses_at(self) -> datetime | None:
        """When it stops counting, unless the person logs in again. None for one that was made by hand."""
        if not self.from_group:
            return None
        return self.confirmed_at + sign_in_span() if self.confirmed_at else self.tenant.created_at


class Invitation(models.Model):
    """A link that sets a user's password, once. Only the digest of its secret is stored."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, related_name="invitation")
    digest = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()
    # Null for the command line.
    invited_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, null=True, related_name="+")

    def __str__(self) -> str:
        return f"the invitation of {self.user}"


class Identity(models.Model):
    """Who a user is at an OpenID provider. Only single sign-on makes one, together with its user."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, related_name="identity")
    issuer = models.TextField()
    subject = models.TextField()
    # The operator group made the user an operator, so losing the group undoes it.
    operator_from_group = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["issuer", "subject"], name="one_user_per_subject")]

    def __str__(self) -> str:
        return f"{self.subject} at {self.issuer}"
