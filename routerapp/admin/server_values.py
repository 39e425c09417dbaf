"""A server's headers and environment, as inline rows whose values are write-only."""

import re
from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest

from routerapp.admin.fields import CODE, SecretField
from routerapp.admin.requester import Requester, requester_of
from routerapp.catalog.masking import MASK
from tenants.models import EnvironmentValue, Header, Server


def may_reconnect(requester: Requester, server: Server | None) -> bool:
    """Whether the user may change how the server connects."""
    if server is None:
        return requester.manages()
    return requester.is_operator or (requester.manages(server.tenant_id) and not server.host_access)


class NameField(forms.CharField):
    def bound_data(self, data: Any, initial: Any) -> Any:
        """People paste a whole `Name: secret` line here."""
        return re.split("[:=]", data or "")[0]


class ValueForm(forms.ModelForm[Any]):
    name = NameField(widget=forms.TextInput({**CODE, "placeholder": "Name", "aria-label": "Name"}))
    value = SecretField()

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial["value"] = None
        if value := self.fields.get("value"):
            hint = "Unchanged" if self.instance.pk else "Value"
            value.widget.attrs |= {"placeholder": hint, "aria-label": "Value"}

    def _post_clean(self) -> None:
        """Control checks the whole mapping."""


class ValueFormSet(forms.BaseInlineFormSet[Any, Server, forms.ModelForm[Any]]):
    def mapping(self) -> dict[str, str]:
        """As control takes it, with the mask for each value that stays."""
        return {form.cleaned_data["name"]: _value_of(form) for form in self._kept()}

    def clean(self) -> None:
        if any(self.errors):
            return
        if len(self.mapping()) < len(self._kept()):
            raise forms.ValidationError("Two rows have the same name.")

    def _kept(self) -> list[forms.ModelForm[Any]]:
        return [form for form in self.forms if form.cleaned_data.get("name") and not form.cleaned_data.get("DELETE")]


def _value_of(form: forms.ModelForm[Any]) -> str:
    typed: str | None = form.cleaned_data["value"]
    if typed is None:
        return MASK if form.instance.pk else ""
    return typed


class ValueInline(admin.TabularInline[Any, Server]):
    form = ValueForm
    formset = ValueFormSet
    fields = ["name", "value"]
    template = "admin/tenants/server/values.html"

    def get_extra(self, request: HttpRequest, obj: Server | None = None, **kwargs: Any) -> int:
        return 0 if obj else 1

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """Whoever sees the server sees the names."""
        return True

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return may_reconnect(requester_of(request), obj)

    has_add_permission = has_delete_permission = has_change_permission


class HeaderInline(ValueInline):
    model = Header


class EnvironmentInline(ValueInline):
    model = EnvironmentValue
    verbose_name, verbose_name_plural = "variable", "environment"
