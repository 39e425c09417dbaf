"""The clients that people have let in through OAuth. An admin narrows and revokes them, and cannot add one."""

from django.contrib import admin
from django.http import HttpRequest

from routerapp.admin.access.bearers import RevocableAdmin
from routerapp.admin.access.keys import NARROWING_SECTIONS, NarrowingForm
from routerapp.admin.base import TenantPartAdmin
from routerapp.admin.lists import SearchBox, TenantFilterForm
from routerapp.admin.requester import Requester, requester_of
from routerapp.admin.setting_fields import fieldsets_of
from routerapp.control.access.apps import check_app, history_name, revoke_app, save_app
from routerapp.core.wire import Json
from tenants.models import App


class AppFilterForm(TenantFilterForm):
    person = SearchBox("user__username", label="User")
    q = SearchBox("client_name__icontains", "public_id", label="Client or ID")


@admin.register(App)
class AppAdmin(RevocableAdmin[App], TenantPartAdmin[App]):
    section, kind = "Apps", "app"
    lead = "An app is a client that a person has let in by logging in. It calls tools as that person."
    blank_choice = "As the tenant's"
    form = NarrowingForm
    filter_form = AppFilterForm
    list_display = ["client_name", "user", "tenant", "state", "last_used", "identifier"]
    fieldsets = fieldsets_of(App, NARROWING_SECTIONS)
    related = ("user",)
    revoke = staticmethod(revoke_app)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def history_filter(self, row: App) -> dict[str, str]:
        return {**super().history_filter(row), "name": history_name(row)}

    def check_changes(self, requester: Requester, row: App, changes: Json) -> None:
        check_app(requester.actor, row, changes)

    def save(self, request: HttpRequest, row: App, changes: Json) -> None:
        save_app(requester_of(request).actor, row, changes)
