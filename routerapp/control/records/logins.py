"""Log-ins are rows of the history, of the kind `login`. They belong to no tenant, so only operators read them."""

from datetime import timedelta
from typing import Literal

from django.contrib.auth.models import User
from django.utils import timezone

from routerapp.control.actor import Actor, Via
from routerapp.control.records.history import record
from tenants.models import Change

_REFUSALS_A_MINUTE = 10
# The history has no index by time or kind.
_ROWS_SEARCHED = 5000


def record_login(
    action: Literal["accept", "challenge"], user: User, method: str, address: str | None, second_factor: str = ""
) -> None:
    """`challenge` says that the first step was right, and that a code was asked for."""
    details = _details(address=address, method=method, factor=second_factor)
    record(Actor.of(user, _via(method)), None, action, "login", user.username, details)


def record_refusal(user: User | None, method: str, address: str | None, reason: str = "") -> None:
    """It takes a user and not the name that was typed, which could be a password in the wrong box.

    Anyone can cause these, so only a few a minute are kept for each user, and a few for all unknown names.
    """
    name = user.username if user else ""
    newest = Change.objects.values_list("pk", flat=True).first() or 0
    recent = Change.objects.filter(pk__gt=newest - _ROWS_SEARCHED, time__gt=timezone.now() - timedelta(minutes=1))
    if recent.filter(kind="login", action="refuse", name=name).count() < _REFUSALS_A_MINUTE:
        details = _details(address=address, method=method, reason=reason)
        record(Actor("", _via(method)), None, "refuse", "login", name, details)


def _via(method: str) -> Via:
    return "sso" if method in ("sso", "id-jag") else "web"


def _details(**facts: str | None) -> dict[str, object]:
    return {name: {"old": None, "new": value} for name, value in facts.items() if value}
