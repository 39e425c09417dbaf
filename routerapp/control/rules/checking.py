"""Explains what the rules do to one caller, by the decision that a call gets, without making the call."""

import time
from dataclasses import dataclass

from django.contrib.auth.models import User

from routerapp.catalog.catalog import Catalog
from routerapp.catalog.decision import Decision
from routerapp.catalog.rules import Effect, Occasion, Who
from routerapp.catalog.schemas.validation import InvalidArgumentsError, unwrapped
from routerapp.catalog.tools import NeedsPersonError
from routerapp.core.errors import ToolcribError
from routerapp.core.masking.redaction import has_marker
from routerapp.core.wire import Json, as_object
from routerapp.store import labels
from routerapp.store.roster import standings_in, who_is
from routerapp.store.snapshots import Person, Principal, load_tenant, principal_of
from tenants.models import App, Key, Tenant

_MARKER = "The arguments hold a [redacted …] marker, and the tool writes."


@dataclass(frozen=True)
class Verdict:
    # None if the call is allowed as it is.
    effect: Effect | None
    reason: str
    decision: Decision
    who: Who
    seen: tuple[str, ...]
    # As they would be sent.
    arguments: Json
    # Why validation would refuse the call before any rule saw it. The rules are then told the arguments as given.
    invalid: str = ""

    def as_json(self) -> Json:
        return {
            "effect": str(self.effect or "allow"),
            "rules": [rule.name for rule in self.decision.rules],
            "watched": [rule.name for rule in self.decision.watched],
            "reason": self.reason,
            "hidden": self.decision.is_hidden,
            "invalid": self.invalid or None,
            "groups": list(self.who.groups),
            "labels": list(self.seen),
            "arguments": self.arguments,
        }


class Rights:
    """Of a key or an app, or of a person with a key that narrows nothing and has the labels of all of theirs."""

    def __init__(self, tenant: Tenant, caller: User | Key | App) -> None:
        snapshot = load_tenant(tenant.pk)
        live = labels.in_force(tenant.labels.all())
        if isinstance(caller, User):
            principal = Principal("", "", person=Person(caller.pk, caller.username))
            live = live.filter(user=caller)
        else:
            principal = principal_of(caller)
            live = live.filter(principal_id=principal.id)
        people = standings_in(tenant, [principal.answerable_id])
        self.who = who_is(principal, people)
        self.catalog = Catalog(snapshot.entries, principal.scope.under(snapshot.rules, self.who))
        self.seen = tuple(sorted(set(live.values_list("name", flat=True))))
        self._servers = snapshot.server_ids
        # Why it can call nothing at all.
        self.locked_out = ""
        if not isinstance(caller, User) and (caller.revoked_at or principal.expired):
            self.locked_out = f"The {principal.kind} is revoked or has expired."
        elif principal.person and people[principal.person.id].may_call_until <= time.time():
            self.locked_out = f"{principal.person.name} is not an active member or admin of {tenant.slug}."

    def check(self, server: str, name: str, arguments: object = None, client: str = "") -> Verdict:
        name = self.catalog.own_name(server, name)
        self._require_tool(server, name)
        tool = self.catalog.all_servers[server].all_tools[name]
        refusal = self.locked_out or self.catalog.why_hidden(server, name)
        try:
            arguments = tool.with_fixed(arguments, self.who.user)
        except NeedsPersonError as error:
            refusal = refusal or str(error)
        try:
            sent, invalid = tool.check(arguments), ""
        except InvalidArgumentsError as error:
            sent, invalid = as_object(unwrapped(arguments)), str(error)
        decision = self.catalog.decision(server, name).given(self.who, server, name, Occasion(client, sent, self.seen))
        effect = decision.effect_for(self.who)
        if refusal:
            effect, reason = Effect.DENY, refusal
        elif effect != Effect.DENY and not tool.read_only and has_marker(sent):
            effect, reason = Effect.DENY, _MARKER
        else:
            by_server = "The server's settings hold this tool for approval." if decision.needs_approval else ""
            reason = f"{by_server} {decision.explain(*Effect)}".strip()
        return Verdict(effect, reason, decision, self.who, self.seen, sent, invalid)

    def _require_tool(self, server: str, name: str) -> None:
        if server not in self._servers:
            raise ToolcribError(f"There is no server {server}.")
        if server not in self.catalog.all_servers:
            raise ToolcribError(f"The server {server} is disabled, so nobody can call its tools.")
        if self.catalog.all_servers[server].never_listed:
            raise ToolcribError(f"The tools of {server} are not known yet. Refresh it first.")
        if not self.catalog.knows(server, name):
            raise ToolcribError(f"The server {server} has no tool {name}.")
