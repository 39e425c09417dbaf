"""List pages, narrowed by a form. The stock filters would name every tenant and count every row."""

from typing import Any

from django import forms
from django.contrib.admin.views.main import ChangeList
from django.db.models import Q, QuerySet
from django.http import HttpRequest

from routerapp.admin.requester import requester_of
from tenants.models import Tenant

_SUGGESTED_TENANTS = 30


class SearchBox(forms.CharField):
    """Keeps the rows in which one of `lookups` matches what is typed."""

    def __init__(self, *lookups: str, **kwargs: Any) -> None:
        super().__init__(required=False, **kwargs)
        self.lookups = lookups


class Menu(forms.ChoiceField):
    def __init__(self, choices: Any, *lookups: str) -> None:
        super().__init__(choices=[("", "any"), *choices], required=False)
        self.lookups = lookups


class FilterForm(forms.Form):
    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request.GET, auto_id=False)
        self.requester = requester_of(request)

    def narrow(self, rows: QuerySet[Any]) -> QuerySet[Any]:
        for name, field in self.fields.items():
            if isinstance(field, SearchBox | Menu) and (value := self.cleaned_data[name]):
                rows = rows.filter(Q(*[(lookup, value) for lookup in field.lookups], _connector=Q.OR))
        return rows


class TenantFilterForm(FilterForm):
    tenant = forms.CharField(required=False, widget=forms.TextInput({"list": "tenant-slugs", "autocomplete": "off"}))

    def narrow(self, rows: QuerySet[Any]) -> QuerySet[Any]:
        slug = self.cleaned_data["tenant"]
        return super().narrow(rows.filter(self.in_tenant(slug)) if slug else rows)

    def in_tenant(self, slug: str) -> Q:
        return Q(tenant__slug=slug)

    @property
    def tenants(self) -> QuerySet[Tenant]:
        return Tenant.objects.visible_to(self.requester.user)

    def tenant_slugs(self) -> list[str]:
        return list(self.tenants.values_list("slug", flat=True)[:_SUGGESTED_TENANTS])


class FilteredList(ChangeList):
    def get_filters_params(self, params: Any = None) -> dict[str, Any]:
        """None: a free lookup such as `url__startswith` would reveal a masked secret."""
        return {}

    def get_queryset(self, request: HttpRequest, exclude_parameters: Any = None) -> QuerySet[Any]:
        self.filter_form = self.model_admin.filter_form(request)  # type: ignore[attr-defined]
        rows = super().get_queryset(request)
        return self.filter_form.narrow(rows) if self.filter_form.is_valid() else rows.none()
