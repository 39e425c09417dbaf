"""Who belongs to a tenant."""

from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from routerapp.admin.base import TenantPartAdmin, page_url
from routerapp.admin.forms import ControlForm
from routerapp.admin.lists import TenantFilterForm
from routerapp.admin.requester import Requester, requester_of
from routerapp.control.access.members import remove_member, save_member
from routerapp.core.wire import Json
from tenants.models import Membership


class MemberForm(ControlForm):
    # Typed rather than picked, since a menu would name the people of other tenants.
    user = forms.ModelChoiceField(
        User.objects.all(),
        to_field_name="username",
        widget=forms.TextInput({"autocapitalize": "off"}),
        label="User name",
        error_messages={"invalid_choice": "Nobody has this user name. An operator can add the user."},
    )

    class Meta:
        help_texts = {"role": "An admin manages the tenant's servers, keys and members. A viewer only reads."}


class MemberFilterForm(TenantFilterForm):
    q = forms.CharField(required=False, label="User")

    lookups = {**TenantFilterForm.lookups, "q": ["user__username__icontains"]}


@admin.register(Membership)
class MemberAdmin(TenantPartAdmin[Membership]):
    section, kind = "Members", "member"
    lead = "The people who manage or read a tenant here. Agents need only a key."
    removal_warning = "The user loses access to this tenant. The tenant's keys keep working."
    form = MemberForm
    filter_form = MemberFilterForm
    fields = ["user", "role"]
    list_display = ["user", "tenant", "role"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Membership]:
        return super().get_queryset(request).select_related("user")

    def get_readonly_fields(self, request: HttpRequest, obj: Membership | None = None) -> list[str]:
        return ["user"] if obj else []

    def history_filter(self, row: Any) -> dict[str, str]:
        return {**super().history_filter(row), "name": row.user.username}

    def check_changes(self, requester: Requester, row: Membership, changes: Json) -> None:
        if row.pk is None and row.tenant.memberships.filter(user=changes["user"]).exists():
            raise ValidationError({"user": f"{changes['user']} is already a member of {row.tenant}."})

    def save(self, request: HttpRequest, row: Membership, changes: Json) -> None:
        if row.pk is None:
            row.user = changes["user"]
        row.role = save_member(requester_of(request).actor, row.tenant, row.user, changes.get("role", row.role)).role

    def response_change(self, request: HttpRequest, obj: Membership) -> HttpResponse:
        self.message_user(request, f"Saved the member {obj}.", "success")
        return redirect(page_url(obj.tenant))

    def delete_model(self, request: HttpRequest, obj: Membership) -> None:
        remove_member(requester_of(request).actor, obj)
