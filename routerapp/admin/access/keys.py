"""The keys that open a tenant's endpoint."""

from django import forms
from django.contrib import admin
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern

from routerapp.admin.access.bearers import BearerAdmin
from routerapp.admin.base import TenantPartAdmin, page_url
from routerapp.admin.display import clipped
from routerapp.admin.fields import LinesField, allow_list_field, code_box
from routerapp.admin.forms import ControlForm
from routerapp.admin.lists import TenantFilterForm
from routerapp.admin.requester import Requester, requester_of
from routerapp.admin.setting_fields import fieldsets_of
from routerapp.control.access.keys import add_key, key_warnings, revoke_key, rotate_key, save_key
from routerapp.control.actor import Actor
from routerapp.control.edits import locked, rolled_back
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
    class Meta:
        help_texts = {"name": "Who or what holds it, such as ci-review. The audit log shows this name.", "view": ""}


class KeyFilterForm(TenantFilterForm):
    q = forms.CharField(required=False, label="Name or ID")
    person = forms.CharField(required=False, label="User")

    lookups = {**TenantFilterForm.lookups, "q": ["name__icontains", "public_id"], "person": ["user__username"]}


@admin.register(Key)
class KeyAdmin(BearerAdmin[Key], TenantPartAdmin[Key]):
    section, kind = "Keys", "key"
    lead = "A key opens one tenant's endpoint. Add service keys here. People make personal keys on their own page."
    blank_choice = "As the tenant's"
    form = KeyForm
    filter_form = KeyFilterForm
    list_display = ["name", "tenant", "owner", "state", "last_used", "identifier"]
    fieldsets = fieldsets_of(Key, NARROWING_SECTIONS)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Key]:
        return super().get_queryset(request).select_related("user")

    @admin.display(description="User")
    def owner(self, key: Key) -> str | None:
        return clipped(key.user.username) if key.user else None

    def may_change(self, requester: Requester, row: Key | None) -> bool:
        return super().may_change(requester, row) and not (row and row.revoked_at)

    def get_urls(self) -> list[URLPattern]:
        return [self.row_route("rotate", self._rotate), *super().get_urls()]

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

    def revoke(self, actor: Actor, row: Key) -> None:
        revoke_key(actor, row)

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

    def _rotate(self, request: HttpRequest, key: Key) -> HttpResponse:
        try:
            with transaction.atomic():
                # A second tab must not replace the secret that the first one shows.
                if request.POST.get("public_id") != locked(key).public_id:
                    raise ValidationError(f"The key {key} has been rotated already. A secret is shown only once.")
                secret = rotate_key(requester_of(request).actor, key)
            return showing_secret(self.show_secret(request, key, secret), key)
        except ValidationError as refusal:
            self.message_user(request, " ".join(refusal.messages), "warning")
            return redirect(page_url(key))
