"""Counts the calls in the audit log to which some rules would have applied."""

import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial

from django.db.models import Min, QuerySet, TextField
from django.db.models.functions import Cast

from routerapp.catalog import rules
from routerapp.control.actor import Actor
from routerapp.control.rules.changes import require_may_change
from routerapp.control.rules.past import NOTHING, Caller, Finding, Past, PastCall, Target
from routerapp.core.timestamps import timestamp
from routerapp.core.wire import Json
from routerapp.store.rules import rule_of
from tenants.models import AuditRow, Rule, Tenant
from tenants.models.base import caller_label

_BATCH_SIZE = 2000
_EXAMPLES = 10
_JSON_COLUMNS = ("arguments", "seen", "left", "rules", "groups")
_COLUMNS = tuple(
    Cast(name, TextField()) if name in _JSON_COLUMNS else name
    for name in (*PastCall._fields[:-2], *Caller._fields, *Target._fields)
)


@dataclass(frozen=True)
class Example:
    # Of the audit row.
    id: int
    time: datetime
    tenant: str
    caller: str
    server: str
    tool: str
    rules: tuple[str, ...]

    def as_json(self) -> Json:
        return vars(self) | {"time": timestamp(self.time), "rules": list(self.rules)}


@dataclass
class Replay:
    checked: int = 0
    # The calls to which a proposed rule applies, and those others of which that cannot be told.
    matched: int = 0
    unknown: int = 0
    # Those of the matched calls that were past the rate of a `limit` rule.
    over_rate: int = 0
    # Matched calls, by the rule's name, by the person or service key, and by `server/tool`.
    by_rule: Counter[str] = field(default_factory=Counter)
    by_caller: Counter[str] = field(default_factory=Counter)
    by_tool: Counter[str] = field(default_factory=Counter)
    # The latest, first.
    examples: list[Example] = field(default_factory=list)
    unknown_examples: list[Example] = field(default_factory=list)
    # Which calls of the span were left out, in a sentence. Empty if none were.
    cut_short: str = ""

    def as_json(self) -> Json:
        return vars(self) | {
            "by_rule": dict(self.by_rule.most_common()),
            "by_caller": dict(self.by_caller.most_common()),
            "by_tool": dict(self.by_tool.most_common()),
            "examples": [example.as_json() for example in self.examples],
            "unknown_examples": [example.as_json() for example in self.unknown_examples],
            "cut_short": self.cut_short or None,
        }


