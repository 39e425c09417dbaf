"""Judges a tenant's past calls again, oldest first, with some rules added or changed."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from routerapp.catalog.decision import ALLOWED, Decision, Scope, decide
from routerapp.catalog.rules import Effect, Occasion, Rule, Who
from routerapp.catalog.schemas.validation import InvalidArgumentsError, as_arguments
from routerapp.catalog.tools import ServerEntry, Tool
from routerapp.core.masking.audit import is_cut, masked_arguments
from routerapp.core.statuses import REFUSED, CallStatus
from routerapp.core.wire import Json
from routerapp.store.roster import NO_STANDING, standings_in, who_is
from routerapp.store.snapshots import Person, Principal, load_tenant, principal_of
from tenants.models import App, Key, Tenant

# These end a call before any rule sees it.
_NEVER_JUDGED = (CallStatus.INVALID, CallStatus.NEEDS_ACCOUNT)
_HOLDS = (Effect.APPROVE, Effect.CONFIRM)
_REMEMBERED = 20_000


class Caller(NamedTuple):
    key: str
    key_id: str | None
    key_pk: int | None
    user: str | None
    user_id: int | None
    groups: str | None


class Target(NamedTuple):
    method: str
    server: str
    server_id: int | None
    tool: str


class PastCall(NamedTuple):
    """What a replay reads of an audit row. JSON stays text, since most rows need none of it parsed."""

    id: int
    time: datetime
    status: str
    client: str
    approval: str | None
    arguments: str | None
    seen: str | None
    left: str | None
    rules: str | None
    caller: Caller
    target: Target


class Finding(NamedTuple):
    """Of the proposed rules, those that apply to a call, and those that may."""

    matched: tuple[Rule, ...] = ()
    unknown: tuple[Rule, ...] = ()


NOTHING = Finding()


@dataclass(frozen=True, slots=True)
class _Route:
    """What is the same for all of one caller's calls to one tool."""

    who: Who
    server: str
    tool: Tool | None
    decision: Decision
    reads_arguments: bool


@dataclass
class _Labels:
    """One key's or app's, as they would have been."""

    last_call: datetime
    # Those that it really had too, those that it only would have had, and those that it may have had.
    real: set[str] = field(default_factory=set)
    supposed: set[str] = field(default_factory=set)
    possible: set[str] = field(default_factory=set)


