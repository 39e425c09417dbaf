"""The people who log in. Only an operator sees these pages."""

from importlib import import_module

from django import forms
from django.contrib import admin
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.models import Group, User
from django.http import HttpRequest

from routerapp.admin.base import ControlAdmin
from routerapp.admin.display import ago, badge
from routerapp.admin.forms import ControlForm
from routerapp.admin.lists import FilterForm
from routerapp.admin.requester import Requester, requester_of
from routerapp.catalog.wire import Json
from routerapp.control.users import new_user, remove_user, save_user


class UserForm(ControlForm):
    password = forms.CharField(
        label="Password",
        required=False,
        strip=False,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text="A blank box changes nothing. A user without a password can own API tokens, but cannot log in.",
    )

    class Meta:
        labels = {"is_superuser": "Operator"}
        help_texts = {
            "username": "",
            "is_superuser": "Manages every tenant and user, and may run commands on this host.",
            "is_active": "Turn off to stop this user's logins and API tokens.",
        }


class UserFilterForm(FilterForm):
    q = forms.CharField(required=False, label="Name or email")

    lookups = {"q": ["username__icontains", "email__icontains"]}


import_module("django.contrib.auth.admin")  # It registers these two, and may not have been discovered yet.
# Rights follow from a role in a tenant, so Django's groups and permissions would grant nothing.
admin.site.unregister([User, Group])


@admin.register(User)
class UserAdmin(ControlAdmin[User]):
    section, kind = "Users", "user"
    lead = "A user sees the tenants that they are a member of. An operator sees everything."
    removal_warning = "The user's memberships and API tokens go too. Their changes stay in the history."
    form = UserForm
    filter_form = UserFilterForm
    ordering = ["username"]
    search_fields = ["username"]
    list_display = ["username", "email", "rights", "logged_in"]
    fieldsets = [
        (None, {"fields": ["username", "password", "is_superuser", "is_active"]}),
        ("Name and email", {"classes": ["collapse"], "fields": [("first_name", "last_name"), "email"]}),
    ]

    def has_view_permission(self, request: HttpRequest, obj: User | None = None) -> bool:
        return requester_of(request).is_operator

    def may_change(self, requester: Requester, row: User | None) -> bool:
        return requester.is_operator

    # Operators cannot take away their own rights, so one always remains.
    def has_delete_permission(self, request: HttpRequest, obj: User | None = None) -> bool:
        return obj != request.user and super().has_delete_permission(request, obj)

    def get_readonly_fields(self, request: HttpRequest, obj: User | None = None) -> list[str]:
        return ["is_superuser", "is_active"] if obj == request.user else []

    def panels(self, request: HttpRequest, row: User) -> Json:
        return {"memberships": row.memberships.select_related("tenant")}

    def save(self, request: HttpRequest, row: User, changes: Json) -> None:
        if changes.get("password") == "":
            del changes["password"]
        row.pk = save_user(requester_of(request).actor, row if row.pk else new_user(), changes).pk
        row.refresh_from_db()
        if "password" in changes and row == request.user:
            update_session_auth_hash(request, row)

    def delete_model(self, request: HttpRequest, obj: User) -> None:
        remove_user(requester_of(request).actor, obj)

    def rights(self, user: User) -> str:
        return badge("inactive" if not user.is_active else "operator" if user.is_superuser else "member")

    @admin.display(description="Last login", ordering="last_login")
    def logged_in(self, user: User) -> str:
        return ago(user.last_login)
