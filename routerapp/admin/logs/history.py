"""Who changed what."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Q, QuerySet

from routerapp.admin.display import clipped
from routerapp.admin.logs.base import LogAdmin, LogFilterForm
from routerapp.control.records.history import of_server
from tenants.models import Change


class HistoryFilterForm(LogFilterForm):
    kind = forms.CharField(required=False, widget=forms.TextInput({"placeholder": "server, key, …"}))
    name = forms.CharField(required=False)
    actor = forms.CharField(required=False, label="Changed by")

    lookups = {"kind": ["kind"], "actor": ["actor"]}

    def narrow(self, rows: QuerySet[Any]) -> QuerySet[Any]:
        if name := self.cleaned_data["name"]:
            rows = rows.filter(of_server(name, "name") | (Q(name=name) & ~Q(kind="server")))
        return super().narrow(rows)


@admin.register(Change)
class ChangeAdmin(LogAdmin[Change]):
    section = "History"
    lead = "Every change to the configuration, from the admin, the API or the command line. Secrets are left out."
    filter_form = HistoryFilterForm
    list_display = ["when", "change", "tenant_slug", "settings", "changed_by"]

    def change(self, row: Change) -> str:
        return clipped(str(row))

    def settings(self, row: Change) -> str:
        return clipped(", ".join(row.details))

    def changed_by(self, row: Change) -> str:
        return f"{row.actor} ({row.via})"
