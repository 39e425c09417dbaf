"""What a person can use, and why, as the decision on each tool says."""

from dataclasses import dataclass

from django.contrib.auth.models import User

from routerapp.catalog.decision import Decision
from routerapp.catalog.rules import Effect, Rule
from routerapp.control.rules.checking import Rights
from routerapp.core.wire import Json
from tenants.models import Membership

_MOST_ROWS = 200
# The most restricted first.
_VERDICTS = ("denied", "needs_approval", "needs_confirmation", "depends_on_the_call", "hidden", "allowed")
_VERDICT_OF = {Effect.APPROVE: "needs_approval", Effect.CONFIRM: "needs_confirmation"}
_STOPPING = (Effect.DENY, Effect.APPROVE, Effect.CONFIRM)


@dataclass(frozen=True)
class ToolRow:
    name: str
    decision: Decision
    # Why the model is not shown it. Empty if it is.
    hidden_because: str

    @property
    def verdict(self) -> str:
        if self.hidden_because:
            return "denied" if self.decision.rules_to(Effect.DENY) else "hidden"
        if self.decision.effect in _VERDICT_OF:
            return _VERDICT_OF[self.decision.effect]
        may_stop = any(rule.effect in _STOPPING and not rule.watch for rule in self.decision.undecided)
        return "depends_on_the_call" if may_stop else "allowed"

    @property
    def setting(self) -> str:
        """The reason that is no rule, if there is one."""
        if self.verdict == "hidden":
            return self.hidden_because
        return "The server's settings hold it for approval." if self.decision.needs_approval else ""

    @property
    def rules(self) -> list[tuple[Rule, str]]:
        if self.hidden_because:
            return [(rule, _does(rule, "it")) for rule in self.decision.rules_to(Effect.DENY)]
        certain = [(rule, _does(rule, "every call")) for rule in (*self.decision.rules, *self.decision.watched)]
        return certain + [(rule, _does(rule, "the calls that meet its condition")) for rule in self.decision.undecided]


def provider_groups(user: User) -> list[str]:
    identity = getattr(user, "identity", None)
    return list(identity.groups) if identity else []


def rights_panel(member: Membership, search: str) -> Json:
    rights = Rights(member.tenant, member.user)
    if rights.locked_out:
        return {"barred_because": rights.locked_out}
    catalog, words = rights.catalog, search.lower().split()
    rows = [
        ToolRow(tool.qualified_name, catalog.decision(server.name, name), catalog.why_hidden(server.name, name) or "")
        for server in catalog.all_servers.values()
        for name, tool in server.all_tools.items()
    ]
    found = [row for row in rows if all(word in row.name.lower() for word in words)]
    return {
        "total": len(rows),
        "usable": sum(not row.hidden_because for row in rows),
        "rows": sorted(found, key=lambda row: _VERDICTS.index(row.verdict))[:_MOST_ROWS],
        "left_out": len(found[_MOST_ROWS:]),
    }


def _does(rule: Rule, calls: str) -> str:
    does = {
        Effect.DENY: f"refuses {calls}",
        Effect.APPROVE: f"holds {calls} for an admin",
        Effect.CONFIRM: f"holds {calls} for this person to confirm",
        Effect.LIMIT: f"limits {calls} to {rule.rate}",
        Effect.REDACT: f"redacts the answer to {calls}",
        Effect.LABEL: f"leaves the label {rule.label} after {calls}",
    }[rule.effect]
    return f"only watches. Once enforced, it {does}." if rule.watch else f"{does}."
