"""A task that is made through one worker, and followed through the other."""

from tests.e2e.protocol.test_tasks import TASKS, about
from tests.operations.traffic import RoundRobinClient
from tests.servers.launch import text_of


def test_a_commands_task_works_on_any_worker(workers, team):
    team.add_sample(sample=["--jobs", "--era", "stateless"])
    client = RoundRobinClient(workers, team, "stateless", capabilities=TASKS)
    task = client.invoke("confirm_delete")

    assert [about(client, task)["status"] for _ in workers] == ["input_required"] * 2
    about(client, task, "update", inputResponses={"confirm": {"action": "accept"}})
    assert [text_of(about(client, task)["result"]) for _ in workers] == ["done"] * 2
    assert [row["status"] for row in team.audit()] == ["ok"]
