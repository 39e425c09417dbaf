import random
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest
from django.db import transaction
from django.utils import timezone

from routerapp.control.actor import Actor
from routerapp.control.maintenance.rotation import rotate_secrets
from routerapp.control.records.verifying import verify
from routerapp.store.audit import leave
from routerapp.store.chain import retention, sealing
from routerapp.store.chain.head import Head
from routerapp.store.chain.links import entries_of, extend
from routerapp.store.chain.rows import CALLS, CHANGES
from routerapp.store.chain.sealing import amending
from tenants import keyring
from tenants.models import AuditRow, Change, Seal
from tests.record.logs import DAY, call, change, copy_row, end, expire, head, problems, seal, sql

pytestmark = pytest.mark.django_db
NOUNS = {AuditRow: "Audit row", Change: "History entry"}


@contextmanager
def undone():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


@pytest.fixture
def log(monkeypatch):
    monkeypatch.setattr(sealing, "BATCH", 3)
    for number in range(8):
        call(tool=f"tool{number}")
        change(**{"args" if number % 2 else "note": number})  # `args` is encrypted
    assert problems() == []


def ids_of(model):
    return sorted(model.objects.values_list("pk", flat=True))


@pytest.mark.parametrize("model", NOUNS)
def test_an_edit_of_any_column_a_deletion_and_an_insertion_are_each_named(log, model):
    chance, ids, table = random.Random(29), ids_of(model), model._meta.db_table
    values = {
        "DateTimeField": "'2020-01-01 00:00:00'",
        "CharField": "'x'",
        "TextField": "'[1]'",
        "BooleanField": "true",
    }
    for field in model._meta.concrete_fields:
        if field.name not in ("id", "awaits_logging"):
            with undone():
                value, row = values.get(field.get_internal_type(), "77"), chance.choice(ids)
                sql(f'UPDATE {table} SET "{field.column}" = {value} WHERE id = %s', row)
                assert problems() == [f"{NOUNS[model]} {row} was changed."], field.name
    for row in (ids[0], chance.choice(ids), ids[-1]):
        with undone():
            sql(f"DELETE FROM {table} WHERE id = %s", row)
            assert problems() == [f"{NOUNS[model]} {row} was removed."]
    for changed in ({}, {"stamp": "NULL"}, {"time": "'2020-01-01 00:00:00'"}):
        for row in (0, ids[-1] + 1, ids[-1] + 1000):
            with undone():
                copy_row(model, chance.choice(ids), row, **changed)
                assert problems() == problems() == [f"{NOUNS[model]} {row} was added."]


def test_the_chain_cannot_be_mended_without_a_key(log):
    last = Seal.objects.latest("pk")
    with undone():
        Seal.objects.filter(pk=2).update(entries=b"")
        assert problems()[0] == "Seal 2 was changed."
    with undone():
        Seal.objects.filter(pk=2).delete()
        assert problems()[0] == "Seal 2 was removed."
    with undone():
        Seal.objects.filter(pk=last.pk).delete()
        assert problems()[0] == f"Seal {last.pk} was removed, with all after it."
        forged = Head.read()
        forged.number, forged.hash = last.pk - 1, Seal.objects.latest("pk").hash
        extend(forged, entries_of(last)[1:]).save()
        assert problems()[0] == "The seals were rewritten: they do not lead to the signed head."
        call()
        assert problems()[0] == f"Seal {last.pk + 1} was changed."


def test_only_an_earlier_head_shows_that_the_whole_database_was_put_back(log):
    before = head()
    with undone():
        call()
        after = head()
        assert problems(before) == problems(after) == []
    assert problems() == problems(before) == []
    assert "cut off" in problems(after)[0]
    call()
    assert "cut off" in problems(after)[0]
    assert "cut off" in problems("0" * 64)[0]


