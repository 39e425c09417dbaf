"""The library's pages. Operators change it, tenants' admins read it, and nobody else sees it."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect

from routerapp.admin.base import ControlAdmin
from routerapp.admin.library.form import EntryForm
from routerapp.admin.lists import FilterForm, SearchBox
from routerapp.admin.requester import Requester, requester_of
from routerapp.admin.servers.form import fieldsets_without, unused_by
from routerapp.control.library import check_entry, remove_entry, save_entry
from routerapp.core.errors import ToolcribError
from routerapp.core.text import counted
from routerapp.core.wire import Json
from routerapp.web.pages import warn
from tenants.models import LibraryEntry, Server, Tenant
from tenants.setting import names_of

_TENANTS_CHOICES = set(names_of(Server)) - set(names_of(LibraryEntry))


class EntrySearchForm(FilterForm):
    q = SearchBox("name__icontains", "description__icontains", label="Name or description")
    # The tenant whose page led here, which the chosen entry is then offered to.
    tenant = forms.CharField(required=False, widget=forms.HiddenInput)

    def has_changed(self) -> bool:
        return "q" in self.changed_data


@admin.register(LibraryEntry)
class LibraryAdmin(ControlAdmin[LibraryEntry]):
    section, kind = "Library", "library entry"
    lead = "Servers that an operator has vetted. A tenant's admin may add any of them, with no host access."
    removal_warning = "No server is made from it. Tenants' admins can no longer add it."
    form = EntryForm
    filter_form = EntrySearchForm
    list_per_page = 60

    def may_change(self, requester: Requester, row: LibraryEntry | None) -> bool:
        return requester.is_operator

    def has_view_permission(self, request: HttpRequest, obj: LibraryEntry | None = None) -> bool:
        return super().has_view_permission(request) and requester_of(request).manages()

    def get_object(self, request: HttpRequest, *args: Any, **kwargs: Any) -> LibraryEntry | None:
        """Refuses before it looks, or the answer would tell which entries exist."""
        if not self.has_view_permission(request):
            raise PermissionDenied
        return super().get_object(request, *args, **kwargs)

    def get_fieldsets(self, request: HttpRequest, obj: LibraryEntry | None = None) -> Any:
        unused = unused_by(obj.transport) if obj and not requester_of(request).is_operator else set()
        return fieldsets_without(_TENANTS_CHOICES | unused)

    def panels(self, request: HttpRequest, row: LibraryEntry) -> Json:
        servers = row.servers.filter(tenant__in=Tenant.objects.managed_by(request.user))
        servers = servers.select_related("tenant", "state").defer("state__listing")
        return {"servers": list(servers.order_by("tenant__slug", "name"))}

    def check_changes(self, requester: Requester, row: LibraryEntry, changes: Json) -> list[str]:
        change = check_entry(requester.actor, row, changes)
        if not change.servers:
            return [] if change.is_new else change.warnings
        reach = f"{counted(len(change.servers), 'server')}: {', '.join(change.servers)}"
        return [f"This change to {', '.join(change.details)} reaches {reach}.", *change.warnings]

    def save(self, request: HttpRequest, row: LibraryEntry, changes: Json) -> None:
        change = save_entry(requester_of(request).actor, row, changes)
        if change.servers:
            messages.success(request, f"The change reached {counted(len(change.servers), 'server')}.")
        warn(request, change.warnings)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        consequences, counts, needed, _ = super().get_deleted_objects(objs, request)
        return consequences, counts, needed, self.panels(request, objs[0])["servers"]

    def delete_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        try:
            return super().delete_view(request, *args, **kwargs)
        except ToolcribError as refusal:
            # Another request has just made a server from it.
            messages.error(request, str(refusal))
            return HttpResponseRedirect(request.path)

    def delete_model(self, request: HttpRequest, obj: LibraryEntry) -> None:
        remove_entry(requester_of(request).actor, obj)
