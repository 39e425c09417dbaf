"""A server's headers and environment, as rows whose values are write-only."""

import json
import re
from typing import Any

from django import forms

from routerapp.admin.fields import CODE, SecretField
from routerapp.admin.forms import KeepingBoundField
from routerapp.admin.requester import Requester
from routerapp.core.masking import MASK
from tenants.models import Server


def may_reconnect(requester: Requester, server: Server | None) -> bool:
    """Whether the user may change how the server connects."""
    if server is None:
        return requester.manages()
    return requester.is_operator or (requester.manages(server.tenant_id) and not server.host_access)


class NameField(forms.CharField):
    def bound_data(self, data: Any, initial: Any) -> Any:
        """People paste a whole `Name: secret` line here."""
        return re.split("[:=]", data or "")[0]


class ValueForm(forms.Form):
    bound_field_class = KeepingBoundField

    name = NameField(widget=forms.TextInput({**CODE, "placeholder": "Name", "aria-label": "Name"}))
    value = SecretField()

    def __init__(self, requester: Requester, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.requester = requester
        hint = "Unchanged" if self.initial else "Value"
        self.fields["value"].widget.attrs |= {"placeholder": hint, "aria-label": "Value"}


class ValueRows(forms.BaseFormSet[ValueForm]):
    """Its `initial` has the names that the page showed, whatever is stored by now."""

    @property
    def title(self) -> str:
        return "Headers" if self.prefix == "headers" else "Environment"

    def script_options(self) -> str:
        """For the admin's inlines.js, which adds and removes rows."""
        add = f"Add another {'Header' if self.prefix == 'headers' else 'Variable'}"
        options = {"prefix": self.prefix, "addText": add, "deleteText": "Remove"}
        return json.dumps({"name": f"#{self.prefix}", "options": options})

    def edits(self) -> dict[str, str | None]:
        """The new value of each name whose row was edited. None removes it."""
        edits: dict[str, str | None] = {row.initial["name"]: None for row in self.forms if row.initial}
        for row in self._kept():
            name, typed = row.cleaned_data["name"], row.cleaned_data["value"]
            if typed is not None or not row.initial:
                edits[name] = typed or ""
            elif name == row.initial["name"]:
                del edits[name]
            else:
                edits[name] = MASK
        return edits

    def clean(self) -> None:
        if any(self.errors):
            return
        if len({row.cleaned_data["name"] for row in self._kept()}) < len(self._kept()):
            raise forms.ValidationError("Two rows have the same name.")

    def _kept(self) -> list[ValueForm]:
        return [row for row in self.forms if row.cleaned_data.get("name") and not row.cleaned_data.get("DELETE")]


def value_rows(requester: Requester, field: str, names: list[str], data: Any, blank_rows: int) -> Any:
    rows = forms.formset_factory(ValueForm, ValueRows, extra=blank_rows, can_delete=True)
    return rows(data, prefix=field, initial=[{"name": name} for name in names], form_kwargs={"requester": requester})
