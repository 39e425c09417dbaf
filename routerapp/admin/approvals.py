"""Calls that wait for a person."""

from collections.abc import Callable
from functools import partial
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern

from routerapp.admin.base import TenantPartAdmin, page_url
from routerapp.admin.display import ago, badge, clipped
from routerapp.admin.lists import TenantFilterForm, menu
from routerapp.admin.requester import requester_of
from routerapp.control.actor import Actor
from routerapp.control.approvals import NotOpenError, approve, arguments_for, deny, is_own, listed, with_status
from routerapp.core.text import legible_json
from routerapp.core.wire import Json, storable
from tenants.models import Approval


class ApprovalFilterForm(TenantFilterForm):
    status = menu((status, status) for status in (*Approval.State.values, "expired"))

    def narrow(self, rows: QuerySet[Any]) -> QuerySet[Any]:
        return with_status(super().narrow(rows), self.cleaned_data["status"] or "all")


@admin.register(Approval)
class ApprovalAdmin(TenantPartAdmin[Approval]):
    section, kind = "Approvals", "approval"
    lead = "Calls to a server's tools that need approval wait here. Each approval lets one call through."
    filter_form = ApprovalFilterForm
    fields = ["tool"]
    list_display = ["call", "current_status", "tenant", "caller", "asked", "decided_by"]
    sortable_by = ()

    def get_queryset(self, request: HttpRequest) -> QuerySet[Approval]:
        return listed(super().get_queryset(request))

    def get_object(self, request: HttpRequest, object_id: str, from_field: str | None = None) -> Approval | None:
        return super().get_object(request, storable(object_id))

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Approval | None = None) -> bool:
        """A request is decided, and never edited."""
        return False

    def get_urls(self) -> list[URLPattern]:
        return [
            self.row_route("approve", partial(self._decide, approve, "Approved. Tell the agent to repeat the call.")),
            self.row_route("deny", partial(self._decide, deny, "Denied. The call will not run.")),
            *super().get_urls(),
        ]

    def history_filter(self, row: Approval) -> dict[str, str]:
        return super().history_filter(row) | {"name": row.pk}

    def panels(self, request: HttpRequest, row: Approval) -> Json:
        requester = requester_of(request)
        arguments = arguments_for(requester.actor, row)
        return {
            "may_decide": self.may_change(requester, row),
            "is_own": is_own(requester.actor, row),
            "arguments": None if arguments is None else legible_json(arguments),
        }

    def call(self, approval: Approval) -> str:
        return clipped(str(approval))

    @admin.display(description="Status")
    def current_status(self, approval: Approval) -> str:
        return badge(approval.status)

    def asked(self, approval: Approval) -> str:
        return ago(approval.created_at)

    def _decide(
        self, decide: Callable[[Actor, Approval], None], done: str, request: HttpRequest, approval: Approval
    ) -> HttpResponse:
        try:
            decide(requester_of(request).actor, approval)
        except NotOpenError as refusal:
            self.message_user(request, str(refusal), "error")
        else:
            self.message_user(request, done, "success")
        return redirect(page_url(approval))
