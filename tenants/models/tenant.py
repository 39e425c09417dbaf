"""Tenants and their settings."""

from enum import StrEnum
from uuid import uuid4

from django.conf import settings
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models

from routerapp.catalog.options import DEFAULT_CATALOG_BUDGET, GroupBy, SchemaStyle, ViewName
from routerapp.core.setting import Kind
from tenants.fields import VerbatimJSONField
from tenants.models.base import TenantQuerySet, line, one_of, switch
from tenants.setting import setting
from tenants.validators import validate_groups, validate_rate, validate_slug, validate_sso_groups, validate_text

_MINUTES_IN_A_YEAR = 365 * 24 * 60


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
    name = setting(line(100, "A name for people to read."), Section.GENERAL)
    view = setting(
        one_of(
            ViewName.ROUTER, "Router costs the fewest tokens. Choose flat for clients that defer tools on their own."
        ),
        Section.GENERAL,
    )
    log_arguments = setting(
        switch(True, "Keep each call's arguments in the audit log, with secret-looking ones masked."), Section.GENERAL
    )

    oauth = setting(switch(False, "People may connect a client by logging in, with no key.", "OAuth"), Section.PEOPLE)
    sso_groups = setting(
        VerbatimJSONField(
            "single sign-on groups",
            default=dict,
            blank=True,
            validators=[validate_sso_groups],
            help_text="The role that each group of the identity provider gets here, as in engineering=member.",
        ),
        Section.PEOPLE,
        kind=Kind.ROLES,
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
        one_of(SchemaStyle.JSON, "How a look-up shows a tool's arguments. A signature is shorter than JSON."),
        Section.CATALOG,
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
        switch(False, "Add the tool run_code, with which a model chains calls in a Python script."), Section.CATALOG
    )

    group_by = setting(one_of(GroupBy.PREFIX, "For the groups view."), Section.GROUPS)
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
        line(20, "For all keys together, as in 600/minute.", validate_rate), Section.LIMITS, metavar="RATE"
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

    label_minutes = setting(
        models.PositiveIntegerField(
            default=60,
            validators=[MinValueValidator(1), MaxValueValidator(_MINUTES_IN_A_YEAR)],
            help_text="A label lasts this long after the last call of its key or app.",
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
