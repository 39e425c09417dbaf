"""An audit row and a change as JSON, whole. Readers get a call's through `control.records.reading`."""

from dataclasses import dataclass

from routerapp.core.statuses import CallStatus
from routerapp.core.timestamps import timestamp
from routerapp.core.wire import Json
from tenants.models import Approval, AuditRow, Change

AUDIT_FIELDS = (
    *("id", "time", "tenant", "key", "client", "method", "server", "tool", "arguments"),
    *("status", "error", "duration_ms", "result_bytes"),
    # A new field goes last, since programs may read the CSV by position.
    *("key_id", "user", "approval", "decided_by", "parent", "trace_id", "decision"),
    *("rules", "watched", "groups", "labels", "redactions", "address", "calls"),
)
_OUTCOMES = {"approve": "approved", "deny": "denied", "confirm": "confirmed", "refuse": "refused"}


@dataclass(frozen=True)
class Decision:
    outcome: str
    by: str | None = None

    def __str__(self) -> str:
        ending = f"{self.by} {self.outcome} it" if self.by else "nobody decided in time"
        purpose = "confirmation" if self.outcome in ("confirmed", "refused") else "approval"
        return f"This call was held for {purpose}, and {ending}."


def decision_on(row: AuditRow) -> Decision | None:
    """What became of a held call. It is read from the history, so that no audit row changes after its call."""
    if row.status != CallStatus.NEEDS_APPROVAL or not row.approval:
        return None
    if change := Change.objects.filter(kind="approval", name=row.approval).first():
        return Decision(_OUTCOMES[change.action], change.actor)
    approval = Approval.objects.filter(pk=row.approval).only("state", "expires_at").first()
    return None if approval and approval.status != "expired" else Decision("expired")


def call_json(row: AuditRow) -> Json:
    differing: Json = {"time": timestamp(row.time), "tenant": row.tenant_slug, "decision": None}
    differing |= {name: getattr(row, name) or [] for name in ("rules", "watched", "groups")}
    differing["redactions"] = row.redactions or 0
    if decision := decision_on(row):
        differing |= {"decision": decision.outcome, "decided_by": decision.by, "error": str(decision)}
    return {name: differing[name] if name in differing else getattr(row, name) for name in AUDIT_FIELDS}


def change_json(change: Change) -> Json:
    described = {name: getattr(change, name) for name in ("actor", "via", "action", "kind", "name", "details")}
    described["owner"] = change.owner or None
    return {"id": change.pk, "time": timestamp(change.time), "tenant": change.tenant_slug, **described}
