"""Forms that only read what was typed. Whether it may be stored is for `routerapp.control` to say."""

from typing import Any, ClassVar

from django import forms
from django.contrib import admin
from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.utils.text import capfirst

from routerapp.admin.fields import SearchMenu
from routerapp.admin.requester import Requester
from routerapp.catalog.wire import Json
from tenants.models import Tenant

_LONGEST_MENU = 30


class ControlForm(forms.ModelForm[Any]):
    requester: ClassVar[Requester]

    @property
    def changes(self) -> Json:
        """Only what was edited, so that a value which the form cannot show exactly stays as it is."""
        names = self.cleaned_data if self.instance._state.adding else self.changed_data
        return {name: self.cleaned_data[name] for name in names if name != "tenant"}

    def _post_clean(self) -> None:
        if "tenant" in self.cleaned_data:
            self.instance.tenant = self.cleaned_data["tenant"]
        if self.requester.refusal:
            self._show(self.requester.refusal)

    def _show(self, refusal: ValidationError) -> None:
        for name, messages in ValidationError(refusal.update_error_dict({})).message_dict.items():
            if name in self.fields or name == NON_FIELD_ERRORS:
                self.add_error(name, ValidationError(messages))
            else:
                self.add_error(None, ValidationError([f"{capfirst(name)}: {message}" for message in messages]))


def tenant_field(foreign_key: Any, requester: Requester) -> "forms.ModelChoiceField[Tenant]":
    """The tenants that the user manages: a menu of a few, or a search among many."""
    managed = Tenant.objects.managed_by(requester.user)
    first = list(managed.values_list("pk", flat=True)[: _LONGEST_MENU + 1])
    widget = SearchMenu(foreign_key, admin.site) if len(first) > _LONGEST_MENU else forms.Select()
    field = forms.ModelChoiceField(managed, widget=widget, empty_label="Choose a tenant")
    field.initial = first[0] if len(first) == 1 else None
    return field
