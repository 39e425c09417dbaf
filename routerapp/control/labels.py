"""Shows and clears the labels that results have left on a key or an app."""

from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import QuerySet

from routerapp.control.actor import Actor
from routerapp.control.records.history import record
from routerapp.core.errors import ToolcribError
from routerapp.store.labels import in_force
from tenants.models import Key, Label, Tenant

_CHANGED = "Nothing was cleared. That label is gone, or a later call has left it again."


def labels_of_person(user: User) -> QuerySet[Label]:
    own = Label.objects.usable_by(user).filter(user=user)
    return in_force(own).select_related("tenant").order_by("tenant__slug", "key_name", "name")


def labels_of_service_key(key: Key) -> QuerySet[Label]:
    return in_force(Label.objects.filter(tenant=key.tenant_id, principal_id=str(key.pk), user=None))


def labels_of_keyless_callers(tenant: Tenant) -> QuerySet[Label]:
    """Such as `toolcrib stdio`, which has no page of its own."""
    return in_force(tenant.labels.filter(principal_id__startswith="local:", user=None)).order_by("key_name", "name")


@transaction.atomic
def clear_label(actor: Actor, labels: QuerySet[Label], label_id: str, audit_row: str) -> Label:
    """`audit_row` is the call that the actor was shown, so that nobody clears what was read after they looked."""
    shown = (each for each in labels if (str(each.pk), str(each.audit_row)) == (label_id, audit_row))
    if (label := next(shown, None)) is None:
        raise ToolcribError(_CHANGED)
    if label.user_id is None:
        actor.require_admin(label.tenant)
    elif not actor.is_in_person(label.user_id):
        raise PermissionDenied("Only the person whose label it is can clear it, on their own page.")
    if not Label.objects.filter(pk=label.pk, audit_row=label.audit_row).delete()[0]:
        raise ToolcribError(_CHANGED)
    details = {"key": {"old": label.key_name, "new": None}, "call": {"old": label.audit_row, "new": None}}
    record(actor, label.tenant, "clear", "label", label.name, details)
    return label
