"""The people who log in. Only an operator sees these pages, except the one for a user's own password."""

from importlib import import_module
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.models import Group, User
from django.contrib.auth.views import PasswordChangeView
from django.core.exceptions import ValidationError
from django.db.models import BooleanField, ExpressionWrapper, Prefetch, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, reverse_lazy
from django.utils.html import format_html_join

from routerapp.admin.access.members import warn_of_service_keys
from routerapp.admin.base import ControlAdmin
from routerapp.admin.display import ago, badge, barred_badge
from routerapp.admin.fields import PasswordField
from routerapp.admin.forms import ControlForm
from routerapp.admin.lists import FilterForm, SearchBox
from routerapp.admin.requester import Requester, requester_of
from routerapp.control.access.invitees import doubt_about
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
from routerapp.web.login import OwnPasswordForm, revoke_keys_field
from tenants.models import Invitee, Membership, SecondFactor
from tenants.models.base import in_force, is_operator, is_suspended, operator_lapses_at


class UserForm(ControlForm):
    password = PasswordField(
        label="Password",
        help_text="A new password ends the user's sessions and API tokens. A blank box changes nothing.",
    )
    revoke_keys = revoke_keys_field("Revoke this user's keys, apps and API tokens")
    reset_second_factor = forms.BooleanField(
        label="Reset this user's second factor",
        required=False,
        help_text="Ends their sessions, and lets them set up a new one. First make sure who is asking.",
    )

    class Meta:
        labels = {"is_superuser": "Operator"}
        help_texts = {
            "username": "",
            "is_superuser": "Manages every tenant and user, and may run commands on this host.",
            "is_active": "Turn off to stop this user's logins, and end their sessions, tokens, keys and apps for good.",
        }


class OwnPasswordView(PasswordChangeView):
    """Replaces the admin's own, whose form saves without recording a change."""

    form_class = OwnPasswordForm
    template_name = "admin/password.html"
    success_url = reverse_lazy("admin:password_change_done")

    def get_context_data(self, **kwargs: Any) -> Json:
        return admin.site.each_context(self.request) | super().get_context_data(**kwargs)


class UserFilterForm(FilterForm):
    q = SearchBox("username__icontains", "email__icontains", label="Name or email")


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

    def get_fieldsets(self, request: HttpRequest, obj: User | None = None) -> Any:
        password = ["password", "revoke_keys"] if obj else ["password"]
        if obj and obj != request.user:
            password.append("reset_second_factor")
        return [
            (None, {"fields": ["username", *password, "is_superuser", "is_active"]}),
            ("Name and email", {"classes": ["collapse"], "fields": [("first_name", "last_name"), "email"]}),
        ]

    def has_view_permission(self, request: HttpRequest, obj: User | None = None) -> bool:
        return requester_of(request).is_operator

    def may_change(self, requester: Requester, row: User | None) -> bool:
        return requester.is_operator

    def get_urls(self) -> list[URLPattern]:
        return [self.row_button("unlock", self._unlock), *super().get_urls()]

    def get_queryset(self, request: HttpRequest) -> QuerySet[User]:
        is_locked = Q(username__in={lock.username for lock in current_locks()})
        counting = Prefetch("memberships", Membership.objects.filter(in_force()), to_attr="memberships_in_force")
        users = super().get_queryset(request).prefetch_related("identity", counting)
        return users.annotate(is_locked=ExpressionWrapper(is_locked, BooleanField()))

    # Operators cannot take away their own rights.
    def has_delete_permission(self, request: HttpRequest, obj: User | None = None) -> bool:
        return obj != request.user and super().has_delete_permission(request, obj)

    def get_readonly_fields(self, request: HttpRequest, obj: User | None = None) -> list[str]:
        return ["is_superuser", "is_active"] if obj == request.user else []

    def panels(self, request: HttpRequest, row: User) -> Json:
        return {
            "memberships": row.memberships.select_related("tenant"),
            "locks": current_locks(row.username),
            "second_factor": SecondFactor.objects.filter(user=row).first(),
            "invitee": Invitee.objects.filter(user=row).first(),
            "is_suspended": is_suspended(row),
            "operator_lapses_at": operator_lapses_at(row),
        }

    def check_changes(self, requester: Requester, row: User, changes: Json) -> list[str]:
        with rolled_back():
            save_user(requester.actor, locked(row) if row.pk else new_user(), changes | {"confirm": True})
        doubt = doubt_about(requester.actor, row, None) if row.pk and changes.get("is_superuser") else None
        return [doubt] if doubt else []

    def save(self, request: HttpRequest, row: User, changes: Json) -> None:
        confirmed = changes | {"confirm": True}  # the form has asked
        row.pk = save_user(requester_of(request).actor, row if row.pk else new_user(), confirmed).pk
        row.refresh_from_db()
        warn_of_service_keys(request, row, service_keys_left(row))
        if "password" in changes and row == request.user:
            update_session_auth_hash(request, row)

    def delete_view(self, request: HttpRequest, object_id: str, extra_context: Json | None = None) -> HttpResponse:
        try:
            return super().delete_view(request, object_id, extra_context)
        except ValidationError as refusal:  # two operators have removed each other at once
            messages.error(request, " ".join(refusal.messages))
            return redirect("admin:auth_user_changelist")

    def delete_model(self, request: HttpRequest, obj: User) -> None:
        warn_of_service_keys(request, obj, remove_user(requester_of(request).actor, obj))

    def rights(self, user: Any) -> str:
        roles = ["operator"] if is_operator(user) else sorted({member.role for member in user.memberships_in_force})
        return barred_badge(user) or format_html_join(" ", "{}", ([badge(role)] for role in roles or ["no_role"]))

    @admin.display(description="Last login", ordering="last_login")
    def logged_in(self, user: Any) -> str:
        return badge("locked_out") if user.is_locked else ago(user.last_login)

    def _unlock(self, request: HttpRequest, user: User) -> str:
        unlock_user(requester_of(request).actor, user)
        return f"{user} can log in again."