class Past:
    def __init__(self, tenant: Tenant, proposed: Sequence[Rule], beside: Sequence[Rule] = ()) -> None:
        snapshot = load_tenant(tenant.pk)
        self._people = standings_in(tenant)
        self._proposed = {rule.name for rule in proposed}
        drafts = (*proposed, *beside)
        ids, names = {rule.id for rule in drafts}, {rule.name for rule in drafts}
        replaced = [rule for rule in snapshot.rules if rule.id in ids or rule.name in names]
        self._rules = (*drafts, *(rule for rule in snapshot.rules if rule not in replaced))
        self._replaced_labels = {rule.name: rule.label for rule in replaced if rule.label}
        self._follows_labels = any("seen" in rule.variables for rule in proposed)
        self._lasts = timedelta(minutes=tenant.label_minutes)
        self._labels: dict[object, _Labels] = {}
        self._servers = {entry.name: entry for entry in snapshot.entries}
        self._names = {pk: name for name, pk in snapshot.server_ids.items()}
        self._keys = _live(tenant.keys.filter(revoked_at=None).select_related("user"))
        self._apps = _live(tenant.apps.filter(revoked_at=None).select_related("user"))
        self._route = lru_cache(_REMEMBERED)(self._find_route)
        self._scope = lru_cache(_REMEMBERED)(self._find_scope)

    def judge(self, call: PastCall) -> Finding:
        route = self._route(call.caller, call.target)
        if call.status in _NEVER_JUDGED or (call.status == CallStatus.DENIED and self._is_unlisted(route)):
            return NOTHING
        if self._follows_labels:
            return self._judge_with_labels(call, route)
        if route.decision is ALLOWED:
            return NOTHING
        return self._finding(*_settle(call, route, ()))

    def _judge_with_labels(self, call: PastCall, route: _Route) -> Finding:
        labels = self._labels_before(call)
        seen = labels.real | labels.supposed
        decision, unknown = _settle(call, route, tuple(sorted(seen)))
        if labels.possible - seen:
            other, _ = _settle(call, route, tuple(sorted(seen | labels.possible)))
            unknown += tuple({*decision.rules, *decision.watched} ^ {*other.rules, *other.watched})
        if call.status not in REFUSED:
            self._leave(labels, call, decision, unknown)
        return self._finding(decision, unknown)

    def _labels_before(self, call: PastCall) -> _Labels:
        caller, had = call.caller, _names(call.seen)
        principal = caller.key_pk or caller.key_id or (caller.key, caller.user_id)
        labels = self._labels.get(principal)
        if labels is None or call.time - labels.last_call > self._lasts:
            labels = self._labels[principal] = _Labels(call.time, real=set(had))
        labels.last_call = call.time
        if call.status not in REFUSED:
            labels.real &= had  # the person has cleared the others
        return labels

    def _leave(self, labels: _Labels, call: PastCall, decision: Decision, unknown: tuple[Rule, ...]) -> None:
        sure = [rule for rule in decision.rules if rule not in unknown]
        if any(rule.effect == Effect.DENY or (rule.effect in _HOLDS and not call.approval) for rule in sure):
            return
        left = _names(call.left)
        by_rules = {rule.label for rule in sure if rule.label}
        withdrawn = {self._replaced_labels.get(name) for name in _names(call.rules)} - by_rules
        labels.real |= left - withdrawn
        labels.supposed |= by_rules - left
        labels.possible |= {rule.label for rule in unknown if rule.label and not rule.watch}

    def _finding(self, decision: Decision, unknown: tuple[Rule, ...]) -> Finding:
        applying = [rule for rule in (*decision.rules, *decision.watched) if rule.name in self._proposed]
        if not unknown:
            return Finding(tuple(applying)) if applying else NOTHING
        doubtful = tuple(rule for rule in dict.fromkeys(unknown) if rule.name in self._proposed)
        return Finding(tuple(rule for rule in applying if rule not in doubtful), doubtful)

    def _is_unlisted(self, route: _Route) -> bool:
        server = self._servers.get(route.server)
        return route.tool is not None and (server is None or route.tool.name not in server.all_tools)

    def _find_route(self, caller: Caller, target: Target) -> _Route:
        who, scope = self._scope(caller)
        name = self._names.get(target.server_id or 0, target.server)
        server = self._servers.get(name) or ServerEntry(name=name, prefix=name)
        tool = None
        if target.method == "tools/call":
            # Nothing says that a tool which is gone was read-only.
            tool = server.all_tools.get(target.tool) or Tool(name, target.tool, {}, validate=False)
        decision = decide(scope, server, tool)
        if not self._follows_labels:
            decision = self._only_proposed(decision)
        return _Route(who, name, tool, decision, any("args" in rule.variables for rule in decision.undecided))

    def _only_proposed(self, decision: Decision) -> Decision:
        """The other rules' conditions take time, and could change only the labels."""
        if not any(rule.name in self._proposed for rule in (*decision.rules, *decision.watched, *decision.undecided)):
            return ALLOWED
        return replace(decision, undecided=tuple(rule for rule in decision.undecided if rule.name in self._proposed))

    def _find_scope(self, caller: Caller) -> tuple[Who, Scope]:
        principal = self._keys.get(caller.key_pk) or self._apps.get(caller.key_id)
        if principal is None and caller.user_id:
            principal = Principal("", caller.key, person=Person(caller.user_id, caller.user or ""))
        if principal and (
            principal.person is None or self._people.get(principal.person.id, NO_STANDING).may_call_until
        ):
            who = who_is(principal, self._people)
            return who, principal.scope.under(self._rules, who)
        # The caller is gone, and the row does not say which of a person's groups came from the provider.
        groups = tuple(sorted(_names(caller.groups)))
        who = Who(caller.user or "", caller.key, groups, groups if caller.user else ())
        return who, Scope().under(self._rules, who)


def _live(bearers: Iterable[Key | App]) -> dict[object, Principal]:
    """A key by its row, which rotating it keeps, and an app by its ID."""
    return {row.pk if isinstance(row, Key) else row.public_id: principal_of(row) for row in bearers}


def _settle(call: PastCall, route: _Route, seen: tuple[str, ...]) -> tuple[Decision, tuple[Rule, ...]]:
    """The decision, and those of its rules that apply only for want of the arguments."""
    if not route.decision.undecided:
        return route.decision, ()
    arguments, masked = _as_sent(call, route.tool) if route.reads_arguments else ({}, frozenset[str]())
    occasion = Occasion(call.client, arguments, seen, masked)
    decision = route.decision.given(route.who, route.server, route.tool.name if route.tool else "", occasion)
    if arguments is not None and not masked:
        return decision, ()
    return decision, tuple(rule for rule in decision.failed if rule.reads_any(None if arguments is None else masked))


def _as_sent(call: PastCall, tool: Tool | None) -> tuple[Json | None, frozenset[str]]:
    """The arguments after validation's repairs, or None if the row lacks them, and the names of the masked ones."""
    if call.arguments is None:
        return {} if call.target.method == "resources/read" else None, frozenset()
    try:
        arguments = as_arguments(json.loads(call.arguments))
    except InvalidArgumentsError:
        return None, frozenset()
    if is_cut(arguments):
        return None, frozenset()
    # A mask may not fit the schema, nor may the call if the schema has changed since.
    if tool:
        with suppress(InvalidArgumentsError):
            arguments = tool.check(arguments)
    return arguments, masked_arguments(arguments, call.arguments)


@lru_cache(maxsize=1024)
def _names(stored: str | None) -> frozenset[str]:
    return frozenset(json.loads(stored) if stored else ())
