import pytest

from routerapp.control.records.audit import Follower
from tenants.models import AuditRow, Tenant
from tests.api.world import add_calls


@pytest.fixture
def team(db):
    return Tenant.objects.create(slug="team")


def test_a_call_that_outlasts_many_polls_is_handed_out_once_when_it_ends(team):
    slow, done = add_calls(team, {"status": "running"}, {})
    follower = Follower(team_log := AuditRow.objects.filter(tenant=team))
    assert list(follower.earlier()) == [done]
    assert not any(follower.poll() for _ in range(30))

    team_log.update(status="ok")

    assert [number for _ in range(30) for number in follower.poll()] == [slow.pk]


def test_a_row_that_is_committed_after_a_higher_id_is_not_missed(team):
    follower = Follower(AuditRow.objects.filter(tenant=team))
    add_calls(team, {"id": 20})
    assert follower.poll() == [20]

    add_calls(team, {"id": 10})

    assert [number for _ in range(30) for number in follower.poll()] == [10]
