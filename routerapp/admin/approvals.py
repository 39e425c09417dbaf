"""Calls that wait for a person."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern

from routerapp.admin.base import TenantPartAdmin
from routerapp.admin.display import ago, approval_badge, clipped
from routerapp.admin.lists import Menu, TenantFilterForm
from routerapp.admin.requester import requester_of
from routerapp.control.approvals import (
    approve,
    deny,
    held_calls_of,
    inviter_conflict,
    is_own,
    listed,
    review_of,
    with_status,
)
from routerapp.core.wire import Json, storable
from routerapp.web.pages import user_of
from tenants.models import Approval


class ApprovalFilterForm(TenantFilterForm):
    status = Menu((status, status) for status in (*Approval.State.values, "expired"))

    def narrow(self, rows: QuerySet[Any]) -> QuerySet[Any]:
        return with_status(super().narrow(rows), self.cleaned_data["status"] or "all")


@admin.register(Approval)
class ApprovalAdmin(TenantPartAdmin[Approval]):
    section, kind = "Approvals", "approval"
    lead = "An approval waits for an admin, and a confirmation for the person who called. Each lets one call through."
    filter_form = ApprovalFilterForm
    fields = ["tool"]
    list_display = ["call", "request_kind", "current_status", "tenant", "caller", "asked", "decided_by"]
    sortable_by = ()

    def get_queryset(self, request: HttpRequest) -> QuerySet[Approval]:
        return listed(super().get_queryset(request))

    def get_object(self, request: HttpRequest, object_id: str, from_field: str | None = None) -> Approval | None:
        return super().get_object(request, storable(object_id))

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        """The link that a client shows may reach someone who is an admin of other tenants only."""
        own = held_calls_of(user_of(request)).filter(pk=storable(object_id))
        if self.get_object(request, object_id) is None and own.exists():
            return redirect("me_request", object_id)
        return super().change_view(request, object_id, *args, **kwargs)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Approval | None = None) -> bool:
        """A request is decided, and never edited."""
        return False

    def get_urls(self) -> list[URLPattern]:
        return [self.row_button("approve", self._approve), self.row_button("deny", self._deny), *super().get_urls()]

    def history_filter(self, row: Approval) -> dict[str, str]:
        return super().history_filter(row) | {"name": row.pk}

    def panels(self, request: HttpRequest, row: Approval) -> Json:
        requester = requester_of(request)
        return {
            "may_decide": self.may_change(requester, row),
            "is_own": is_own(requester.actor, row),
            "conflict": inviter_conflict(requester.actor, row),
            **review_of(requester.actor, row),
        }

    def call(self, approval: Approval) -> str:
        return clipped(str(approval))

    @admin.display(description="Kind")
    def request_kind(self, approval: Approval) -> str:
        return approval.kind

    @admin.display(description="Status")
    def current_status(self, approval: Approval) -> str:
        return approval_badge(approval)

    def asked(self, approval: Approval) -> str:
        return ago(approval.created_at)

    def _approve(self, request: HttpRequest, approval: Approval) -> str:
        approve(requester_of(request).actor, approval)
        return "Approved. Tell the agent to repeat the call."

    def _deny(self, request: HttpRequest, approval: Approval) -> str:
        deny(requester_of(request).actor, approval)
        return "Denied. The call will not run."
