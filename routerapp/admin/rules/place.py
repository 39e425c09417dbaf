"""Where a rule is added. It is chosen first, since all that the form offers depends on it."""

from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.http import HttpRequest
from django.urls import reverse
from django.utils.http import urlencode

from routerapp.admin.forms import tenant_field
from routerapp.admin.requester import requester_of
from tenants.models import Rule, Tenant


class PlaceForm(forms.Form):
    all_tenants = forms.BooleanField(
        required=False,
        label="For all tenants instead",
        help_text="Each tenant sees the rule and cannot change it. It knows only the identity provider's groups.",
    )

    def __init__(self, request: HttpRequest, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        requester = requester_of(request)
        tenant = tenant_field(Rule._meta.get_field("tenant"), requester)
        tenant.required = not requester.is_operator
        self.fields = {"tenant": tenant, **(self.fields if requester.is_operator else {})}

    def clean(self) -> None:
        if self.cleaned_data.get("all_tenants"):
            self.cleaned_data["tenant"] = None
        elif not self.errors and self.cleaned_data["tenant"] is None:
            raise ValidationError({"tenant": "Choose a tenant, or all of them."})


def place_query(tenant: Tenant | None, **more: str) -> str:
    """What a `PlaceForm` reads. None stands for all tenants."""
    return urlencode({**({"tenant": str(tenant.pk)} if tenant else {"all_tenants": "on"}), **more})


def place_url(page: str, tenant: Tenant | None, **more: str) -> str:
    return f"{reverse(f'admin:tenants_rule_{page}')}?{place_query(tenant, **more)}"
