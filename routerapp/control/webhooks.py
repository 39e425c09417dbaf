"""Sets and removes the webhook that announces a tenant's approvals."""

import base64
import secrets
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError
from django.db import transaction

from routerapp.control.actor import Actor
from routerapp.control.edits import locked
from routerapp.control.records.history import record
from routerapp.core.timestamps import timestamp
from routerapp.core.wire import Json
from tenants.models import Tenant, Webhook

_LONGEST_URL = 2000


@transaction.atomic
def set_webhook(actor: Actor, tenant: Tenant, url: str) -> Webhook:
    """Always with a new secret, so that a former receiver cannot sign for the next."""
    actor.require_admin(locked(tenant))
    if len(url) > _LONGEST_URL or not _origin(url):
        raise ValidationError({"url": f"Give an http:// or https:// URL of up to {_LONGEST_URL} characters."})
    old = webhook_of(tenant)
    secret = "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
    fields = {"url": url, "secret": secret, "last_sent_at": None, "last_error": ""}
    webhook, _ = Webhook.objects.update_or_create(tenant=tenant, defaults=fields)
    details = {"origin": {"old": _origin(old.url) if old else None, "new": _origin(url)}}
    record(actor, tenant, "change" if old else "add", "webhook", tenant.slug, details)
    return webhook


@transaction.atomic
def remove_webhook(actor: Actor, tenant: Tenant) -> None:
    actor.require_admin(tenant)
    if webhook := webhook_of(locked(tenant)):
        record(actor, tenant, "remove", "webhook", tenant.slug, {"origin": {"old": _origin(webhook.url), "new": None}})
        webhook.delete()


def webhook_of(tenant: Tenant) -> Webhook | None:
    return Webhook.objects.filter(tenant=tenant).first()


def webhook_json(webhook: Webhook) -> Json:
    """Only the URL's origin, since the rest is often a secret."""
    return {
        "origin": _origin(webhook.url),
        "last_sent_at": timestamp(webhook.last_sent_at),
        "last_error": webhook.last_error,
    }


def _origin(text: str) -> str:
    """Empty if the text is not a URL."""
    try:
        url = urlsplit(text)
        is_url = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        return ""
    return (
        f"{url.scheme}://{url.netloc.rpartition('@')[2]}" if is_url and text.isprintable() and " " not in text else ""
    )
