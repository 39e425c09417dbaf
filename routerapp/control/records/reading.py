"""An audit row as one person may read it. Whatever shows a row's arguments or error gets them here."""

from django.db.models import Q, QuerySet

from routerapp.control.actor import Actor
from routerapp.core.statuses import CallStatus
from routerapp.core.wire import Json
from routerapp.store.logs import call_json
from tenants.models import AuditRow, Tenant

WITHHELD = "Only the tenant's admins and the caller may read this."
# The gateway words these errors itself. Any other may quote the arguments, or what the server answered.
_SAFE_ERRORS = (CallStatus.DENIED, CallStatus.RATE_LIMITED, CallStatus.NEEDS_APPROVAL, CallStatus.UNKNOWN)


class Reader:
    def __init__(self, actor: Actor) -> None:
        self._is_operator = actor.is_operator
        self._user_id = actor.user.pk if actor.user else None
        managed = Tenant.objects.managed_by(actor.user) if actor.user else Tenant.objects.none()
        self._managed = set() if self._is_operator else set(managed.values_list("pk", flat=True))

    def sees_content(self, row: AuditRow) -> bool:
        is_caller = row.user_id is not None and row.user_id == self._user_id
        return self._is_operator or is_caller or row.tenant_id in self._managed

    def searchable(self, rows: QuerySet[AuditRow], tool: str) -> QuerySet[AuditRow]:
        """Those that a filter by this tool may match. It must not confirm a guess at a resource's URI."""
        if self._is_operator or not tool:
            return rows
        return rows.filter(~Q(method="resources/read") | Q(tenant__in=self._managed) | Q(user_id=self._user_id))

    def read(self, row: AuditRow) -> Json:
        entry = call_json(row)
        if not self.sees_content(row):
            entry["arguments"] = entry["address"] = None
            entry["tool"] = row.public_tool
            # The gateway's own words may name the resource.
            if row.error and (row.status not in _SAFE_ERRORS or row.public_tool != row.tool):
                entry["error"] = WITHHELD
        return entry
