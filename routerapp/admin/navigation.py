"""The header's links: a row of sections, and under it the pages of the one that is open."""

from dataclasses import dataclass
from typing import Any

from django.contrib import admin
from django.urls import reverse

from routerapp.core.wire import Json

# Each section's models. A model that is in none has a section of its own, at the end.
_SECTIONS = {
    "Tenants": ("tenant",),
    "Servers": ("server", "libraryentry"),
    "Rules": ("rule",),
    "Approvals": ("approval",),
    "Access": ("key", "app", "membership", "user", "token"),
    "Audit": ("auditrow", "change", "toolusage"),
}


@dataclass(frozen=True)
class Link:
    name: str
    url: str
    is_current: bool


def navigation(context: Any) -> Json:
    """It has only the models that the user may list."""
    path, home = context["request"].path, reverse("admin:index")
    entries = [entry for app in context["available_apps"] for entry in app["models"]]
    links = {entry["model"]._meta.model_name: _link(entry, path) for entry in entries}
    grouped = {name: [links.pop(model) for model in models if model in links] for name, models in _SECTIONS.items()}
    grouped |= {link.name: [link] for link in links.values()}

    sections, open_pages = [Link("Home", home, path == home)], []
    for name, pages in grouped.items():
        is_open = any(page.is_current for page in pages)
        if pages:
            sections.append(Link(name, pages[0].url, is_open))
        if is_open and len(pages) > 1:
            open_pages = pages
    return {"sections": sections, "pages": open_pages}


def _link(entry: Json, path: str) -> Link:
    name: str = getattr(admin.site.get_model_admin(entry["model"]), "section", "") or entry["name"]
    return Link(name, entry["admin_url"], path.startswith(entry["admin_url"]))
