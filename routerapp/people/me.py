"""A person's own page. Each panel is a template in `people/me/`."""

from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.contrib.auth.views import PasswordChangeView
from django.core.exceptions import ValidationError
from django.db.models import Max
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse_lazy
from django.views.decorators.cache import never_cache

from routerapp.control.access.apps import revoke_app
from routerapp.control.access.keys import add_key, key_warnings, revoke_key, rotate_key
from routerapp.control.approvals import held_calls_of, with_status
from routerapp.control.labels import clear_label, labels_of_person
from routerapp.control.moments import parse_moment
from routerapp.control.servers.accounts import all_own_json
from routerapp.control.snippets import Remote, snippets
from routerapp.core.errors import ToolcribError
from routerapp.core.statuses import CallStatus
from routerapp.core.wire import Json
from routerapp.people.actions import action, actor_of, back_to_me
from routerapp.store.logs import decision_on
from routerapp.submissions import showing_secret
from routerapp.web.login import OwnPasswordForm
from routerapp.web.pages import refusal_shown_on, user_of
from tenants.models import App, Approval, AuditRow, Key, Tenant
from tenants.models.base import is_operator

_CALLS_SHOWN = 20
# The log has no index by user, since each index slows every call.
_CALLS_SEARCHED = 100_000


class KeyForm(forms.Form):
    name = forms.CharField(label="Name", widget=forms.TextInput({"placeholder": "laptop", "autocapitalize": "none"}))
    expires_at = forms.TypedChoiceField(
        label="Expires",
        required=False,
        choices=[("", "Never"), ("30d", "In 30 days"), ("90d", "In 90 days"), ("365d", "In a year")],
        coerce=lambda span: parse_moment(span, ahead=True),
        empty_value=None,
    )
    read_only = forms.BooleanField(label="Only tools that read", required=False)


@login_required
@never_cache
def page(request: HttpRequest) -> HttpResponse:
    return _page(request, request.GET.get("tenant", ""), KeyForm())


def _page(request: HttpRequest, slug: str, form: KeyForm) -> HttpResponse:
    user = user_of(request)
    panels = {
        "waiting": with_status(held_calls_of(user), "pending"),
        "labels": labels_of_person(user),
        "keys": user.keys.filter(revoked_at=None).select_related("tenant").order_by("-pk"),
        "apps": user.apps.filter(revoked_at=None).select_related("tenant").order_by("-pk"),
        "accounts": all_own_json(user),
    }
    return render(request, "people/me.html", {"form": form, **panels, **_tenants(user, slug), **_calls(user)})


def _tenants(user: User, slug: str) -> Json:
    usable = list(Tenant.objects.usable_by(user).only("slug", "name", "oauth").order_by("slug"))
    tenant = next((each for each in usable if each.slug == slug), usable[0] if usable else None)
    # A viewer's, and those that have lapsed.
    others = list(user.memberships.exclude(tenant__in=Tenant.objects.usable_by(user)).select_related("tenant"))
    return {
        "tenants": usable,
        "tenant": tenant,
        # Each button carries it, so that the page comes back with the same tenant.
        "here": f"?tenant={tenant.slug}" if tenant and len(usable) > 1 else "",
        "snippets": snippets(tenant.slug, tenant.endpoint_url, oauth=True) if tenant and tenant.oauth else [],
        "is_lapsed_operator": user.is_superuser and not is_operator(user),
        "other_memberships": others,
    }


def _calls(user: User) -> Json:
    newest = AuditRow.objects.aggregate(newest=Max("pk"))["newest"] or 0
    own = AuditRow.objects.filter(user_id=user.pk, pk__gt=newest - _CALLS_SEARCHED)
    rows = own.filter(tenant__in=Tenant.objects.usable_by(user)).defer("arguments")[:_CALLS_SHOWN]
    held = held_calls_of(user).in_bulk([row.approval for row in rows if row.approval])
    return {"calls": [(row, _why(row, held.get(row.approval)), held.get(row.approval)) for row in rows]}


def _why(row: AuditRow, held: Approval | None) -> str:
    """A held call's own error is advice for the model, and stays as it was when the call was made."""
    if row.status != CallStatus.NEEDS_APPROVAL or not row.approval:
        return row.error
    return f"{held.reason if held else ''} {decision_on(row) or 'It is waiting.'}".strip()


@action
def key_add(request: HttpRequest, slug: str) -> HttpResponse:
    tenant, form = get_object_or_404(Tenant.objects.usable_by(request.user), slug=slug), KeyForm(request.POST)
    if form.is_valid():
        with refusal_shown_on(form, "name"):
            return _secret(request, *add_key(actor_of(request), tenant, form.cleaned_data, user_of(request)))
    return _page(request, slug, form)


@action
def key_rotate(request: HttpRequest, key_id: int) -> HttpResponse:
    key = get_object_or_404(Key, user=request.user, pk=key_id)
    try:
        secret = rotate_key(actor_of(request), key, shown_id=request.POST.get("public_id", ""))
    except ValidationError as refusal:
        messages.warning(request, " ".join(refusal.messages))
        return back_to_me(request)
    return _secret(request, key, secret)


@action
def key_revoke(request: HttpRequest, key_id: int) -> HttpResponse:
    key = get_object_or_404(Key, user=request.user, pk=key_id)
    revoke_key(actor_of(request), key)
    messages.success(request, f"Revoked {key}.")
    return back_to_me(request)


@action
def app_revoke(request: HttpRequest, app_id: int) -> HttpResponse:
    app = get_object_or_404(App, user=request.user, pk=app_id)
    revoke_app(actor_of(request), app)
    messages.success(request, f"Revoked {app}.")
    return back_to_me(request)


@action
def label_clear(request: HttpRequest) -> HttpResponse:
    shown = request.POST.get("label", ""), request.POST.get("call", "")
    try:
        label = clear_label(actor_of(request), labels_of_person(user_of(request)), *shown)
        messages.success(request, f"Cleared the label {label} of {label.key_name}.")
    except ToolcribError as refusal:
        messages.warning(request, str(refusal))
    return back_to_me(request)


class PasswordView(PasswordChangeView):
    form_class = OwnPasswordForm
    template_name = "people/password.html"
    success_url = reverse_lazy("me")

    def get_form_kwargs(self) -> dict[str, Any]:
        return super().get_form_kwargs() | {"via": "web"}

    def form_valid(self, form: Any) -> HttpResponse:
        messages.success(self.request, "Your password was changed.")
        return super().form_valid(form)


def _secret(request: HttpRequest, key: Key, secret: str) -> HttpResponse:
    """No redirect: the secret exists only in this response."""
    tenant = key.tenant
    context = {
        "key": key,
        "secret": secret,
        "warnings": key_warnings(key),
        "url": Remote.of(tenant.endpoint_url, secret, tenant.oauth).url,
        "snippets": snippets(tenant.slug, tenant.endpoint_url, secret, oauth=tenant.oauth),
    }
    return showing_secret(render(request, "people/secret.html", context), key)
