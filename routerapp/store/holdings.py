"""Which worker holds the connection of each account. An account is its server's id and its principal's."""

from tenants.models import Holding, Worker


def claim(account: tuple[int, str], worker: int, silent: int | None) -> int:
    """The account's holder, which is `worker` if it had none. The `silent` worker loses all of its, if it is gone."""
    if silent is not None:
        Holding.objects.filter(worker=silent).exclude(worker__in=Worker.objects.values("pk")).delete()
    holding, _ = Holding.objects.get_or_create(server=account[0], principal_id=account[1], defaults={"worker": worker})
    return holding.worker


def held_by(worker: int) -> set[tuple[int, str]]:
    return set(Holding.objects.filter(worker=worker).values_list("server", "principal_id"))


def release(account: tuple[int, str], worker: int) -> None:
    Holding.objects.filter(server=account[0], principal_id=account[1], worker=worker).delete()
