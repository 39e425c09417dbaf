"""A tenant's rules and groups, and the rules for all tenants."""

from datetime import datetime
from typing import Any, Literal

from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied, ValidationError
from django.db.models import Q
from ninja import Query, Router, Status
from pydantic import BaseModel, ConfigDict, Field

from routerapp.api.access import ApiRequest, Slug, found, tenant_of
from routerapp.api.schemas import Past, Settings, schema_of
from routerapp.control.access.apps import find_app
from routerapp.control.access.keys import find_key
from routerapp.control.moments import REPLAYED_SPAN, parse_moment
from routerapp.control.representation import group_json, rule_json
from routerapp.control.rules import changes
from routerapp.control.rules.checking import Rights
from routerapp.control.rules.groups import groups_of
from routerapp.control.rules.replay import replay
from routerapp.control.rules.warnings import rule_warnings
from routerapp.core.wire import Json, storable
from tenants.models import Rule

router = Router(tags=["rules"])
shared_router = Router(tags=["rules"])
groups_router = Router(tags=["rules"])

# A request must end before a proxy gives up on it. The CLI has no such bounds.
_MOST_REPLAYED, _REPLAY_SECONDS = 200_000, 20


class RuleSettings(schema_of(Rule)):  # type: ignore[misc]
    READ_ONLY = frozenset({"created_at", "warnings"})
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"name": "interns", "groups": ["interns"], "writes": True, "effect": "deny"}]}
    )

    all_tenants: bool = Field(False, description="It follows from the route, and cannot be changed.")


class RuleOut(RuleSettings):
    created_at: str


class SavedRule(RuleOut):
    warnings: list[str] = Field(description="What it names that does not exist.")


class ReplayedCall(BaseModel):
    id: int = Field(description="Of the audit row.")
    time: str
    tenant: str
    caller: str
    server: str
    tool: str
    rules: list[str]


class Replayed(BaseModel):
    checked: int
    matched: int
    unknown: int = Field(description="Calls whose masked, cut or unlogged arguments could matter.")
    over_rate: int = Field(description="Matched calls that a `limit` rule would have refused.")
    by_rule: dict[str, int]
    by_caller: dict[str, int]
    by_tool: dict[str, int]
    examples: list[ReplayedCall]
    unknown_examples: list[ReplayedCall]
    cut_short: str | None = Field(description="Which calls were left out, if any were.")
    warnings: list[str]


class CallToCheck(Settings):
    model_config = ConfigDict(json_schema_extra={"examples": [{"server": "demo", "tool": "echo", "user": "ana"}]})

    server: str
    tool: str
    arguments: dict[str, Any] = {}
    user: str = Field("", description="A member. Give this, `key` or both.")
    key: str = Field("", description="A key's name or ID, or an app's ID.")
    client: str = ""


class Verdict(BaseModel):
    effect: Literal["allow", "deny", "approve", "confirm", "limit", "redact", "label"]
    rules: list[str]
    watched: list[str]
    reason: str
    hidden: bool
    invalid: str | None = Field(description="Why the arguments would be refused before any condition saw them.")
    groups: list[str]
    labels: list[str]
    arguments: dict[str, Any] = Field(description="As they would be sent.")


class GroupOut(BaseModel):
    name: str
    users: list[str]
    from_provider: list[str] = Field(description="Those of the users who have it from the identity provider.")
    keys: list[str]
    rules: list[str]


@groups_router.get("", response=list[GroupOut])
def list_groups(request: ApiRequest, slug: Slug) -> list[Json]:
    return [group_json(group) for group in groups_of(tenant_of(request, slug))]


@router.get("", response=list[RuleOut])
def list_rules(request: ApiRequest, slug: Slug) -> list[Json]:
    """With the rules for all tenants, which only `/rules` changes."""
    return [rule_json(rule) for rule in changes.rules_in(tenant_of(request, slug))]


@router.post("", response={201: SavedRule, 200: Replayed})
def add_rule(
    request: ApiRequest, slug: Slug, body: RuleSettings, dry_run: bool = False, since: Query[Past | None] = None
) -> Status[Json]:
    """A dry run saves nothing, and replays the audit log for 30 days or from `since`."""
    return Status(200 if dry_run else 201, _save(request, Rule(tenant=tenant_of(request, slug)), body, dry_run, since))


