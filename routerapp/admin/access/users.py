"""The people who log in. Only an operator sees these pages, except the one for a user's own password."""

from importlib import import_module
from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.models import Group, User
from django.contrib.auth.views import PasswordChangeView
from django.core.exceptions import ValidationError
from django.db.models import BooleanField, ExpressionWrapper, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, reverse_lazy

from routerapp.admin.access.members import warn_of_service_keys
from routerapp.admin.base import ControlAdmin, page_url
from routerapp.admin.display import ago, badge
from routerapp.admin.fields import PasswordField
from routerapp.admin.forms import ControlForm
from routerapp.admin.lists import FilterForm
from routerapp.admin.requester import Requester, requester_of
from routerapp.control.access.leaving import service_keys_left
from routerapp.control.access.users import (
    current_locks,
    new_user,
    remove_user,
    save_user,
    unlock_user,
)
from routerapp.control.edits import locked, rolled_back
from routerapp.core.wire import Json
from routerapp.web.login import OwnPasswordForm


class UserForm(ControlForm):
    password = PasswordField(
        label="Password",
        help_text="A blank box changes nothing. A user without a password can own API tokens, but cannot log in.",
    )

    class Meta:
        labels = {"is_superuser": "Operator"}
        help_texts = {
            "username": "",
            "is_superuser": "Manages every tenant and user, and may run commands on this host.",
            "is_active": "Turn off to stop this user's logins and API tokens, and end their keys and apps for good.",
        }


class OwnPasswordView(PasswordChangeView):
    """Replaces the admin's own, whose form saves without recording a change."""

    form_class = OwnPasswordForm
    template_name = "admin/password.html"
    success_url = reverse_lazy("admin:password_change_done")

    def get_context_data(self, **kwargs: Any) -> Json:
        return admin.site.each_context(self.request) | super().get_context_data(**kwargs)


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
    removal_warning = (
        "The user's memberships, API tokens, personal keys and apps go too. Their calls and changes stay on record."
    )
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

    def get_urls(self) -> list[URLPattern]:
        return [self.row_route("unlock", self._unlock), *super().get_urls()]

    def get_queryset(self, request: HttpRequest) -> QuerySet[User]:
        is_locked = Q(username__in={lock.username for lock in current_locks()})
        return super().get_queryset(request).annotate(is_locked=ExpressionWrapper(is_locked, BooleanField()))

    # Operators cannot take away their own rights.
    def has_delete_permission(self, request: HttpRequest, obj: User | None = None) -> bool:
        return obj != request.user and super().has_delete_permission(request, obj)

    def get_readonly_fields(self, request: HttpRequest, obj: User | None = None) -> list[str]:
        return ["is_superuser", "is_active"] if obj == request.user else []

    def panels(self, request: HttpRequest, row: User) -> Json:
        return {"memberships": row.memberships.select_related("tenant"), "locks": current_locks(row.username)}

    def check_changes(self, requester: Requester, row: User, changes: Json) -> None:
        with rolled_back():
            save_user(requester.actor, locked(row) if row.pk else new_user(), changes)

    def save(self, request: HttpRequest, row: User, changes: Json) -> None:
        row.pk = save_user(requester_of(request).actor, row if row.pk else new_user(), changes).pk
        row.refresh_from_db()
        warn_of_service_keys(request, row, service_keys_left(row))
        if "password" in changes and row == request.user:
            update_session_auth_hash(request, row)

    def delete_view(self, request: HttpRequest, object_id: str, extra_context: Json | None = None) -> HttpResponse:
        try:
            return super().delete_view(request, object_id, extra_context)
        except ValidationError as refusal:  # two operators have removed each other at once
            self.message_user(request, " ".join(refusal.messages), "error")
            return redirect("admin:auth_user_changelist")

    def delete_model(self, request: HttpRequest, obj: User) -> None:
        warn_of_service_keys(request, obj, remove_user(requester_of(request).actor, obj))

    def rights(self, user: User) -> str:
        return badge("inactive" if not user.is_active else "operator" if user.is_superuser else "member")

    @admin.display(description="Last login", ordering="last_login")
    def logged_in(self, user: Any) -> str:
        return badge("locked_out") if user.is_locked else ago(user.last_login)

    def _unlock(self, request: HttpRequest, user: User) -> HttpResponse:
        unlock_user(requester_of(request).actor, user)
        self.message_user(request, f"{user} can log in again.", "success")
        return redirect(page_url(user))