def replay(
    actor: Actor,
    proposed: Sequence[Rule],
    since: datetime,
    *,
    beside: Sequence[Rule] = (),
    max_rows: int | None = None,
    max_seconds: float | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Replay:
    """`proposed` are valid rules of one tenant, or for all, such as the drafts of `check_rule`. It only reads.

    They stand beside the saved rules, in place of their own saved selves. So do those `beside` them, which are
    not counted. `max_rows` keeps to the newest calls.
    """
    tenant = proposed[0].tenant
    # Conditions can probe the arguments, which only admins may read.
    require_may_change(actor, tenant)
    deadline = time.monotonic() + max_seconds if max_seconds else None
    tally = _Tally(names_tenants=tenant is None)
    tenants = Tenant.objects.filter(pk=tenant.pk) if tenant else Tenant.objects.all()
    calls = AuditRow.objects.filter(tenant__in=list(tenants.values_list("pk", flat=True))).exclude(server="")
    first, last, is_cut = _span(calls, since, max_rows)
    if is_cut:
        tally.result.cut_short = f"Only the newest {max_rows:,} calls were checked."
    calls = AuditRow.objects.filter(id__lte=last, time__gte=since).exclude(server="")
    total = calls.filter(tenant__in=tenants, id__gte=first).count()
    past_of = partial(Past, proposed=list(map(rule_of, proposed)), beside=list(map(rule_of, beside)))
    for each, past, batch in _batches(tenants, calls, first, past_of):
        if deadline and tally.result.checked and time.monotonic() > deadline:
            checked = tally.result.checked
            tally.result.cut_short = f"Time ran out after {checked:,} of {total:,} calls, taken oldest first."
            break
        for call in batch:
            if (finding := past.judge(call)) is not NOTHING:
                tally.add(each.slug, call, finding)
        tally.result.checked += len(batch)
        progress(tally.result.checked, total)
    return tally.finish()


def _span(calls: QuerySet[AuditRow], since: datetime, max_rows: int | None) -> tuple[int, int, bool]:
    """The first and the last id to read, and whether `max_rows` leaves out older calls."""
    newest = calls.order_by("-id").values_list("id", "time")
    last = row[0] if (row := newest.first()) else 0
    if max_rows and (left_out := newest[max_rows:].first()) and left_out[1] >= since:
        return left_out[0] + 1, last, True
    return AuditRow.objects.filter(time__gte=since).aggregate(first=Min("id"))["first"] or last + 1, last, False


def _batches(
    tenants: QuerySet[Tenant], calls: QuerySet[AuditRow], first: int, past_of: Callable[[Tenant], Past]
) -> Iterator[tuple[Tenant, Past, list[PastCall]]]:
    """Each is one short query, so that no reader keeps SQLite from emptying its write-ahead log."""
    for tenant in tenants:
        own, start, past = calls.filter(tenant=tenant).order_by("id").values_list(*_COLUMNS), first, None
        while rows := list(own.filter(id__gte=start)[:_BATCH_SIZE]):
            past = past or past_of(tenant)
            yield (
                tenant,
                past,
                [PastCall._make((*row[:9], Caller._make(row[9:15]), Target._make(row[15:]))) for row in rows],
            )
            start = rows[-1][0] + 1


class _Tally:
    def __init__(self, *, names_tenants: bool) -> None:
        self.result = Replay()
        self._names_tenants = names_tenants
        self._matched: dict[str, deque[tuple[PastCall, tuple[rules.Rule, ...]]]] = defaultdict(_latest)
        self._unknown: dict[str, deque[tuple[PastCall, tuple[rules.Rule, ...]]]] = defaultdict(_latest)
        # When the calls that a `limit` rule would have let through were made, by rule, tenant and caller.
        self._windows: dict[tuple[str, str, str], deque[datetime]] = defaultdict(deque)

    def add(self, tenant: str, call: PastCall, finding: Finding) -> None:
        result = self.result
        if not finding.matched:
            if finding.unknown:
                result.unknown += 1
                self._unknown[tenant].append((call, finding.unknown))
            return
        caller = call.caller.user or f"key {call.caller.key}"
        result.matched += 1
        result.by_caller[f"{caller} in {tenant}" if self._names_tenants else caller] += 1
        result.by_tool[
            f"{call.target.server}/{call.target.tool}" if call.target.method == "tools/call" else call.target.server
        ] += 1
        for rule in finding.matched:
            result.by_rule[rule.name] += 1
        if limits := [rule for rule in finding.matched if rule.rate]:
            result.over_rate += not self._admit(limits, tenant, caller, call.time)
        self._matched[tenant].append((call, finding.matched))

    def finish(self) -> Replay:
        self.result.examples = _examples(self._matched)
        self.result.unknown_examples = _examples(self._unknown)
        return self.result

    def _admit(self, limits: list[rules.Rule], tenant: str, caller: str, now: datetime) -> bool:
        windows = [self._windows[rule.name, tenant, caller] for rule in limits]
        for rule, window in zip(limits, windows, strict=True):
            count, _, unit = rule.rate.partition("/")
            while window and now - window[0] >= timedelta(**{f"{unit}s": 1}):
                window.popleft()
            if len(window) >= int(count):
                return False
        for window in windows:
            window.append(now)
        return True


def _latest() -> deque[tuple[PastCall, tuple[rules.Rule, ...]]]:
    return deque(maxlen=_EXAMPLES)


def _examples(by_tenant: dict[str, deque[tuple[PastCall, tuple[rules.Rule, ...]]]]) -> list[Example]:
    examples = [
        Example(
            id=call.id,
            time=call.time,
            tenant=tenant,
            caller=caller_label(call.caller.key, call.caller.user),
            server=call.target.server,
            tool=call.target.tool,
            rules=tuple(rule.name for rule in applying),
        )
        for tenant, latest in by_tenant.items()
        for call, applying in latest
    ]
    return sorted(examples, key=lambda example: -example.id)[:_EXAMPLES]
