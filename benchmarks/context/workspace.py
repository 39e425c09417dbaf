"""A seeded project for the official filesystem, git and memory servers to work on."""

import json
import random
import subprocess
from pathlib import Path

_WORDS = "order invoice client stock price batch route queue report export ledger refund parcel tariff".split()  # noqa: SIM905
_TEAMS = ("billing", "shipping", "platform", "search")
_MODULES, _COMMITS, _SERVICES, _ORDERS, _LOG_LINES = 30, 60, 80, 400, 600


def build(folder: Path) -> None:
    draw = random.Random(1)
    (project := folder / "project").mkdir()
    for name in ("src", "logs", "data"):
        (project / name).mkdir()

    def phrase(length: int) -> str:
        return " ".join(draw.choices(_WORDS, k=length))

    def function() -> str:
        todo = f"    # TODO: {phrase(3)}\n" if draw.random() < 0.04 else ""
        return f'def {phrase(2).replace(" ", "_")}(rows):\n    """{phrase(7)}."""\n{todo}    return sorted(rows)\n\n\n'

    def git(*arguments: str, team: str = "platform") -> None:
        author = ["-c", f"user.name={team}", "-c", f"user.email={team}@example.com", "-c", "commit.gpgsign=false"]
        subprocess.run(["git", "-C", project, *author, *arguments], check=True, capture_output=True)

    modules = [project / f"src/module_{number}.py" for number in range(_MODULES)]
    for module in modules:
        module.write_text("".join(function() for _ in range(10)))
    levels = draw.choices(["INFO", "WARN", "ERROR"], [90, 7, 3], k=_LOG_LINES)
    (project / "logs/app.log").write_text("".join(f"{level} {draw.choice(_TEAMS)} {phrase(5)}\n" for level in levels))
    orders = [{"id": n, "team": draw.choice(_TEAMS), "cents": draw.randrange(99_999)} for n in range(_ORDERS)]
    (project / "data/orders.json").write_text(json.dumps(orders))
    (project / "VERSION").write_text("4.2.0")
    git("init")
    git("add", ".")
    git("commit", "-m", "Start")
    for _ in range(_COMMITS):
        with draw.choice(modules).open("a") as file:
            file.write(function())
        git("commit", "-am", f"{draw.choice(['Fix', 'Add', 'Tidy'])} {phrase(4)}", team=draw.choice(_TEAMS))
    services = (
        {"name": f"service-{n}", "observations": [f"owner: {draw.choice(_TEAMS)}", phrase(8), f"tier: {n % 9}"]}
        for n in range(_SERVICES)
    )
    lines = (json.dumps({"type": "entity", "entityType": "service", **service}) for service in services)
    (folder / "memory.jsonl").write_text("\n".join(lines))
