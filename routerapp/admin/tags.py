"""The `toolcrib` template library."""

from typing import Any

from django import template
from django.contrib import admin
from django.urls import reverse

from routerapp.admin import display, home
from routerapp.control.records.history import removed_tenants
from routerapp.core.wire import storable

register = template.Library()

for name in (
    *("account_badge", "address", "ago", "badge", "clipped", "duration", "moment", "pretty"),
    *("read_only", "rounded", "server_badge", "setting", "share", "thousands"),
):
    register.filter(getattr(display, name))
# Goes around whatever shows an upstream's text: a page with a lone surrogate in it cannot be encoded.
register.filter("encodable", storable)
# `mapping.items` would find a key named "items" first.
register.filter("pairs", lambda mapping: mapping.items())

for panel in (
    home.has_tenants,
    home.first_steps,
    home.last_day,
    home.awaiting_decision,
    home.needing_attention,
    home.failing_webhooks,
    home.recent_calls,
):
    register.simple_tag(panel)

register.simple_tag(removed_tenants)

_ORDER = (
    "tenant",
    "server",
    "libraryentry",
    "key",
    "app",
    "approval",
    "auditrow",
    "change",
    "membership",
    "user",
    "token",
)


@register.simple_tag(takes_context=True)
def sections(context: Any) -> list[tuple[str, str, bool]]:
    """The name and URL of each model that the user may list, and whether the page belongs to it."""
    models = {entry["model"]._meta.model_name: entry for app in context["available_apps"] for entry in app["models"]}
    links = [("Home", reverse("admin:index"), context["request"].path == reverse("admin:index"))]
    for entry in (models[name] for name in dict.fromkeys([*_ORDER, *models]) if name in models):
        name = getattr(admin.site.get_model_admin(entry["model"]), "section", entry["name"])
        links.append((name, entry["admin_url"], context["request"].path.startswith(entry["admin_url"])))
    return links
