import pytest

from config.environment import headers
from routerapp.control.access.users import add_user
from routerapp.control.actor import Actor
from routerapp.control.maintenance.doctor import check_installation
from routerapp.control.records.reading import Reader
from routerapp.store.audit import leave
from routerapp.store.chain import outbox
from tenants.models import AuditRow, Seal
from tests.admin.teams import OPERATOR, logged_in
from tests.record.logs import DAY, call, change, drain, end, expire, head, problems, seal, sql

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def _sink(settings):
    """Nothing here posts."""
    settings.TOOLCRIB_AUDIT_SINK_URL = "http://127.0.0.1/unused"


@pytest.mark.parametrize("limit", ["_MOST_LINES", "_MOST_BYTES"])
def test_each_ended_row_is_a_line_with_its_head_and_is_offered_until_taken(monkeypatch, limit):
    monkeypatch.setattr(outbox, limit, 2)
    calls = [call() for _ in range(3)]
    call(status="running")
    change()
    change(kind="login")
    sealed = head()

    first = outbox.take_parcel()
    assert (outbox.take_parcel(), outbox.health().waiting) == (None, 5)
    outbox.release()
    assert outbox.take_parcel() == first
    outbox.release()
    lines = drain()

    assert [line["type"] for line in lines] == ["change", "login", "call", "call", "call"]
    assert len({line.pop("event_id") for line in lines}) == 5
    row = Reader(Actor.cli()).read(AuditRow.objects.get(pk=calls[-1].id))
    assert (lines[-1], outbox.health().waiting) == (row | {"type": "call", "head": sealed}, 0)


def test_a_late_outcome_is_sent_and_a_row_that_was_tampered_with_is_reported():
    sent, queued = call(status="running"), call(status="running", worker=2)
    AuditRow.objects.filter(pk=sent.id).update(status="unknown")
    seal()
    assert [line["status"] for line in drain()] == ["unknown"]
    leave(2)
    edited, deleted = call(), call()
    seal()
    end(sent)
    end(queued)
    sql("UPDATE tenants_auditrow SET tool = 'other' WHERE id = %s", edited.id)
    sql("DELETE FROM tenants_auditrow WHERE id = %s", deleted.id)
    seal()

    assert [(line["id"], line.get("status", line["type"])) for line in drain()] == [
        *((edited.id, "tampered"), (deleted.id, "tampered"), (sent.id, "ok"), (queued.id, "ok"))
    ]


def test_retention_waits_for_the_sink_and_sends_nothing_twice():
    call(ago=40 * DAY)
    change()
    seal()
    expire(30)
    assert (AuditRow.objects.count(), len(drain())) == (1, 2)

    expire(30)

    assert (AuditRow.objects.count(), Seal.objects.get().pk, drain(), problems()) == (0, 2, [], [])


def test_a_sink_that_is_set_later_gets_what_is_still_kept(settings):
    url, settings.TOOLCRIB_AUDIT_SINK_URL = settings.TOOLCRIB_AUDIT_SINK_URL, ""
    call(ago=50 * DAY)
    change()
    seal()
    call(ago=40 * DAY)
    kept = call()
    seal()
    expire(30)
    settings.TOOLCRIB_AUDIT_SINK_URL = url

    call_line, change_line = drain()
    assert (call_line["id"], change_line["type"]) == (kept.id, "change")


def test_home_and_doctor_tell_only_operators_of_a_failing_sink_or_chain(ours):
    root = add_user(OPERATOR, {"username": "root", "is_superuser": True})
    seal()
    outbox.take_parcel()
    outbox.record_failure("It answered with status 503.")
    sql("UPDATE tenants_chainhead SET signature = 'x'")
    for user, is_told in ((root, True), (ours.admin, False)):
        page = logged_in(user).get("/admin/").text
        assert ["status 503" in page, "not being sealed" in page] == [is_told] * 2
    assert {"audit log", "audit sink"} <= {each.subject for each in check_installation() if each.status == "failed"}


def test_headers_are_read_as_people_type_them():
    wanted = {"authorization": "Basic YQ==", "x-tags": "a, b"}
    for text in ("Authorization: Basic YQ==\r\nX-Tags: a, b\n", "authorization=Basic YQ==,x-tags=a, b"):
        assert headers(text) == wanted
    for text in ("s3cret", "a b: s3cret", "a: s3cret\0"):
        with pytest.raises(ValueError, match=r"^give Name: value(?!.*s3cret)"):
            headers(text)
