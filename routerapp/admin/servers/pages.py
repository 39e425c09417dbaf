"""Servers: their settings, status and tools."""

from functools import partial
from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern, reverse
from django.utils.html import format_html

from routerapp.admin.base import TenantPartAdmin, page_url
from routerapp.admin.display import address, badge, clipped, duration, server_badge
from routerapp.admin.lists import Menu, SearchBox, TenantFilterForm
from routerapp.admin.requester import Requester, requester_of
from routerapp.admin.servers.form import FIELDSETS, ServerForm, fieldsets_without, unused_by
from routerapp.admin.servers.from_library import LibraryServerForm, fixed_by, left_out
from routerapp.admin.servers.hosts import allow, hosts_panel
from routerapp.admin.servers.overrides import override_page
from routerapp.admin.servers.pasting import PasteForm, summary_of
from routerapp.admin.servers.pins import accept, pins_panel
from routerapp.admin.servers.sign_in import sign_in_routes
from routerapp.admin.servers.tools import filter_preview, tool_table
from routerapp.admin.servers.try_tool import try_page
from routerapp.admin.servers.values import may_reconnect
from routerapp.catalog.listing import ServerStatus
from routerapp.control.importing import ConfigError
from routerapp.control.rules.changes import rules_in
from routerapp.control.rules.warnings import removal_warnings
from routerapp.control.servers.accounts import connected_json
from routerapp.control.servers.auth_state import auth_state
from routerapp.control.servers.changes import Loss, check_server, remove_server, save_server
from routerapp.control.servers.inspection import Inspection, inspect_server, inspect_servers, left_out_operations
from routerapp.core.text import counted
from routerapp.core.wire import Json, storable
from routerapp.store.specs import listing_of, state_of
from routerapp.web.pages import warn
from tenants.models import LibraryEntry, Server
from tenants.models.base import choices
from tenants.setting import names_of

_PEOPLE_SHOWN = 100


class ServerSearchForm(TenantFilterForm):
    q = SearchBox("name__icontains", label="Name")
    status = Menu(choices(ServerStatus), "state__status")


def _entry_of(request: HttpRequest, server: Server | None) -> LibraryEntry | None:
    """What the server is made from or, on the page that adds one, what `?entry=` names."""
    if server or "entry" not in request.GET:
        return server.library_entry if server else None
    return get_object_or_404(LibraryEntry, name=storable(request.GET["entry"]))


