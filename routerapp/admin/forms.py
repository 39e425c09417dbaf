"""Forms that save only what the person changed, and ask `routerapp.control` in `clean()` whether it may be stored."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, ClassVar

from cryptography.fernet import InvalidToken
from django import forms
from django.contrib import admin
from django.core import signing
from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db.models import Model
from django.utils.safestring import SafeString
from django.utils.text import capfirst

from routerapp.admin.fields import HidesSecrets, SearchMenu, SecretField
from routerapp.admin.requester import Requester
from routerapp.control.edits import locked
from routerapp.control.versions import fingerprints
from routerapp.core.masking import MASK
from routerapp.core.masking.settings import mask_setting
from routerapp.core.wire import Json
from routerapp.submissions import cipher
from tenants.models import Tenant

_LONGEST_MENU = 30
_BASELINE = "_baseline"


class KeepingBoundField(forms.BoundField):
    """A refused form carries each typed secret in a hidden input, encrypted for the session of `form.requester`."""

    form: Any

    @property
    def data(self) -> Any:
        posted, kept = super().data, self.form.data.get(f"{self.html_name}_kept")
        if not kept or not isinstance(self.field, HidesSecrets):
            return posted
        try:
            return self.field.restore(posted, cipher(self.form.requester.session_key).decrypt(kept.encode()).decode())
        except InvalidToken:
            return self.field.restore(posted, None)

    def as_widget(self, widget: Any = None, attrs: Any = None, only_initial: bool = False) -> SafeString:
        # After Back, a browser would otherwise put old values into a new page, where they would count as edits.
        attrs = {"autocomplete": self.field.widget.attrs.get("autocomplete", "off"), **(attrs or {})}
        typed = self.data if isinstance(self.field, HidesSecrets) else None
        if not typed or not isinstance(typed, str):
            return super().as_widget(widget, attrs, only_initial)
        if isinstance(self.field, SecretField):
            attrs["placeholder"] = "Kept as you typed it"
        kept = cipher(self.form.requester.session_key).encrypt(typed.encode()).decode()
        hidden = forms.HiddenInput().render(f"{self.html_name}_kept", kept)
        return super().as_widget(widget, attrs, only_initial) + hidden


@dataclass
class Baseline:
    """What a page showed when it was opened. It travels in the form, signed, and holds no secret."""

    shown: Json = field(default_factory=dict)
    fingerprints: dict[str, str] = field(default_factory=dict)
    # The consequences that the person has been told of.
    warned: list[str] = field(default_factory=list)

    @classmethod
    def posted(cls, data: Any, model: type[Model], row: Model | None) -> "Baseline | None":
        try:
            return cls(**signing.loads(data.get(_BASELINE, ""), salt=_salt(model, row)))
        except signing.BadSignature:
            return None


def _salt(model: type[Model], row: Model | None) -> str:
    return f"toolcrib.baseline.{model._meta.label}.{row and row.pk}"


class ControlForm(forms.ModelForm[Any]):
    bound_field_class = KeepingBoundField
    requester: ClassVar[Requester]
    # Raises what saving would, and returns what the person must agree to first.
    check: ClassVar[Callable[[Any, Json], list[str] | None]]
    asks_to_confirm = False

    def __init__(self, data: Any = None, *args: Any, instance: Model | None = None, **kwargs: Any) -> None:
        if instance and data is not None:
            # Nothing can then change between the comparison and the save. `check` reports a row that is gone.
            with suppress(ValidationError):
                instance = locked(instance)
        self.stored = instance
        super().__init__(data, *args, instance=instance and self.as_shown(instance), **kwargs)  # type: ignore[misc]

    def as_shown(self, row: Any) -> Any:
        return row

    @property
    def changes(self) -> Json:
        """Only what was edited on the page. A secret's blank box keeps the stored secret."""
        names = self.changed_data if self.stored else self.cleaned_data
        return {
            name: self.cleaned_data[name]
            for name in names
            if name != "tenant" and not (isinstance(self.fields[name], SecretField) and self.cleaned_data[name] is None)
        }

    @cached_property
    def baseline(self) -> Baseline:
        if posted := Baseline.posted(self.data, type(self.instance), self.stored):
            return posted
        return Baseline(self.shown_now(), dict(self._fingerprints)) if self.stored else Baseline()

    def baseline_input(self) -> SafeString:
        return forms.HiddenInput().render(
            _BASELINE, signing.dumps(asdict(self.baseline), salt=_salt(type(self.instance), self.stored), compress=True)
        )

    def shown_now(self) -> Json:
        shown = {name: self._current(name) for name in self.fields if name in self._fingerprints}
        return dict(json.loads(json.dumps(shown, default=str)))

    def get_initial_for_field(self, field: forms.Field, field_name: str) -> Any:
        if self.is_bound and field_name in self.baseline.shown and self.changed_elsewhere(field_name):
            return self.instance._meta.get_field(field_name).to_python(self.baseline.shown[field_name])
        return super().get_initial_for_field(field, field_name)

    def changed_elsewhere(self, setting: str) -> bool:
        return self.baseline.fingerprints.get(setting) != self._fingerprints.get(setting)

    def conflict(self, setting: str, theirs: str, ours: str) -> str:
        """The refusal's text. The page has then shown the other change, so saving again replaces it."""
        self.baseline.fingerprints.pop(setting, None)
        if setting in self._fingerprints:
            self.baseline.fingerprints[setting] = self._fingerprints[setting]
        return (
            f"This was changed elsewhere while the page was open. It is now {theirs}, and you entered {ours}. "
            "Save again to store yours, or open the page afresh to keep the other."
        )

    def clean(self) -> None:
        if "tenant" in self.cleaned_data:
            self.instance.tenant = self.cleaned_data["tenant"]
        self.refuse_conflicts()
        if self.errors:
            return
        try:
            consequences = type(self).check(self.instance, self.changes) or []
        except ValidationError as refusal:
            self.show_refusal(refusal)
            return
        if consequences and consequences != self.baseline.warned:
            self.baseline.warned, self.asks_to_confirm = consequences, True
            raise ValidationError([*consequences, "Nothing is saved yet. Save again to go ahead."])

    def refuse_conflicts(self) -> None:
        if self.data.get(_BASELINE) and not Baseline.posted(self.data, type(self.instance), self.stored):
            self.add_error(None, "This page is out of date. Saving again stores every value as it is shown here.")
        for name in self.changed_data:
            if name not in self.cleaned_data or not self.changed_elsewhere(name):
                continue
            current, typed = self._current(name), self.cleaned_data[name]
            if self.fields[name].has_changed(current, self[name].data):
                if isinstance(self.fields[name], SecretField):
                    values = [MASK if secret else "blank" for secret in (getattr(self.stored, name), typed)]
                else:
                    values = [_in_words(current), _in_words(typed and mask_setting(name, typed))]
                self.baseline.shown[name] = self.shown_now()[name]
                self.add_error(name, self.conflict(name, *values))

    def _post_clean(self) -> None:
        """Control has validated the row, and will build it."""

    @cached_property
    def _fingerprints(self) -> dict[str, str]:
        return fingerprints(self.stored) if self.stored else {}

    def _current(self, name: str) -> Any:
        is_secret = isinstance(self.fields[name], SecretField)
        return None if is_secret else super().get_initial_for_field(self.fields[name], name)

    def show_refusal(self, refusal: ValidationError) -> None:
        for name, messages in ValidationError(refusal.update_error_dict({})).message_dict.items():
            if name in self.fields or name == NON_FIELD_ERRORS:
                self.add_error(name, ValidationError(messages))
            else:
                self.add_error(None, ValidationError([f"{capfirst(name)}: {message}" for message in messages]))


def _in_words(value: Any) -> str:
    if value is None or value == "":
        return "blank"
    return json.dumps(value, default=str, ensure_ascii=False)


def tenant_field(foreign_key: Any, requester: Requester) -> "forms.ModelChoiceField[Tenant]":
    """The tenants that the user manages: a menu of a few, or a search among many."""
    managed = Tenant.objects.managed_by(requester.user)
    first = list(managed.values_list("pk", flat=True)[: _LONGEST_MENU + 1])
    widget = SearchMenu(foreign_key, admin.site) if len(first) > _LONGEST_MENU else forms.Select()
    field = forms.ModelChoiceField(managed, widget=widget, empty_label="Choose a tenant")
    field.initial = first[0] if len(first) == 1 else None
    return field
