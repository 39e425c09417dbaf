"""Results that were too long to pass on: encrypted, in parts, for one key and for an hour."""

import secrets
from dataclasses import dataclass
from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from routerapp.core.limits import MIB
from tenants.models import ResultPart, StoredResult

MAX_BYTES_PER_TENANT = 256 * MIB
MAX_RESULTS_PER_TENANT = 1000
PART_LENGTH = 128 * 1024
_KEPT_FOR = timedelta(hours=1)


@dataclass(frozen=True)
class Excerpt:
    text: str
    # The length of the whole that it was cut from.
    total: int


def keep(tenant_id: int, owner: str, text: str) -> str:
    """Returns the handle. No transaction spans the parts, since on SQLite every call's audit row would wait for it."""
    result = StoredResult.objects.create(
        tenant_id=tenant_id,
        owner=owner,
        handle=secrets.token_hex(6),
        characters=len(text),
        size=len(text.encode("utf-8", "surrogatepass")),
        expires_at=timezone.now() + _KEPT_FOR,
    )
    _make_room(tenant_id)
    for number, start in enumerate(range(0, len(text), PART_LENGTH)):
        ResultPart.objects.create(result=result, number=number, text=text[start : start + PART_LENGTH])
    return result.handle


def read(tenant_id: int, owner: str, handle: str, start: int = 0, length: int | None = None) -> Excerpt | None:
    """None if this key has no such result, or no longer has all of it."""
    own = StoredResult.objects.filter(tenant=tenant_id, owner=owner, expires_at__gt=timezone.now())
    if (result := own.filter(handle=handle).first()) is None:
        return None
    start = min(start, result.characters)
    end = result.characters if length is None else min(start + length, result.characters)
    parts = result.parts.filter(number__range=(start // PART_LENGTH, end // PART_LENGTH)).order_by("number")
    text = "".join(parts.values_list("text", flat=True))[start % PART_LENGTH :][: end - start]
    return Excerpt(text, result.characters) if len(text) == end - start else None


def sweep() -> None:
    _delete(StoredResult.objects.filter(expires_at__lte=timezone.now()))


def _make_room(tenant_id: int) -> None:
    """The oldest go first, and never another tenant's."""
    results = StoredResult.objects.filter(tenant=tenant_id)
    total = 0
    for count, (pk, size) in enumerate(results.order_by("-pk").values_list("pk", "size"), 1):
        total += size
        if count > MAX_RESULTS_PER_TENANT or (count > 1 and total > MAX_BYTES_PER_TENANT):
            return _delete(results.filter(pk__lte=pk))
    return None


def _delete(results: QuerySet[StoredResult]) -> None:
    for result in results:  # one short transaction each
        result.delete()
