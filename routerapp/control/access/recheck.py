"""Asks the identity provider again about each person who is able to call, so that leaving needs no action here.

It does not wait for a call, or the first one after a pause would be let in on the provider's old word.
"""

import atexit
import logging
import threading
from datetime import timedelta

from asgiref.sync import async_to_sync
from django.conf import settings
from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX
from django.core.exceptions import ValidationError
from django.db import DatabaseError, connection, transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from routerapp.control.access.claims import Claims
from routerapp.control.access.provider_groups import PROVIDER, apply_groups
from routerapp.control.access.sso import identity_provider
from routerapp.control.access.suspension import suspend
from routerapp.control.edits import hold_operators, locked
from routerapp.core.errors import ToolcribError
from routerapp.core.text import counted
from routerapp.upstream.oauth.openid import ProviderError
from tenants.models import App, Identity, Key, RefreshToken, Token
from tenants.models.base import sign_in_span
from tenants.models.provisioning import claimed_groups

logger = logging.getLogger(__name__)

# How long a log-in counts when there is no refresh token to ask with.
_UNCHECKED_SPAN = timedelta(days=1)
# Longer than a re-check can take. A provider may end the whole grant if two workers send one refresh token.
_LEASE = timedelta(minutes=2)
_LONGEST_PAUSE = timedelta(seconds=30)
_STOP_SECONDS = 5


class _NotVouchedError(Exception):
    """Its text is the reason for the person's suspension."""


def start_rechecks() -> None:
    """In a thread of its own, which waits for the provider so that nothing else does."""
    stopping = threading.Event()
    thread = threading.Thread(target=_repeat, args=[stopping], name="recheck", daemon=True)
    thread.start()
    # Run last to first. The wait lets a refresh token that has just been rotated be stored.
    atexit.register(thread.join, _STOP_SECONDS)
    atexit.register(stopping.set)


def recheck_due(stopping: threading.Event) -> None:
    problems = []
    for pk in list(_due().order_by("recheck_after").values_list("pk", flat=True)):
        if stopping.is_set():
            break
        if identity := _lease(pk):
            try:
                _recheck(identity)
            except ToolcribError as error:
                problems.append(error)
            _end_lease(identity)
    if problems:
        users = counted(len(problems), "user")
        logger.warning("The identity provider could not be asked about %s, whose access stays: %s", users, problems[0])


def overdue() -> QuerySet[Identity]:
    """Those about whom the provider has given no answer for a day longer than it should have."""
    return _watched().filter(vouched_at__lt=timezone.now() - _UNCHECKED_SPAN - _interval())


def _repeat(stopping: threading.Event) -> None:
    while not stopping.wait(min(_interval() / 10, _LONGEST_PAUSE).total_seconds()):
        try:
            recheck_due(stopping)
        except DatabaseError:
            logger.warning("People cannot be re-checked while the database is unavailable.")
        except Exception:
            logger.exception("A re-check failed.")
        finally:
            connection.close()


def _interval() -> timedelta:
    return timedelta(minutes=settings.TOOLCRIB_OIDC_RECHECK_MINUTES)


def _due() -> QuerySet[Identity]:
    now = timezone.now()
    has_token = Q(pk__in=RefreshToken.objects.exclude(value="").values("identity"))
    # A little early, so that the answer has come by the time that the last one is too old.
    is_old = has_token & Q(vouched_at__lte=now - 0.9 * _interval())
    is_old |= Q(vouched_at__lte=now - max(_UNCHECKED_SPAN, _interval()))
    return _watched().filter(is_old, recheck_after__lte=now)


def _watched() -> QuerySet[Identity]:
    now = timezone.now()
    can_call = (
        Q(user__last_login__gt=now - timedelta(seconds=settings.SESSION_COOKIE_AGE))
        | ~Q(user__password__startswith=UNUSABLE_PASSWORD_PREFIX)
        | Q(user__in=Key.objects.filter(revoked_at=None).values("user"))
        | Q(user__in=Token.objects.filter(revoked_at=None).values("user"))
        | Q(user__in=App.objects.filter(revoked_at=None, signed_in_at__gt=now - sign_in_span()).values("user"))
    )
    # A provisioned person who has never logged in has only what SCIM gave, and SCIM tells of a leaver unasked.
    logged_in = Identity.objects.exclude(issuer="")
    return logged_in.filter(can_call, suspended_at=None, user__is_active=True)


def _lease(pk: int) -> Identity | None:
    """None if another worker has it, or has had it since it was found to be due."""
    identity = _due().filter(pk=pk).select_related("user").first()
    if identity is None:
        return None
    unleased = Identity.objects.filter(pk=pk, recheck_after=identity.recheck_after)
    return identity if unleased.update(recheck_after=timezone.now() + _LEASE) else None


def _end_lease(identity: Identity) -> None:
    pause = min(_interval() / 2, _LEASE)
    Identity.objects.filter(pk=identity.pk).update(recheck_after=timezone.now() + pause)


def _recheck(identity: Identity) -> None:
    """A log-in while the provider is being asked is the later word. So is a change by SCIM, but only about groups."""
    try:
        groups = _groups_now(identity)
    except _NotVouchedError as refusal:
        with transaction.atomic():
            if _held(identity).filter(vouched_at=identity.vouched_at).exists():
                suspend(PROVIDER, identity.user, str(refusal))
    else:
        with transaction.atomic():
            if _held(identity).filter(confirmed_at=identity.confirmed_at).update(vouched_at=timezone.now()):
                apply_groups(identity, groups)


def _groups_now(identity: Identity) -> set[str]:
    stored = RefreshToken.objects.filter(identity=identity).exclude(value="").first()
    # With no token, this shows that the provider is there for the person to log in at.
    metadata = async_to_sync(identity_provider().metadata)(fresh=stored is None)
    if metadata["issuer"] != identity.issuer:
        raise _NotVouchedError("they are from an earlier provider")
    if stored is None:
        raise _NotVouchedError("the provider gave no refresh token")
    try:
        claims = _refreshed_claims(stored)
        subject, groups = claims.subject(), claims.groups()
    except ProviderError as error:
        if error.is_refusal:
            raise _NotVouchedError(f"the provider refused ({error.code})") from None
        raise
    except ValidationError:
        raise _NotVouchedError("the provider's answer was not clear") from None
    if subject != identity.subject:
        raise _NotVouchedError("the provider answered about someone else")
    # This may mean no groups, or that a refresh leaves the claim out. A log-in will tell, and no key is lost.
    if groups is None and claimed_groups(identity):
        raise _NotVouchedError("the provider no longer sends any groups")
    return groups or set()


def _refreshed_claims(stored: RefreshToken) -> Claims:
    provider = identity_provider()
    tokens = async_to_sync(provider.refresh)(stored.value)
    if tokens.refresh_token:  # at once, since the old one may be spent
        RefreshToken.objects.filter(pk=stored.pk).update(value=tokens.refresh_token)
    id_claims = async_to_sync(provider.id_claims)(tokens) if tokens.id_token else {}
    return Claims(id_claims, async_to_sync(provider.userinfo)(tokens))


def _held(identity: Identity) -> QuerySet[Identity]:
    hold_operators()  # first, as a log-in does
    return Identity.objects.filter(user=locked(identity.user))
