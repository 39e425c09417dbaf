"""A person whom the identity provider no longer vouches for has no rights until they log in again.

Nothing is revoked, because a refusal does not say whether they have left or only their session there has ended.
"""

import logging

from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone

from routerapp.control.access.leaving import end_sessions
from routerapp.control.actor import Actor
from routerapp.control.edits import locked
from routerapp.control.records.history import record
from tenants.models import Identity, RefreshToken

logger = logging.getLogger(__name__)


@transaction.atomic
def suspend(actor: Actor, user: User, reason: str) -> None:
    identity = Identity.objects.get(user=locked(user))
    identity.suspended_at = timezone.now()
    identity.save()
    RefreshToken.objects.filter(identity=identity).only("pk").delete()
    end_sessions(user)
    record(actor, None, "change", "user", user.username, {"suspended": {"old": None, "new": reason}})
    logger.warning("%s is suspended until they log in again: %s.", user, reason)


@transaction.atomic
def lift_suspension(actor: Actor, user: User) -> None:
    if identity := Identity.objects.filter(user=locked(user)).exclude(suspended_at=None).first():
        identity.suspended_at = None
        identity.save()
        record(actor, None, "change", "user", user.username, {"suspended": {"old": True, "new": False}})
