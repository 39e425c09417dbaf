"""Who belongs to a tenant."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied, ValidationError
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, path

from routerapp.admin.base import TenantPartAdmin, page_url
from routerapp.admin.forms import ControlForm, tenant_field
from routerapp.admin.lists import TenantFilterForm
from routerapp.admin.requester import Requester, requester_of
from routerapp.control.access.invitations import invite
from routerapp.control.access.leaving import leaving_warnings, service_keys_left
from routerapp.control.access.members import remove_member, save_member
from routerapp.core.wire import Json
from tenants.models import Key, Membership, Role

_ROLE_HELP = "A member calls tools. A viewer only reads. An admin does both, and manages servers, keys and members."


def warn_of_service_keys(request: HttpRequest, user: User, keys: list[Key]) -> None:
    for warning in leaving_warnings(user.username, keys):
        messages.warning(request, warning)


class MemberForm(ControlForm):
    # Typed rather than picked, since a menu would name the people of other tenants.
    user = forms.ModelChoiceField(
        User.objects.all(),
        to_field_name="username",
        widget=forms.TextInput({"autocapitalize": "off"}),
        label="User name",
        error_messages={"invalid_choice": "Nobody has this user name. Invite them, or ask an operator to add them."},
    )

    class Meta:
        help_texts = {"role": _ROLE_HELP}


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
    q = forms.CharField(required=False, label="User")

    lookups = {**TenantFilterForm.lookups, "q": ["user__username__icontains"]}


@admin.register(Membership)
class MemberAdmin(TenantPartAdmin[Membership]):
    section, kind = "Members", "member"
    lead = "The people who use, read or manage a tenant."
    removal_warning = "The user's personal keys and apps in this tenant end for good. Service keys keep working."
    form = MemberForm
    filter_form = MemberFilterForm
    fields = ["user", "role"]
    list_display = ["user", "tenant", "role"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Membership]:
        return super().get_queryset(request).select_related("user")

    def get_urls(self) -> list[URLPattern]:
        route = path("invite/", self.admin_site.admin_view(self._invite), name="tenants_membership_invite")
        return [route, *super().get_urls()]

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
        if "role" in changes:
            row.role = save_member(requester_of(request).actor, row.tenant, row.user, changes["role"]).role
            warn_of_service_keys(request, row.user, service_keys_left(row.user, row.tenant))

    def response_change(self, request: HttpRequest, obj: Membership) -> HttpResponse:
        self.message_user(request, f"Saved the member {obj}.", "success")
        return redirect(page_url(obj.tenant))

    def delete_model(self, request: HttpRequest, obj: Membership) -> None:
        warn_of_service_keys(request, obj.user, remove_member(requester_of(request).actor, obj))

    def _invite(self, request: HttpRequest) -> HttpResponse:
        requester, template = requester_of(request), "admin/tenants/membership/invite.html"
        if not requester.manages():
            raise PermissionDenied
        chosen = {"tenant": request.GET["tenant"]} if "tenant" in request.GET else {}
        form = InvitationForm(requester, request.POST if request.method == "POST" else None, initial=chosen)
        if form.is_valid():
            tenant = form.cleaned_data["tenant"]
            try:
                link = invite(requester.actor, form.cleaned_data["user"], tenant, form.cleaned_data["role"])
            except ValidationError as refusal:
                form.add_error("user", ValidationError(refusal.messages))
            else:
                return self.render(request, template, title=f"{link.user} is invited", link=link, tenant=tenant)
        return self.render(request, template, title="Invite someone new", form=form)
