"""The page of the webhook that announces a tenant's approvals."""

from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from routerapp.admin.base import ControlAdmin, page_url
from routerapp.admin.fields import UrlField
from routerapp.admin.forms import KeepingBoundField
from routerapp.admin.requester import Requester, requester_of
from routerapp.control.edits import locked
from routerapp.control.versions import version_of
from routerapp.control.webhooks import remove_webhook, set_webhook, webhook_json, webhook_of
from routerapp.core.wire import Json
from routerapp.submissions import showing_secret
from tenants.models import Tenant, Webhook


class WebhookForm(forms.Form):
    bound_field_class = KeepingBoundField

    url = UrlField(
        "https://hooks.example.com/toolcrib",
        label="URL",
        help_text="Stored encrypted. Saving makes a new signing secret.",
    )

    def __init__(self, requester: Requester, tenant: Tenant, data: Any) -> None:
        super().__init__(data)
        self.requester, self._stored = requester, webhook_of(tenant)
        self.version = version_of([self._stored] if self._stored else [])

    def clean(self) -> None:
        if self._stored and self.data.get("version", self.version) != self.version:
            raise ValidationError(
                f"The webhook was set to {webhook_json(self._stored)['origin']} while this page was open. "
                "Send this form again to replace or remove it, which ends its signing secret."
            )


def webhook_panel(tenant: Tenant) -> Json | None:
    webhook = webhook_of(tenant)
    return webhook_json(webhook) | {"last_sent_at": webhook.last_sent_at} if webhook else None


def webhook_page(pages: ControlAdmin[Tenant], request: HttpRequest, tenant: Tenant) -> HttpResponse:
    requester, made = requester_of(request), None
    if request.method != "POST":
        return _render(pages, request, tenant, WebhookForm(requester, tenant, None), made)
    with transaction.atomic():
        form = WebhookForm(requester, locked(tenant), request.POST)
        if form.is_valid() and "_remove" in request.POST:
            remove_webhook(requester.actor, tenant)
            messages.success(request, "Removed the webhook.")
            return redirect(page_url(tenant))
        if form.is_valid():
            try:
                made = set_webhook(requester.actor, tenant, form.cleaned_data["url"])
            except ValidationError as refusal:
                form.add_error(None, refusal)
    return _render(pages, request, tenant, form, made)


def _render(
    pages: ControlAdmin[Tenant], request: HttpRequest, tenant: Tenant, form: WebhookForm, made: Webhook | None
) -> HttpResponse:
    context = {"original": tenant, "form": form, "secret": made and made.secret, "webhook": webhook_panel(tenant)}
    response = pages.render(request, "admin/tenants/tenant/webhook.html", title="Approval webhook", **context)
    return showing_secret(response, made) if made else response
