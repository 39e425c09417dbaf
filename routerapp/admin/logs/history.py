"""Who changed what."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet

from routerapp.admin.display import clipped
from routerapp.admin.lists import SearchBox
from routerapp.admin.logs.base import LogAdmin, LogFilterForm
from routerapp.control.records.names import changes_by, changes_of
from tenants.models import Change


class HistoryFilterForm(LogFilterForm):
    kind = SearchBox("kind", widget=forms.TextInput({"placeholder": "server, key, login, …"}))
    name = forms.CharField(required=False)
    actor = forms.CharField(required=False, label="Changed by")

    def narrow(self, rows: QuerySet[Any]) -> QuerySet[Any]:
        if name := self.cleaned_data["name"]:
            rows = rows.filter(changes_of(name))
        if actor := self.cleaned_data["actor"]:
            rows = rows.filter(changes_by(actor))
        return super().narrow(rows)


@admin.register(Change)
class ChangeAdmin(LogAdmin[Change]):
    section = "History"
    lead = "Every change to the configuration, and for operators every log-in. Secrets are left out."
    filter_form = HistoryFilterForm
    list_display = ["when", "change", "tenant_slug", "settings", "changed_by"]

    def change(self, row: Change) -> str:
        return clipped(str(row))

    @admin.display(description="Details")
    def settings(self, row: Change) -> str:
        if row.kind == "login":
            return clipped(", ".join(fact["new"] for fact in row.details.values()))
        return clipped(", ".join(row.details))

    def changed_by(self, row: Change) -> str:
        return f"{row.actor} ({row.via})" if row.actor else "—"