def test_rows_that_end_late_are_sealed_as_they_ended():
    slow, given_up = call(status="running", worker=None), call(status="running")
    shared = call(status="denied")
    AuditRow.objects.filter(pk=shared.id).update(open_until=timezone.now() + timedelta(hours=1))
    seal()
    with undone():
        sql("DELETE FROM tenants_auditrow WHERE id = %s", slow.id)
        assert problems() == [f"Audit row {slow.id} was removed."]
    AuditRow.objects.filter(pk=shared.id).update(calls=5, open_until=timezone.now() - timedelta(hours=1))
    leave(1)
    assert (AuditRow.objects.get(pk=given_up.id).status, problems()) == ("unknown", [])

    end(slow)
    end(given_up)
    with amending([shared.id]):
        AuditRow.objects.filter(pk=shared.id).update(calls=6)

    assert (AuditRow.objects.filter(status="ok").count(), problems()) == (2, [])
    sql("UPDATE tenants_auditrow SET status = 'unknown' WHERE id = %s", given_up.id)
    assert problems() == [f"Audit row {given_up.id} was changed."]


def test_a_row_that_commits_after_a_later_one_is_sealed():
    call()
    slow = [AuditRow.objects.get(pk=call().id) for _ in range(3)]
    call()
    AuditRow.objects.filter(pk__in=[row.pk for row in slow]).delete()
    for row in (slow[1], slow[2], slow[0]):
        seal()
        row.save(force_insert=True)
    assert problems() == []
    AuditRow.objects.filter(pk=slow[0].pk).update(tool="other")
    assert problems() == [f"Audit row {slow[0].pk} was changed."]


def test_rows_of_earlier_versions_are_taken_as_they_are_and_then_guarded():
    first = call()
    change()
    AuditRow.objects.update(stamp=None)
    Change.objects.update(stamp=None)
    assert problems() == []
    AuditRow.objects.update(tool="other")
    assert problems() == [f"Audit row {first.id} was changed."]


def test_a_sealed_rows_digest_is_the_same_in_every_version_and_database():
    """If this fails, a new column is not null in old rows, and each of them would read as changed."""
    moment = datetime(2027, 1, 1, 0, 0, 0, 5, UTC)
    AuditRow.objects.create(pk=1, time=moment, tool="é", arguments={"a": 1}, duration_ms=2)
    Change.objects.create(pk=1, time=moment, details={"args": 1})
    AuditRow.objects.update(stamp=None)
    Change.objects.update(stamp=None)
    assert [each.with_ids([1]).digests()[0].hex() for each in (CALLS, CHANGES)] == [
        "c875b0a686c588d572e028ea234c8e86",
        "ec769c19b0d26aa6ebe4fd0e786213ea",
    ]


def test_a_digest_does_not_depend_on_the_rows_that_are_read_with_it():
    ids = [call(user=user, parent=parent).id for user, parent in ((None, 1), ("100%s é'", None), ("", None))]
    assert CALLS.with_ids(ids).digests() == [CALLS.with_ids([each]).digests()[0] for each in ids]


def test_retention_raises_no_alarm_and_hides_no_deletion(monkeypatch):
    monkeypatch.setattr(retention, "BATCH", 2)
    heads = []
    for days in (50, 45, 40, 35, 20, 10):
        call(ago=days * DAY)
        change()
        heads.append(head())
    running, unsealed = call(ago=42 * DAY, status="running"), call(ago=47 * DAY)

    expire(30)
    assert (AuditRow.objects.count(), problems()) == (7, [])
    expire(30)
    assert (AuditRow.objects.count(), problems()) == (5, [])
    end(running)
    seal()
    expire(30)

    assert (AuditRow.objects.count(), Seal.objects.earliest("pk").pk, problems(heads[3])) == (2, 5, [])
    assert not AuditRow.objects.filter(pk=unsealed.id).exists()
    assert [verify(Actor.cli(), each).head_expired for each in heads[2:5]] == [True, False, False]
    oldest_call, oldest_change = ids_of(AuditRow)[0], ids_of(Change)[0]
    AuditRow.objects.filter(pk=oldest_call).update(time=timezone.now() - timedelta(days=99))
    Change.objects.filter(pk=oldest_change).delete()
    expire(30)
    assert problems() == [f"Audit row {oldest_call} was removed.", f"History entry {oldest_change} was removed."]


def test_either_key_can_be_replaced(log, settings):
    first = head()
    rotate_secrets(Actor.cli())
    keyring.key_file().write_text(keyring.key_texts()[0])
    assert problems(first) == []
    change()
    settings.SECRET_KEY = "another"
    assert problems(first) == []
