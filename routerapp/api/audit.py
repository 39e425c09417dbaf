"""What happened in a tenant: its calls and its configuration changes."""

from collections.abc import Callable
from enum import StrEnum
from typing import Any, Literal, TypeVar

from django.db.models import QuerySet
from django.http import StreamingHttpResponse
from ninja import Query, Router
from pydantic import BaseModel, Field

from routerapp.api.access import ApiRequest, Slug, found, tenant_of
from routerapp.api.schemas import Past
from routerapp.control.records.audit import Format, calls_in, export_response, filtered
from routerapp.control.records.history import removed_tenants
from routerapp.control.records.reading import Reader
from routerapp.control.representation import removed_tenant_json
from routerapp.core.statuses import ANY_ERROR, CallStatus
from routerapp.core.wire import Json
from routerapp.store.logs import change_json
from tenants.models import AuditRow, Change

R = TypeVar("R", AuditRow, Change)
StatusFilter = StrEnum("StatusFilter", [*map(str, CallStatus), ANY_ERROR])  # type: ignore[misc]

router = Router(tags=["audit"])
removed_router = Router(tags=["audit"])

_LARGEST_ID = 2**63 - 1
_DOWNLOAD = {"responses": {200: {"description": "OK", "content": {"text/csv": {}, "application/x-ndjson": {}}}}}


class Period(BaseModel):
    since: Past | None = Field(None, description="An ISO 8601 date or time, or a span such as 15m, 12h or 30d.")
    until: Past | None = None


class Filters(Period):
    status: list[StatusFilter] = Field([], description="`error` stands for any error.")
    key: str = ""
    key_id: str = ""
    user: str = ""
    client: str = ""
    method: str = ""
    server: str = ""
    tool: str = ""
    rule: str = Field("", description="Calls to which this rule applied, or which it watched.")


class Paging(BaseModel):
    limit: int = Field(100, ge=1, le=1000)
    cursor: int | None = Field(None, ge=0, le=_LARGEST_ID, description="The previous page's `next_cursor`.")


class AuditOut(BaseModel):
    id: int
    time: str
    tenant: str
    key: str
    client: str
    method: str
    server: str
    tool: str
    arguments: Any = Field(description="Null for a viewer, unless the call was theirs.")
    status: CallStatus
    error: str
    duration_ms: float | None
    result_bytes: int | None
    key_id: str | None
    user: str | None
    approval: str | None
    decided_by: str | None
    parent: int | None
    trace_id: str | None
    decision: Literal["approved", "confirmed", "denied", "refused", "expired"] | None = Field(
        description="What became of a held call."
    )
    rules: list[str]
    watched: list[str]
    groups: list[str]
    labels: list[str]
    redactions: int
    address: str | None = Field(description="Null for a viewer, unless the call was theirs.")
    calls: int = Field(description="How many calls the row stands for.")


class AuditPage(BaseModel):
    items: list[AuditOut]
    next_cursor: str | None


class Count(BaseModel):
    count: int


class RemovedTenantOut(BaseModel):
    id: int
    slug: str
    handle: str
    removed_at: str
    removed_by: str


class ChangeOut(BaseModel):
    id: int
    time: str
    tenant: str
    actor: str
    via: str
    action: str
    kind: str
    name: str
    details: dict[str, Any]
    owner: str | None = Field(description="Whose personal key or token it is.")


class ChangePage(BaseModel):
    items: list[ChangeOut]
    next_cursor: str | None


@router.get("/audit", response=AuditPage)
def list_calls(request: ApiRequest, slug: Slug, filters: Query[Filters], paging: Query[Paging]) -> Json:
    """Newest first. Calls that arrive meanwhile do not shift the pages."""
    return _page(_matching(request, slug, filters), paging, Reader(request.auth).read)


@router.get("/audit/export", openapi_extra=_DOWNLOAD)
def export_calls(
    request: ApiRequest, slug: Slug, filters: Query[Filters], format: Format = "csv"
) -> StreamingHttpResponse:
    """Every matching row, streamed as CSV or JSON Lines."""
    calls = _matching(request, slug, filters)
    return export_response(request, Reader(request.auth), calls, format)


@router.get("/audit/count", response=Count)
def count_calls(request: ApiRequest, slug: Slug, filters: Query[Filters]) -> Json:
    """Exact, so it takes longer as the log grows."""
    return {"count": calls_in(_matching(request, slug, filters))}


@router.get("/audit/{id}", response=AuditOut)
def get_call(request: ApiRequest, slug: Slug, id: int) -> Json:
    return Reader(request.auth).read(found(_calls(request, slug).filter(pk=id).first(), "audit row"))


@router.get("/history", response=ChangePage)
def list_changes(request: ApiRequest, slug: Slug, paging: Query[Paging]) -> Json:
    """Who changed what, newest first."""
    return _page(Change.objects.filter(tenant=tenant_of(request, slug)), paging, change_json)


@removed_router.get("", response=list[RemovedTenantOut])
def list_removed_tenants(request: ApiRequest) -> list[Json]:
    """The latest first. Only an operator reads them and their logs."""
    request.auth.require_operator("list removed tenants")
    return [removed_tenant_json(tenant) for tenant in removed_tenants()]


@removed_router.get("/{id}/audit", response=AuditPage)
def list_calls_of_removed_tenant(request: ApiRequest, id: int, filters: Query[Filters], paging: Query[Paging]) -> Json:
    calls = AuditRow.objects.filter(tenant=_removed(request, id))
    return _page(filtered(calls, **filters.model_dump()), paging, Reader(request.auth).read)


@removed_router.get("/{id}/history", response=ChangePage)
def list_changes_of_removed_tenant(request: ApiRequest, id: int, paging: Query[Paging]) -> Json:
    return _page(Change.objects.filter(tenant=_removed(request, id)), paging, change_json)


def _removed(request: ApiRequest, tenant_id: int) -> int:
    request.auth.require_operator("read the logs of a removed tenant")
    return found(next((each.id for each in removed_tenants() if each.id == tenant_id), None), "removed tenant")


def _calls(request: ApiRequest, slug: str) -> QuerySet[AuditRow]:
    return AuditRow.objects.filter(tenant=tenant_of(request, slug))


def _matching(request: ApiRequest, slug: str, filters: Filters) -> QuerySet[AuditRow]:
    return filtered(Reader(request.auth).searchable(_calls(request, slug), filters.tool), **filters.model_dump())


def _page(rows: QuerySet[R], paging: Paging, as_json: Callable[[R], Json]) -> Json:
    older = rows if paging.cursor is None else rows.filter(id__lt=paging.cursor)
    page = list(older.order_by("-id")[: paging.limit + 1])
    has_more = len(page) > paging.limit
    return {
        "items": [as_json(row) for row in page[: paging.limit]],
        "next_cursor": str(page[-2].pk) if has_more else None,
    }
