"""List pages, narrowed by a form. The stock filters would name every tenant and count every row."""

from typing import Any, ClassVar

from django import forms
from django.contrib.admin.views.main import ChangeList
from django.db.models import Q, QuerySet
from django.http import HttpRequest

from tenants.models import Tenant

_SUGGESTED_TENANTS = 30


def menu(choices: Any) -> forms.ChoiceField:
    return forms.ChoiceField(choices=[("", "any"), *choices], required=False)


class FilterForm(forms.Form):
    """`lookups` maps a field to the lookups that its value may match."""

    lookups: ClassVar[dict[str, list[str]]] = {}

    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request.GET, auto_id=False)
        self.user = request.user

    def narrow(self, rows: QuerySet[Any]) -> QuerySet[Any]:
        for name, lookups in self.lookups.items():
            if value := self.cleaned_data.get(name):
                rows = rows.filter(Q(*[(lookup, value) for lookup in lookups], _connector=Q.OR))
        return rows


class TenantFilterForm(FilterForm):
    tenant = forms.CharField(required=False, widget=forms.TextInput({"list": "tenant-slugs", "autocomplete": "off"}))

    lookups = {"tenant": ["tenant__slug"]}

    def tenant_slugs(self) -> list[str]:
        return list(Tenant.objects.visible_to(self.user).values_list("slug", flat=True)[:_SUGGESTED_TENANTS])


class FilteredList(ChangeList):
    def get_filters_params(self, params: Any = None) -> dict[str, Any]:
        """None: a free lookup such as `url__startswith` would reveal a masked secret."""
        return {}

    def get_queryset(self, request: HttpRequest, exclude_parameters: Any = None) -> QuerySet[Any]:
        self.filter_form = self.model_admin.filter_form(request)  # type: ignore[attr-defined]
        rows = super().get_queryset(request)
        return self.filter_form.narrow(rows) if self.filter_form.is_valid() else rows.none()
