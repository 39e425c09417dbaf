"""What keys, API tokens and apps share: a last use and revoking, and for the first two a secret that is shown once."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, TypeVar

from django import forms
from django.contrib import admin
from django.core.exceptions import ValidationError
from django.db.models import DateTimeField
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern
from django.utils.html import format_html

from routerapp.admin.base import ControlAdmin
from routerapp.admin.display import ago, badge
from routerapp.admin.requester import requester_of
from routerapp.control.actor import Actor
from routerapp.control.moments import parse_moment
from routerapp.submissions import showing_secret
from routerapp.web.pages import warn
from tenants.models import App
from tenants.models.bearer import BearerSecret

B = TypeVar("B", bound=BearerSecret)
R = TypeVar("R", bound=BearerSecret | App)


class ExpiryField(forms.DateTimeField):
    """A text box, because a browser's date-and-time box sends nothing unless both are filled in."""

    def to_python(self, value: Any) -> datetime | None:
        if not isinstance(value, str) or not value.strip():
            return value if isinstance(value, datetime) else None
        try:
            return parse_moment(value, ahead=True)
        except ValueError as error:
            raise ValidationError(str(error)) from None


class RevocableAdmin(ControlAdmin[R]):
    ordering = ["-pk"]
    revoke: Callable[[Actor, R], None]

    def get_urls(self) -> list[URLPattern]:
        return [self.row_button("revoke", self._revoke), *super().get_urls()]

    @admin.display(description="ID")
    def identifier(self, row: R) -> str:
        return format_html("<code>{}</code>", row.public_id)

    @admin.display(description="Status")
    def state(self, row: R) -> str:
        return badge(row.status)

    @admin.display(ordering="last_used_at")
    def last_used(self, row: R) -> str:
        return ago(row.last_used_at)

    def _revoke(self, request: HttpRequest, row: R) -> str:
        self.revoke(requester_of(request).actor, row)
        return f"Revoked {row}."


class BearerAdmin(RevocableAdmin[B]):
    formfield_overrides = {
        DateTimeField: {
            "form_class": ExpiryField,
            "widget": forms.DateTimeInput({"placeholder": "YYYY-MM-DD", "autocomplete": "off"}),
            "help_text": "A date (at 00:00 UTC), a date and time in UTC, or a span such as 30d. Blank is never.",
        }
    }

    def history_filter(self, row: B) -> dict[str, str]:
        return super().history_filter(row) | {"name": row.public_id}

    def show_secret(self, request: HttpRequest, row: B, secret: str) -> HttpResponse:
        raise NotImplementedError

    def announce(self, request: HttpRequest, row: B, warnings: list[str]) -> str:
        """Shows why a new secret will not work, and returns the title of its page."""
        warn(request, warnings)
        return f"The {self.kind} {row} {'does not work' if warnings else 'is ready'}"

    def response_add(self, request: HttpRequest, obj: B, post_url_continue: Any = None) -> HttpResponse:
        """No redirect: the secret exists only in this response."""
        return showing_secret(self.show_secret(request, obj, requester_of(request).new_secret), obj)
