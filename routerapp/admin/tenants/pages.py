"""Tenants: the endpoint, what the agent sees, and the settings."""

from functools import partial
from typing import Any

from django import forms
from django.contrib import admin
from django.db import transaction
from django.db.models import Count, OuterRef, QuerySet, Subquery
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404
from django.urls import URLPattern, path
from wcmatch import fnmatch

from routerapp.admin.activity import DAY, activity_of
from routerapp.admin.base import ControlAdmin
from routerapp.admin.fields import ObjectField, code_box
from routerapp.admin.forms import ControlForm
from routerapp.admin.lists import FilterForm
from routerapp.admin.requester import Requester, requester_of
from routerapp.admin.setting_fields import fieldsets_of
from routerapp.admin.tenants.agent_view import agent_view
from routerapp.admin.tenants.tool_use import tokens_saved, tool_use
from routerapp.admin.tenants.webhook import webhook_page, webhook_panel
from routerapp.control.edits import locked
from routerapp.control.labels import clear_label, labels_of_keyless_callers
from routerapp.control.rules.changes import rules_in
from routerapp.control.servers.changes import save_server
from routerapp.control.snippets import snippets
from routerapp.control.tenants import check_tenant, remove_tenant, save_tenant
from routerapp.core.wire import Json
from tenants.models import AuditRow, Key, Server, Tenant

_DAYS = 30
_PANEL_ROWS = 12


class TenantForm(ControlForm):
    groups = ObjectField(
        required=False,
        widget=code_box(3, '{"files": ["read_file", "write_file"]}'),
        help_text="Explicit groups, as JSON: each group's name and its tools.",
    )


class TenantSearchForm(FilterForm):
    q = forms.CharField(required=False, label="Slug or name")


@admin.register(Tenant)
class TenantAdmin(ControlAdmin[Tenant]):
    section, kind = "Tenants", "tenant"
    lead = "A tenant is a team, with its own endpoint, servers, keys and audit log."
    removal_warning = "Its servers, secrets, keys and members go too. Operators can still read its audit log."
    form = TenantForm
    filter_form = TenantSearchForm
    search_fields = ["slug", "name"]
    list_display = ["slug", "name", "view", "server_count", "key_count"]
    fieldsets = fieldsets_of(Tenant, {Tenant.Section.GENERAL: {}}, ("slug", "name"), ("group_by", "separator"))

    def get_queryset(self, request: HttpRequest) -> QuerySet[Tenant]:
        return Tenant.objects.visible_to(request.user).annotate(
            server_count=_count(Server.objects.all()), key_count=_count(Key.objects.filter(revoked_at=None))
        )

    def may_change(self, requester: Requester, row: Tenant | None) -> bool:
        return requester.manages(row.pk) if row else requester.is_operator

    def has_delete_permission(self, request: HttpRequest, obj: Tenant | None = None) -> bool:
        return requester_of(request).is_operator

    def get_readonly_fields(self, request: HttpRequest, obj: Tenant | None = None) -> list[str]:
        return [] if requester_of(request).is_operator else ["slug"]

    def get_urls(self) -> list[URLPattern]:
        tool_list = self.admin_site.admin_view(self._tool_list)
        return [
            path("<int:object_id>/tools/<slug:view>.json", tool_list, name="tenants_tenant_tools"),
            self.row_button("make_direct", self._make_direct),
            self.row_button("clear_label", self._clear_label),
            self.row_route("webhook", partial(webhook_page, self), post=False),
            *super().get_urls(),
        ]

    def history_filter(self, row: Tenant) -> dict[str, str]:
        return {"tenant": row.slug}

    def panels(self, request: HttpRequest, row: Tenant) -> Json:
        seen = agent_view(row.pk, row.revision)
        activity = activity_of(row.hourly_usage.all(), AuditRow.objects.filter(tenant=row), DAY, _DAYS)
        return {
            "snippets": snippets(row.slug, row.endpoint_url, oauth=row.oauth),
            "seen": seen,
            "activity": activity,
            "use": tool_use(row, seen, activity.start),
            "tokens_saved": tokens_saved(row, activity.start),
            "servers": row.servers.select_related("state").defer("state__listing")[:_PANEL_ROWS],
            "keys": row.keys.filter(revoked_at=None).select_related("user").order_by("-pk")[:_PANEL_ROWS],
            "webhook": webhook_panel(row),
            "rules": rules_in(row)[:_PANEL_ROWS],
            "labels": labels_of_keyless_callers(row),
            "rule_count": rules_in(row).count(),
            "members": row.memberships.select_related("user")[:_PANEL_ROWS],
        }

    def check_changes(self, requester: Requester, row: Tenant, changes: Json) -> None:
        check_tenant(requester.actor, row, changes)

    def save(self, request: HttpRequest, row: Tenant, changes: Json) -> None:
        save_tenant(requester_of(request).actor, row, changes)

    def delete_model(self, request: HttpRequest, obj: Tenant) -> None:
        remove_tenant(requester_of(request).actor, obj)

    @admin.display(description="Servers")
    def server_count(self, tenant: Any) -> int:
        return int(tenant.server_count or 0)

    @admin.display(description="Keys")
    def key_count(self, tenant: Any) -> int:
        return int(tenant.key_count or 0)

    def _tool_list(self, request: HttpRequest, object_id: str, view: str) -> HttpResponse:
        tenant = self.visible_row(request, object_id)
        if sent := agent_view(tenant.pk, tenant.revision).views.get(view):
            return JsonResponse({"tools": sent.tools}, json_dumps_params={"indent": 2})
        raise Http404

    def _clear_label(self, request: HttpRequest, tenant: Tenant) -> str:
        shown = request.POST.get("label", ""), request.POST.get("call", "")
        label = clear_label(requester_of(request).actor, labels_of_keyless_callers(tenant), *shown)
        return f"Cleared the label {label} of {label.key_name}."

    @transaction.atomic
    def _make_direct(self, request: HttpRequest, tenant: Tenant) -> str:
        server_name, _, tool = request.POST.get("tool", "").replace("\0", "").partition("/")
        server = get_object_or_404(tenant.servers, name=server_name)
        patterns = list(dict.fromkeys([*locked(server).direct_tools, fnmatch.escape(tool)]))
        save_server(requester_of(request).actor, server, {"direct_tools": patterns})
        return f"Agents now see {server}/{tool} as a tool of its own."


def _count(rows: QuerySet[Any]) -> Subquery:
    """A subquery runs for one page of tenants, where a join would group them all."""
    return Subquery(rows.filter(tenant=OuterRef("pk")).values("tenant").annotate(n=Count("pk")).values("n"))