@router.post("/check", response=Verdict)
def check_call(request: ApiRequest, slug: Slug, body: CallToCheck) -> Json:
    """Explains what would happen to a call, without making it."""
    tenant = tenant_of(request, slug)
    known = User.objects.filter(Q(memberships__tenant=tenant) | Q(pk=request.user.pk))
    user = found(known.filter(username=storable(body.user)).first(), "member") if body.user else None
    caller = (
        found(find_app(tenant.apps.all(), body.key) or find_key(tenant, body.key, user), "key") if body.key else user
    )
    if caller is None:
        raise ValidationError({"user": "Give a user or a key."})
    return Rights(tenant, caller).check(body.server, body.tool, body.arguments, body.client).as_json()


@router.get("/{name}", response=RuleOut)
def get_rule(request: ApiRequest, slug: Slug, name: str) -> Json:
    return rule_json(rule_in(request, slug, name))


@router.patch("/{name}", response=SavedRule | Replayed)
def change_rule(
    request: ApiRequest,
    slug: Slug,
    name: str,
    body: RuleSettings,
    dry_run: bool = False,
    since: Query[Past | None] = None,
) -> Json:
    return _save(request, rule_in(request, slug, name), body, dry_run, since)


@router.delete("/{name}", response={204: None})
def delete_rule(request: ApiRequest, slug: Slug, name: str) -> None:
    changes.remove_rule(request.auth, rule_in(request, slug, name))


@shared_router.get("", response=list[RuleOut])
def list_rules_for_all(request: ApiRequest) -> list[Json]:
    """For operators. Others read these among their tenant's."""
    changes.require_may_change(request.auth, None)
    return [rule_json(rule) for rule in changes.rules_in(None)]


@shared_router.post("", response={201: SavedRule, 200: Replayed})
def add_rule_for_all(
    request: ApiRequest, body: RuleSettings, dry_run: bool = False, since: Query[Past | None] = None
) -> Status[Json]:
    return Status(200 if dry_run else 201, _save(request, Rule(), body, dry_run, since))


@shared_router.get("/{name}", response=RuleOut)
def get_rule_for_all(request: ApiRequest, name: str) -> Json:
    return rule_json(rule_for_all(request, name))


@shared_router.patch("/{name}", response=SavedRule | Replayed)
def change_rule_for_all(
    request: ApiRequest, name: str, body: RuleSettings, dry_run: bool = False, since: Query[Past | None] = None
) -> Json:
    return _save(request, rule_for_all(request, name), body, dry_run, since)


@shared_router.delete("/{name}", response={204: None})
def delete_rule_for_all(request: ApiRequest, name: str) -> None:
    changes.remove_rule(request.auth, rule_for_all(request, name))


def rule_in(request: ApiRequest, slug: str, name: str) -> Rule:
    rule = found(changes.find_rule(tenant_of(request, slug), name), "rule")
    if rule.all_tenants and request.method != "GET":
        raise PermissionDenied(f"This rule is for all tenants. Only an operator may change it, at /rules/{rule.name}.")
    return rule


def rule_for_all(request: ApiRequest, name: str) -> Rule:
    changes.require_may_change(request.auth, None)
    return found(changes.find_rule(None, name), "rule")


def _save(request: ApiRequest, rule: Rule, body: RuleSettings, dry_run: bool, since: datetime | None) -> Json:
    if not dry_run:
        if since:
            raise ValidationError({"since": "This is only for a dry run."})
        saved = changes.save_rule(request.auth, rule, body.changes)
        return {**rule_json(saved), "warnings": rule_warnings(saved)}
    draft = changes.check_rule(request.auth, rule, body.changes).draft
    start = since or parse_moment(REPLAYED_SPAN)
    replayed = replay(request.auth, [draft], start, max_rows=_MOST_REPLAYED, max_seconds=_REPLAY_SECONDS)
    return {**replayed.as_json(), "warnings": rule_warnings(draft)}
