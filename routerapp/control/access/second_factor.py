"""An authenticator app's codes and recovery codes, for those who log in without single sign-on."""

import base64
import math
import re
import secrets
from datetime import timedelta
from typing import Literal

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone
from django_otp.oath import TOTP

from routerapp.control.access.leaving import end_sessions
from routerapp.control.actor import Actor
from routerapp.control.edits import locked
from routerapp.control.records.history import record
from routerapp.core.text import counted
from tenants.encryption import EncryptionKeyError
from tenants.models import Change, SecondFactor
from tenants.models.base import READING_ROLES
from tenants.models.bearer import digest_of

CodeKind = Literal["code", "recovery code"]

_RECOVERY_CODES = 10
_TIME_TO_ENROL = timedelta(hours=24)


def has_second_factor(user: User) -> bool:
    return SecondFactor.objects.filter(user=user).exists()


def must_have_second_factor(user: User) -> bool:
    """`admins` means everyone who can read a tenant's settings and logs."""
    if settings.TOOLCRIB_SECOND_FACTOR == "admins":
        return user.is_superuser or user.memberships.filter(role__in=READING_ROLES).exists()
    return bool(settings.TOOLCRIB_SECOND_FACTOR == "all")


def may_enrol_with_password(user: User) -> bool:
    """Beside single sign-on, passwords lie unused, and whoever found one could enrol an app of their own.

    So there a password enrols only soon after it was set, or after an operator reset the second factor.
    """
    if not settings.TOOLCRIB_OIDC_ISSUER:
        return True
    recent = Change.objects.filter(tenant=None, object_id=user.pk, time__gt=timezone.now() - _TIME_TO_ENROL)
    if recent.filter(kind="second factor", action="reset").exists():
        return True
    return any("password" in details for details in recent.filter(kind="user").values_list("details", flat=True))


def new_secret() -> str:
    return base64.b32encode(secrets.token_bytes(20)).decode()


def check_first_code(secret: str, code: str) -> int:
    """Shows that the app has the secret. Returns the code's time step."""
    step = _step_of(secret, _plain(code), after=0)
    if step is None:
        raise ValidationError("This is not the code that the app shows now. Check that your phone's clock is right.")
    return step


@transaction.atomic
def enrol(actor: Actor, user: User, secret: str, step: int, *, replace: bool = False) -> list[str]:
    """Returns the recovery codes. The user's sessions end, since none of them gave this app's code."""
    user = locked(User.objects.get(pk=user.pk))  # a request's user is a lazy proxy, not a row
    if has_second_factor(user) and not replace:
        raise ValidationError("You have a second factor already.")
    codes = _new_recovery_codes()
    SecondFactor.objects.filter(user=user).delete()
    SecondFactor.objects.create(user=user, secret=secret, last_step=step, recovery_digests=_digests(codes))
    end_sessions(user)
    record(actor, None, "change" if replace else "add", "second factor", user.username)
    return codes


def use_code(user: User, code: str) -> CodeKind:
    """Each code works once. Call this outside a transaction, which a refusal would roll back with its count."""
    with transaction.atomic():
        factor = _held(user)
        _refuse_while_throttled(factor)
        kind = _spend(factor, _plain(code))
        if kind:
            factor.throttle_reset()
            return kind
        factor.throttle_increment()
    raise ValidationError("This code is wrong, or has been used. Each code works once.")


@transaction.atomic
def renew_recovery_codes(actor: Actor, user: User) -> list[str]:
    factor, codes = _held(user), _new_recovery_codes()
    factor.recovery_digests = _digests(codes)
    factor.save()
    record(actor, None, "rotate", "second factor", user.username)
    return codes


@transaction.atomic
def turn_off(actor: Actor, user: User) -> None:
    if must_have_second_factor(user):
        raise ValidationError("You must have a second factor here.")
    _held(user).delete()
    record(actor, None, "remove", "second factor", user.username)


@transaction.atomic
def reset_second_factor(actor: Actor, user: User) -> None:
    """The user enrols afresh. Their sessions end, since one may be on the phone that was lost."""
    actor.require_operator("reset a second factor")
    SecondFactor.objects.filter(user=user).delete()
    end_sessions(user)
    record(actor, None, "reset", "second factor", user.username)


def forget_wrong_codes(user: User) -> bool:
    """Returns whether they were enough to make the user wait."""
    throttled = SecondFactor.objects.filter(user=user, throttling_failure_count__gte=SecondFactor.FREE_TRIES)
    return bool(throttled.update(throttling_failure_count=0, throttling_failure_timestamp=None))


def _held(user: User) -> SecondFactor:
    factor = SecondFactor.objects.select_for_update().filter(user=user).first()
    if factor is None:
        raise ValidationError("Your second factor has been removed.")
    return factor


def _refuse_while_throttled(factor: SecondFactor) -> None:
    is_allowed, why = factor.verify_is_allowed()
    if not is_allowed:
        seconds = math.ceil((why["locked_until"] - timezone.now()).total_seconds())
        wait = f"Try again in {counted(seconds, 'second')}, or ask an operator to unlock you."
        raise ValidationError(f"Too many wrong codes. {wait}", code="throttled")


def _spend(factor: SecondFactor, code: str) -> CodeKind | None:
    if digest_of(code) in factor.recovery_digests:
        factor.recovery_digests.remove(digest_of(code))
        return "recovery code"
    try:
        step = _step_of(factor.secret, code, after=factor.last_step)
    except EncryptionKeyError:
        raise ValidationError("The gateway's encryption key is missing, so only a recovery code works.") from None
    if step is None:
        return None
    factor.last_step = step
    return "code"


def _step_of(secret: str, code: str, after: int) -> int | None:
    # `rotate-secrets --discard-unreadable` leaves an empty secret, whose codes anyone could compute.
    if not secret or not re.fullmatch(r"[0-9]{6}", code):
        return None
    totp = TOTP(base64.b32decode(secret))
    totp.time = timezone.now().timestamp()
    return int(totp.t()) if totp.verify(int(code), tolerance=1, min_t=after + 1) else None


def _new_recovery_codes() -> list[str]:
    """Each has 80 random bits, which is too many to find from a plain digest."""
    codes = [base64.b32encode(secrets.token_bytes(10)).decode().lower() for _ in range(_RECOVERY_CODES)]
    return ["-".join(re.findall("....", code)) for code in codes]


def _digests(codes: list[str]) -> list[str]:
    return [digest_of(_plain(code)) for code in codes]


def _plain(code: str) -> str:
    return re.sub(r"[\s-]", "", code).lower()
