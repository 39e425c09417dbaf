"""The page of the webhook that announces a tenant's approvals."""

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from routerapp.admin.base import ControlAdmin, page_url
from routerapp.admin.requester import requester_of
from routerapp.catalog.wire import Json
from routerapp.control.webhooks import remove_webhook, set_webhook, webhook_json, webhook_of
from tenants.models import Tenant


class WebhookForm(forms.Form):
    url = forms.CharField(
        label="URL",
        widget=forms.TextInput({"placeholder": "https://hooks.example.com/toolcrib", "autocomplete": "off"}),
        help_text="Stored encrypted. Saving makes a new signing secret.",
    )


def webhook_panel(tenant: Tenant) -> Json | None:
    webhook = webhook_of(tenant)
    return webhook_json(webhook) | {"last_sent_at": webhook.last_sent_at} if webhook else None


def webhook_page(pages: ControlAdmin[Tenant], request: HttpRequest, tenant: Tenant) -> HttpResponse:
    actor, secret = requester_of(request).actor, ""
    if "_remove" in request.POST:
        remove_webhook(actor, tenant)
        messages.success(request, "Removed the webhook.")
        return redirect(page_url(tenant))
    form = WebhookForm(request.POST or None)
    if form.is_valid():
        try:
            secret = set_webhook(actor, tenant, form.cleaned_data["url"]).secret
        except ValidationError as refusal:
            form.add_error(None, refusal)
    context = {"original": tenant, "form": form, "secret": secret, "webhook": webhook_panel(tenant)}
    return pages.render(request, "admin/tenants/tenant/webhook.html", title="Approval webhook", **context)
