"""A person's own page. Each panel is a function here and a template in `people/me/`."""

from typing import Any, cast

from django import forms
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.contrib.auth.views import PasswordChangeView
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Max
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse_lazy
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from routerapp.control.access.apps import revoke_app
from routerapp.control.access.keys import add_key, key_warnings, revoke_key, rotate_key
from routerapp.control.actor import Actor
from routerapp.control.edits import locked
from routerapp.control.moments import parse_moment
from routerapp.control.records.history import named_since
from routerapp.control.servers.accounts import all_own_json
from routerapp.control.snippets import Remote, snippets
from routerapp.core.wire import Json
from routerapp.submissions import showing_secret
from routerapp.web.login import OwnPasswordForm
from tenants.models import App, AuditRow, Key, Tenant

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
    user = _user(request)
    panels = _tenants(user, slug) | _keys(user) | _apps(user) | _accounts(user) | _calls(user)
    return render(request, "people/me.html", {"form": form, **panels})


def _tenants(user: User, slug: str) -> Json:
    usable = list(Tenant.objects.usable_by(user).only("slug", "name", "oauth").order_by("slug"))
    tenant = next((each for each in usable if each.slug == slug), usable[0] if usable else None)
    return {
        "tenants": usable,
        "tenant": tenant,
        "snippets": snippets(tenant.slug, tenant.endpoint_url, oauth=True) if tenant and tenant.oauth else [],
        # A viewer's, and those that have lapsed.
        "other_memberships": user.memberships.exclude(tenant__in=Tenant.objects.usable_by(user)).select_related(
            "tenant"
        ),
    }


def _keys(user: User) -> Json:
    return {"keys": user.keys.filter(revoked_at=None).select_related("tenant").order_by("-pk")}


def _apps(user: User) -> Json:
    return {"apps": user.apps.filter(revoked_at=None).select_related("tenant").order_by("-pk")}


def _accounts(user: User) -> Json:
    return {"accounts": all_own_json(user)}


def _calls(user: User) -> Json:
    newest = AuditRow.objects.aggregate(newest=Max("pk"))["newest"] or 0
    own = AuditRow.objects.filter(user=user.username, time__gte=named_since(user), pk__gt=newest - _CALLS_SEARCHED)
    rows = own.filter(tenant__in=Tenant.objects.usable_by(user)).defer("arguments", "error")
    return {"calls": rows[:_CALLS_SHOWN]}


@login_required
@require_POST
@never_cache
def key_add(request: HttpRequest, slug: str) -> HttpResponse:
    tenant, form = get_object_or_404(Tenant.objects.usable_by(request.user), slug=slug), KeyForm(request.POST)
    if form.is_valid():
        try:
            return _secret(request, *add_key(_actor(request), tenant, form.cleaned_data, _user(request)))
        except ValidationError as refusal:
            form.add_error("name", refusal.messages)
    return _page(request, slug, form)


@login_required
@require_POST
@never_cache
def key_rotate(request: HttpRequest, key_id: int) -> HttpResponse:
    key = get_object_or_404(Key, user=request.user, pk=key_id)
    try:
        with transaction.atomic():
            # A second tab must not replace the secret that the first one shows.
            if request.POST.get("public_id") != locked(key).public_id:
                raise ValidationError(f"The key {key} has been rotated already. A secret is shown only once.")
            secret = rotate_key(_actor(request), key)
    except ValidationError as refusal:
        messages.warning(request, " ".join(refusal.messages))
        return redirect("me")
    return _secret(request, key, secret)


@login_required
@require_POST
def key_revoke(request: HttpRequest, key_id: int) -> HttpResponse:
    key = get_object_or_404(Key, user=request.user, pk=key_id)
    revoke_key(_actor(request), key)
    messages.success(request, f"Revoked {key}.")
    return redirect("me")


@login_required
@require_POST
def app_revoke(request: HttpRequest, app_id: int) -> HttpResponse:
    app = get_object_or_404(App, user=request.user, pk=app_id)
    revoke_app(_actor(request), app)
    messages.success(request, f"Revoked {app}.")
    return redirect("me")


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


def _user(request: HttpRequest) -> User:
    return cast(User, request.user)


def _actor(request: HttpRequest) -> Actor:
    return Actor.of(_user(request), "web")
