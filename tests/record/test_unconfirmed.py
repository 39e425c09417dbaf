from routerapp.store.audit import settle_unconfirmed
from tenants.models import AuditRow
from tests.record.logs import call


def test_only_a_workers_own_running_row_whose_commit_it_never_saw_is_failed(db):
    running, ended, lost = call(status="running"), call(), call(status="running")
    anothers = call(status="running", worker=2)
    confirmed = {running.id, ended.id}

    settle_unconfirmed(1, confirmed)

    statuses = dict(AuditRow.objects.values_list("pk", "status"))
    assert statuses == {running.id: "running", ended.id: "ok", lost.id: "failed", anothers.id: "running"}
    assert confirmed == {running.id}
