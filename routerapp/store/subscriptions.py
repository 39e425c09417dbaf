"""The resources that handshake-era sessions follow."""

from datetime import timedelta

from django.utils import timezone

from routerapp.core.errors import RpcError
from routerapp.core.limits import MAX_SUBSCRIPTIONS, TOO_MANY_SUBSCRIPTIONS
from routerapp.core.protocol import INVALID_PARAMS
from routerapp.store.snapshots import Principal
from tenants.models import Subscription

# Most clients leave without ending their session.
_ABANDONED_AFTER = timedelta(days=30)


def add(principal: Principal, session: str, uri: str) -> None:
    Subscription.objects.filter(renewed_at__lt=timezone.now() - _ABANDONED_AFTER).delete()
    remove(session, uri)
    if Subscription.objects.filter(session=session).count() >= MAX_SUBSCRIPTIONS:
        raise RpcError(INVALID_PARAMS, TOO_MANY_SUBSCRIPTIONS)
    Subscription.objects.create(key_id=principal.key_pk, app_id=principal.app_pk, session=session, uri=uri)


def remove(session: str, uri: str) -> None:
    Subscription.objects.filter(session=session, uri=uri).delete()


def remove_all(session: str) -> None:
    Subscription.objects.filter(session=session).delete()


def resume(session: str) -> list[str]:
    followed = Subscription.objects.filter(session=session)
    if uris := list(followed.values_list("uri", flat=True)):
        followed.update(renewed_at=timezone.now())
    return uris
