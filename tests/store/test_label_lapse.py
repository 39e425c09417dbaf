from datetime import timedelta
from unittest import mock

from django.utils import timezone

from routerapp.store.labels import carry, in_force, sweep
from tenants.models import Label, Tenant


def test_a_label_lapses_after_its_own_tenants_minutes(db):
    now = timezone.now()
    for minutes in (10, 60):
        tenant = Tenant.objects.create(slug=f"lasts-{minutes}", label_minutes=minutes)
        for age in (9, 11, 61):
            times = {"left_at": now, "last_call_at": now - timedelta(minutes=age)}
            Label.objects.create(tenant=tenant, name=f"{age} of {minutes}", audit_row=1, **times)

    assert {label.name for label in in_force(Label.objects.all())} == {"9 of 10", "9 of 60", "11 of 60"}


def test_each_call_keeps_its_own_callers_labels_and_revives_none(db):
    tenant, now = Tenant.objects.create(slug="heron", label_minutes=10), timezone.now()
    for caller, name, idle in (("busy", "recent", 9), ("busy", "lapsed", 11), ("idle", "anothers", 9)):
        times = {"left_at": now - timedelta(days=1), "last_call_at": now - timedelta(minutes=idle)}
        Label.objects.create(tenant=tenant, principal_id=caller, name=name, audit_row=1, **times)

    assert carry(tenant.pk, "busy", 10) == ("recent",)

    with mock.patch("django.utils.timezone.now", return_value=now + timedelta(minutes=9)):
        assert [carry(tenant.pk, caller, 10) for caller in ("busy", "idle")] == [("recent",), ()]
        sweep()
    assert [label.name for label in Label.objects.all()] == ["recent"]
