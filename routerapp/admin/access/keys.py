"""The keys that open a tenant's endpoint."""

from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern

from routerapp.admin.access.bearers import BearerAdmin
from routerapp.admin.base import TenantPartAdmin, page_url
from routerapp.admin.display import clipped
from routerapp.admin.fields import LinesField, allow_list_field, code_box
from routerapp.admin.forms import ControlForm
from routerapp.admin.lists import SearchBox, TenantFilterForm
from routerapp.admin.requester import Requester, requester_of
from routerapp.admin.rules.rights import provider_groups
from routerapp.admin.setting_fields import fieldsets_of
from routerapp.control.access.keys import add_key, key_warnings, revoke_key, rotate_key, save_key
from routerapp.control.edits import locked, rolled_back
from routerapp.control.labels import clear_label, labels_of_service_key
from routerapp.control.snippets import Remote, snippets
from routerapp.core.wire import Json
from routerapp.submissions import showing_secret
from tenants.models import Key

NARROWING_SECTIONS: dict[str, Json] = {
    Key.Section.GENERAL: {},
    Key.Section.SERVERS: {"classes": ["collapse"]},
    Key.Section.TOOLS: {
        "classes": ["collapse"],
        "description": "One glob to a line, matching <code>tool</code> or <code>server/tool</code>.",
    },
}


class NarrowingForm(ControlForm):
    allowed_tools = allow_list_field("Expose only", "github/*")
    disabled_tools = LinesField(label="Hide", widget=code_box(placeholder="delete_*"))


class KeyForm(NarrowingForm):
    groups = LinesField(
        label="Groups", widget=code_box(1), help_text="One to a line. This tenant's rules can name them."
    )

    class Meta:
        help_texts = {"name": "Who or what holds it, such as ci-review. The audit log shows this name.", "view": ""}


class KeyFilterForm(TenantFilterForm):
    q = SearchBox("name__icontains", "public_id", label="Name or ID")
    person = SearchBox("user__username", label="User")


@admin.register(Key)
class KeyAdmin(BearerAdmin[Key], TenantPartAdmin[Key]):
    section, kind = "Keys", "key"
    lead = "A key opens one tenant's endpoint. Add service keys here. People make personal keys on their own page."
    blank_choice = "As the tenant's"
    form = KeyForm
    filter_form = KeyFilterForm
    list_display = ["name", "tenant", "owner", "state", "last_used", "identifier"]
    fieldsets = fieldsets_of(Key, NARROWING_SECTIONS)
    related = ("user",)
    revoke = staticmethod(revoke_key)

    @admin.display(description="User")
    def owner(self, key: Key) -> str | None:
        return clipped(key.user.username) if key.user else None

    def may_change(self, requester: Requester, row: Key | None) -> bool:
        return super().may_change(requester, row) and not (row and row.revoked_at)

    def get_urls(self) -> list[URLPattern]:
        return [
            self.row_route("rotate", self._rotate),
            self.row_button("clear_label", self._clear_label),
            *super().get_urls(),
        ]

    def get_fieldsets(self, request: HttpRequest, obj: Key | None = None) -> Any:
        (title, first), *rest = super().get_fieldsets(request, obj)
        if obj and obj.user:
            first = {**first, "fields": [name for name in first["fields"] if name != "groups"]}
        return [(title, first), *rest]

    def panels(self, request: HttpRequest, row: Key) -> Json:
        return super().panels(request, row) | {
            "labels": labels_of_service_key(row),
            "member": row.tenant.memberships.filter(user=row.user).first() if row.user else None,
            "keeper_groups": provider_groups(row.secret_seen_by) if row.secret_seen_by else [],
        }

    def check_changes(self, requester: Requester, row: Key, changes: Json) -> None:
        with rolled_back():
            if row.pk is None:
                add_key(requester.actor, row.tenant, changes)
            else:
                save_key(requester.actor, locked(row), changes)

    def save(self, request: HttpRequest, row: Key, changes: Json) -> None:
        requester = requester_of(request)
        if row.pk is None:
            requester.new_secret = row.generate_secret()
        save_key(requester.actor, row, changes)

    def show_secret(self, request: HttpRequest, row: Key, secret: str) -> HttpResponse:
        return self.render(
            request,
            "admin/tenants/key/secret.html",
            title=self.announce(request, row, key_warnings(row)),
            original=row,
            secret=secret,
            endpoint=Remote.of(row.tenant.endpoint_url, secret, row.tenant.oauth).url,
            snippets=snippets(row.tenant.slug, row.tenant.endpoint_url, secret, oauth=row.tenant.oauth),
        )

    def _clear_label(self, request: HttpRequest, key: Key) -> str:
        shown = request.POST.get("label", ""), request.POST.get("call", "")
        label = clear_label(requester_of(request).actor, labels_of_service_key(key), *shown)
        return f"Cleared the label {label}."

    def _rotate(self, request: HttpRequest, key: Key) -> HttpResponse:
        try:
            secret = rotate_key(requester_of(request).actor, key, shown_id=request.POST.get("public_id", ""))
            return showing_secret(self.show_secret(request, key, secret), key)
        except ValidationError as refusal:
            messages.warning(request, " ".join(refusal.messages))
            return redirect(page_url(key))