@admin.register(Server)
class ServerAdmin(TenantPartAdmin[Server]):
    section, kind = "Servers", "server"
    lead = "The MCP servers whose tools a tenant's agents may call."
    removal_warning = (
        "Its headers, environment, sign-in, people's accounts and the files in its sandbox's homes go too. "
        "Its calls stay in the audit log."
    )
    form = ServerForm
    filter_form = ServerSearchForm
    fieldsets = FIELDSETS
    ordering = ["tenant_id", "name"]
    list_display = ["name", "tenant", "status", "tools", "confinement", "address"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Server]:
        return super().get_queryset(request).select_related("state").defer("state__listing")

    def get_form(self, request: HttpRequest, obj: Server | None = None, change: bool = False, **kwargs: Any) -> Any:
        if entry := _entry_of(request, obj):
            kwargs["form"] = type(LibraryServerForm.__name__, (LibraryServerForm,), {"entry": entry})
        return super().get_form(request, obj, change, **kwargs)

    def get_fieldsets(self, request: HttpRequest, obj: Server | None = None) -> Any:
        if _entry_of(request, obj):
            return fieldsets_without(left_out(obj)) if obj else [(None, {"fields": ["tenant", "name"]})]
        if obj and not may_reconnect(requester_of(request), obj):
            return fieldsets_without(unused_by(obj.transport))
        return super().get_fieldsets(request, obj)

    def get_readonly_fields(self, request: HttpRequest, obj: Server | None = None) -> tuple[str, ...]:
        if entry := _entry_of(request, obj):
            return fixed_by(entry)
        requester = requester_of(request)
        if not may_reconnect(requester, obj):
            return names_of(Server, connection=True)
        return () if requester.is_operator else ("host_access",)

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("import", self._paste),
            self.row_button("accept", accept),
            self.row_button("allow_host", allow),
            self.row_route("preview_filter", filter_preview),
            self.row_route("try", partial(try_page, self), post=False),
            self.row_route("override", partial(override_page, self), post=False),
            *sign_in_routes(self),
            *super().get_urls(),
        ]

    def panels(self, request: HttpRequest, row: Server) -> Json:
        state, has_key = state_of(row), row.tenant.keys.exists()
        return {
            "state": state,
            "auth": auth_state(row),
            "tools": tool_table(row, request.GET.get("q", "")),
            "pins": pins_panel(row),
            "left_out": left_out_operations(row, listing_of(row)).items(),
            "hosts": hosts_panel(request, row),
            "connected": connected_json(row, request.GET.get("person", ""), _PEOPLE_SHOWN),
            "connected_count": row.accounts.connected().count(),
            "needs_key": state.status == ServerStatus.OK and not has_key,
        }

    def check_changes(self, requester: Requester, row: Server, changes: Json) -> list[str]:
        return [warning for warning in check_server(requester.actor, row, changes) if isinstance(warning, Loss)]

    def save(self, request: HttpRequest, row: Server, changes: Json) -> None:
        warn(request, save_server(requester_of(request).actor, row, changes))

    def save_model(self, request: HttpRequest, obj: Server, form: Any, change: bool) -> None:
        if form.changes or "_test" not in request.POST:
            super().save_model(request, obj, form, change)
            messages.success(request, f"Saved the server {obj}.")
        else:
            obj.refresh_from_db()  # the form's copy is masked

    def response_change(self, request: HttpRequest, obj: Server) -> HttpResponse:
        if "_test" in request.POST:
            # After the commit: a slow server must not hold the database's write lock.
            transaction.on_commit(lambda: self._test(request, obj))
        return redirect(page_url(obj))

    def delete_model(self, request: HttpRequest, obj: Server) -> None:
        warn(request, removal_warnings(obj, rules_in(obj.tenant)))
        remove_server(requester_of(request).actor, obj)

    def status(self, server: Server) -> str:
        return server_badge(server)

    def tools(self, server: Server) -> int:
        return state_of(server).tool_count

    @admin.display(description="Sandbox")
    def confinement(self, server: Server) -> str:
        if server.transport != Server.Transport.STDIO:
            return ""
        return badge("sandboxed" if server.sandbox else "unconfined")

    @admin.display(description="URL or command")
    def address(self, server: Server) -> str:
        return format_html('<code class="quiet">{}</code>', clipped(address(server)))

    def _test(self, request: HttpRequest, server: Server) -> None:
        inspection = inspect_server(requester_of(request).actor, server)
        if inspection.is_starting:
            messages.warning(request, f"{server} is still starting. Its status will show when it is ready.")
        elif inspection.error and server.is_personal:
            page = reverse("me_account", args=[server.tenant.slug, server.name])
            advice = format_html('{} is tested with <a href="{}">your own account</a>. Connect it first.', server, page)
            messages.warning(request, advice)
        elif inspection.error:
            messages.error(request, f"Could not connect to {server}. Its status says why.")
        else:
            found = counted(len(inspection.listing.tools), "tool")
            messages.success(request, f"Connected to {server} in {duration(inspection.duration_ms)}: {found}.")
        warn(request, inspection.warnings)

    def _paste(self, request: HttpRequest) -> HttpResponse:
        if not self.has_add_permission(request):
            raise PermissionDenied
        if request.method != "POST":
            form = PasteForm(request)
            return self.render(request, "admin/tenants/server/import.html", title="Paste a config", form=form)
        form = PasteForm(request, request.POST)
        if "_import" not in request.POST:
            return self.render(request, "admin/tenants/server/import_preview.html", **form.preview())
        try:
            report = form.apply()
        except (ConfigError, PermissionDenied) as error:
            messages.error(request, f"Nothing was imported. {error}")
            return HttpResponseRedirect(request.path)
        messages.success(request, summary_of(report))
        tenant = form.cleaned_data["tenant"]
        if request.POST["_import"] == "test":
            imported = tenant.servers.filter(enabled=True, name__in=[*report.added, *report.changed])
            self._report(request, inspect_servers(requester_of(request).actor, list(imported)))
        return redirect(page_url(tenant))

    def _report(self, request: HttpRequest, inspections: list[Inspection]) -> None:
        if connected := sum(not inspection.error for inspection in inspections):
            messages.success(request, f"Connected to {counted(connected, 'server')}.")
        for inspection in inspections:
            link = format_html('<a href="{}">{}</a>', page_url(inspection.server), inspection.server)
            if inspection.is_starting:
                messages.warning(request, format_html("{} is still starting.", link))
            elif inspection.error:
                messages.error(request, format_html("Could not connect to {}. Its page says why.", link))
