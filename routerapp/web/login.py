"""Changes a person's password, and refuses those who guess at one.

Failed logins count together for one user name from one address, so that nobody can lock out anyone else.
"""

import math
from datetime import timedelta
from typing import Any

from axes.helpers import get_client_username
from axes.models import AccessAttempt
from django import forms
from django.contrib.auth.forms import PasswordChangeForm
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone

from routerapp.control.access.users import change_own_password, current_locks
from routerapp.control.actor import Actor, Via
from routerapp.core.wire import Json
from routerapp.web.refusals import client_address

_FAILED_NAMES_A_MINUTE = 30


def revoke_keys_field(label: str) -> forms.BooleanField:
    help_text = "Choose this if someone else may have had the old password. A new one does not stop keys or apps."
    return forms.BooleanField(label=label, required=False, help_text=help_text)


class OwnPasswordForm(PasswordChangeForm):
    """Django's own saves without recording a change."""

    user: User

    revoke_keys = revoke_keys_field("Also revoke my keys, apps and API tokens")

    def __init__(self, *args: Any, via: Via = "admin", **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.via = via

    def save(self, commit: bool = True) -> User:
        self.user = User.objects.get(pk=self.user.pk)  # the request's user is a lazy proxy, not a row
        password, revoke_keys = self.cleaned_data["new_password1"], self.cleaned_data["revoke_keys"]
        change_own_password(Actor.of(self.user, self.via), password, revoke_keys=revoke_keys)
        return self.user


def fails_too_often(request: HttpRequest) -> bool:
    """A lock-out does not stop an address that tries many user names, each of which stores a row."""
    recent = AccessAttempt.objects.filter(attempt_time__gte=timezone.now() - timedelta(minutes=1))
    return recent.filter(ip_address=client_address(request)).count() >= _FAILED_NAMES_A_MINUTE


def locked_out(request: HttpRequest, response: HttpResponse, credentials: Json | None) -> HttpResponse:
    now, address = timezone.now(), client_address(request)
    locks = current_locks(get_client_username(request, credentials))
    until = next((lock.until for lock in locks if lock.address == address), now)
    seconds = math.ceil((until - now).total_seconds())
    context = {"until": until, "minutes": math.ceil(seconds / 60), "next": request.POST.get("next")}
    page = render(request, "people/locked_out.html", context, status=429)
    page["Retry-After"] = seconds
    return page
