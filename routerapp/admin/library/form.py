"""An entry's form: a server's settings, and a row for each input."""

import json
from functools import cached_property
from typing import Any

from django import forms

from routerapp.admin.fields import CODE, ProseField
from routerapp.admin.servers.form import AbstractServerForm
from routerapp.control.versions import value_setting
from routerapp.core.wire import Json
from tenants.models import LibraryEntry


class InputForm(forms.Form):
    name = forms.CharField(widget=forms.TextInput({**CODE, "placeholder": "NAME", "aria-label": "Input"}))
    help = ProseField(
        required=False,
        widget=forms.Textarea({"rows": 1, "placeholder": "Help", "aria-label": "Help", "autocomplete": "off"}),
    )
    default = forms.CharField(
        required=False, strip=False, widget=forms.TextInput({**CODE, "placeholder": "Default", "aria-label": "Default"})
    )
    secret = forms.BooleanField(required=False, initial=True, widget=forms.CheckboxInput({"autocomplete": "off"}))
    optional = forms.BooleanField(required=False, widget=forms.CheckboxInput({"autocomplete": "off"}))

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        # The name is the one in `${input:NAME}`, and changes there.
        self.fields["name"].disabled = bool(self.initial)

    @property
    def declared(self) -> Json:
        given = self.cleaned_data
        default = given["default"] or ("" if given["optional"] else None)
        return {"help": given["help"], "secret": given["secret"], "default": default}


class InputRows(forms.BaseFormSet[InputForm]):
    """Its `initial` has the inputs that the page showed, whatever is stored by now."""

    def script_options(self) -> str:
        options = {"prefix": self.prefix, "addText": "Describe another input", "deleteText": "Remove"}
        return json.dumps({"name": f"#{self.prefix}", "options": options})

    def edits(self) -> dict[str, Json]:
        return {row.cleaned_data["name"]: row.declared for row in self.forms if row.has_changed()}

    def clean(self) -> None:
        names = [name for row in self.forms if (name := getattr(row, "cleaned_data", {}).get("name"))]
        if len(set(names)) < len(names):
            raise forms.ValidationError("Two rows have the same name.")


class EntryForm(AbstractServerForm):
    stored: LibraryEntry | None

    @property
    def may_reconnect(self) -> bool:
        return self.requester.is_operator

    @cached_property
    def input_rows(self) -> InputRows:
        rows: Any = forms.formset_factory(InputForm, InputRows, extra=0 if self.stored else 1)
        data = self.data if self.is_bound else None
        return rows(data, prefix="inputs", initial=self.baseline.shown.get("inputs", []))  # type: ignore[no-any-return]

    @property
    def changes(self) -> Json:
        edits = self._input_edits()
        return super().changes | ({"inputs": self._stored_inputs | edits} if edits else {})

    def shown_now(self) -> Json:
        rows = [{"name": name, **each, "optional": each["default"] == ""} for name, each in self._stored_inputs.items()]
        return super().shown_now() | {"inputs": rows}

    def clean(self) -> None:
        if not self.input_rows.is_valid():
            self.add_error(None, "Inputs: Correct the rows below.")
        super().clean()

    def refuse_conflicts(self) -> None:
        super().refuse_conflicts()
        for name, ours in self._input_edits().items():
            setting, theirs = value_setting("inputs", name), self._stored_inputs.get(name)
            if self.changed_elsewhere(setting) and theirs != ours:
                self.add_error(None, f"{name}: {self.conflict(setting, _in_words(theirs), _in_words(ours))}")

    def stored_names(self, field: str) -> list[str]:
        return list(getattr(self.stored, field)) if self.stored else []

    @property
    def _stored_inputs(self) -> dict[str, Json]:
        return dict(self.stored.inputs) if self.stored else {}

    def _input_edits(self) -> dict[str, Json]:
        return self.input_rows.edits() if self.input_rows.is_valid() else {}


def _in_words(declared: Json | None) -> str:
    if declared is None:
        return "removed"
    need = {None: "required", "": "optional"}.get(declared["default"], f'with the default "{declared["default"]}"')
    return f'"{declared["help"]}" ({"secret" if declared["secret"] else "not secret"}, {need})'
