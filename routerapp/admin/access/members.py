"""Who belongs to a tenant."""

import copy
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied, ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern
from django.utils import timezone

from routerapp.admin.base import TenantPartAdmin, page_url
from routerapp.admin.display import badge, barred_badge, clipped
from routerapp.admin.fields import LinesField
from routerapp.admin.forms import ControlForm, tenant_field
from routerapp.admin.lists import SearchBox, TenantFilterForm
from routerapp.admin.requester import Requester, requester_of
from routerapp.admin.rules.rights import provider_groups, rights_panel
from routerapp.control.access.invitations import invite
from routerapp.control.access.invitees import doubt_about
from routerapp.control.access.leaving import leaving_warnings, service_keys_left
from routerapp.control.access.members import hold_users_of, remove_member, save_member, set_groups
from routerapp.control.actor import Actor
from routerapp.control.edits import rolled_back
from routerapp.core.wire import Json
from routerapp.web.pages import posted, refusal_shown_on, warn
from tenants.models import Key, Membership, Role
from tenants.models.base import in_force

_ROLE_HELP = "A member calls tools. A viewer only reads. An admin does both, and manages servers, keys and members."


def warn_of_service_keys(request: HttpRequest, user: User, keys: list[Key]) -> None:
    warn(request, leaving_warnings(user.username, keys))


class MemberForm(ControlForm):
    # Typed rather than picked, since a menu would name the people of other tenants.
    user = forms.ModelChoiceField(
        User.objects.all(),
        to_field_name="username",
        widget=forms.TextInput({"autocapitalize": "off"}),
        label="User name",
        error_messages={"invalid_choice": "Nobody has this user name. Invite them, or ask an operator to add them."},
    )
    groups = LinesField(label="Groups given by hand", help_text="One to a line. This tenant's rules can name them.")

    class Meta:
        help_texts = {"role": _ROLE_HELP}

    def __init__(self, data: Any = None, *args: Any, instance: Any = None, **kwargs: Any) -> None:
        if instance and data is not None:
            hold_users_of(instance)
        super().__init__(data, *args, instance=instance, **kwargs)


class InvitationForm(forms.Form):
    user = forms.CharField(
        label="User name",
        widget=forms.TextInput({"autocapitalize": "off"}),
        help_text="One that nobody has yet. To replace a link that was not used, give the same name again.",
    )
    role = forms.ChoiceField(choices=Role.choices, initial=Role.MEMBER, help_text=_ROLE_HELP)

    def __init__(self, requester: Requester, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields = {"tenant": tenant_field(Membership._meta.get_field("tenant"), requester), **self.fields}


class MemberFilterForm(TenantFilterForm):
    q = SearchBox("user__username__icontains", label="User")


@admin.register(Membership)
class MemberAdmin(TenantPartAdmin[Membership]):
    section, kind = "Members", "member"
    lead = "The people who use, read or manage a tenant."
    removal_warning = "The user's personal keys and apps in this tenant end for good. Service keys keep working."
    form = MemberForm
    filter_form = MemberFilterForm
    fields = ["user", "role", "groups"]
    list_display = ["user", "tenant", "role", "all_groups", "state"]
    related = ("user__identity",)

    def get_urls(self) -> list[URLPattern]:
        return [self.route("invite", self._invite), *super().get_urls()]

    def get_readonly_fields(self, request: HttpRequest, obj: Membership | None = None) -> list[str]:
        return ["user"] if obj else []

    def panels(self, request: HttpRequest, row: Membership) -> Json:
        return {
            "rights": rights_panel(row, request.GET.get("q", "")),
            "provider_groups": provider_groups(row.user),
        }

    @admin.display(description="Groups")
    def all_groups(self, member: Membership) -> str:
        return clipped(", ".join(sorted({*member.groups, *provider_groups(member.user)})))

    @admin.display(description="Status")
    def state(self, member: Membership) -> str:
        has_lapsed = member.lapses_at is not None and member.lapses_at <= timezone.now()
        return barred_badge(member.user) or badge("lapsed" if has_lapsed else "active")

    def history_filter(self, row: Any) -> dict[str, str]:
        return {**super().history_filter(row), "name": row.user.username}

    def check_changes(self, requester: Requester, row: Membership, changes: Json) -> list[str]:
        user = row.user if row.pk else changes["user"]
        if row.pk is None and row.tenant.memberships.filter(user=user).exists():
            raise ValidationError({"user": f"{user} is already a member of {row.tenant}."})
        with rolled_back():
            _save_changes(requester.actor, copy.copy(row), user, changes)
        if row.pk:
            return _last_admin_warnings(row) if changes.get("role", Role.ADMIN) != Role.ADMIN else []
        doubt = doubt_about(requester.actor, user, row.tenant)
        return [doubt] if doubt else []

    def save(self, request: HttpRequest, row: Membership, changes: Json) -> None:
        if row.pk is None:
            row.user = changes["user"]
        _save_changes(requester_of(request).actor, row, row.user, changes)
        if "role" in changes:
            row.role = changes["role"]
            warn_of_service_keys(request, row.user, service_keys_left(row.user, row.tenant))

    def response_add(self, request: HttpRequest, obj: Membership, post_url_continue: str | None = None) -> HttpResponse:
        messages.success(request, f"Saved the member {obj}.")
        return redirect(page_url(obj.tenant))

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        warnings, *rest = super().get_deleted_objects(objs, request)
        return [*_last_admin_warnings(objs[0]), *warnings], *rest

    def delete_model(self, request: HttpRequest, obj: Membership) -> None:
        warn_of_service_keys(request, obj.user, remove_member(requester_of(request).actor, obj))

    def _invite(self, request: HttpRequest) -> HttpResponse:
        requester, template = requester_of(request), "admin/tenants/membership/invite.html"
        if not requester.manages():
            raise PermissionDenied
        chosen = {"tenant": request.GET["tenant"]} if "tenant" in request.GET else {}
        form = InvitationForm(requester, posted(request), initial=chosen)
        if form.is_valid():
            tenant = form.cleaned_data["tenant"]
            with refusal_shown_on(form, "user"):
                link = invite(requester.actor, form.cleaned_data["user"], tenant, form.cleaned_data["role"])
                return self.render(request, template, title=f"{link.user} is invited", link=link, tenant=tenant)
        return self.render(request, template, title="Invite someone new", form=form)


def _last_admin_warnings(member: Membership) -> list[str]:
    admins = member.tenant.memberships.filter(in_force(), role=Role.ADMIN, user__is_active=True)
    if list(admins.values_list("pk", flat=True)[:2]) != [member.pk]:
        return []
    return [f"{member.user} is the last admin of {member.tenant}. After this, only an operator can manage it."]


def _save_changes(actor: Actor, member: Membership, user: User, changes: Json) -> None:
    # Groups first: an admin who gives up their own role can change nothing after that.
    if member.pk and "groups" in changes:
        set_groups(actor, member, changes["groups"])
    if "role" in changes:
        # The form asks for any confirmation.
        saved = save_member(actor, member.tenant, user, changes["role"], confirm=True)
        if member.pk is None:
            set_groups(actor, saved, changes["groups"])
