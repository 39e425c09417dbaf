import json
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

import click

from benchmarks.context.replay import Recording, look_up, replay, running_gateway
from benchmarks.report import table
from tests.harness.client import McpClient

_FIRST = 5


@dataclass(frozen=True)
class Task:
    queries: list[str]
    tools: set[str]


@dataclass(frozen=True)
class SearchSet:
    name: str
    servers: list[Recording]
    tasks: list[Task]


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--model", default="Xenova/all-MiniLM-L6-v2", show_default=True, help="A name, a folder or none.")
def main(folder: Path, model: str) -> None:
    """Measure recall at 5 on each JSON file in FOLDER, without and with an embedding model.

    A file has `servers`, which maps each name to its tools, and `tasks`, each with its `queries` and the names of
    the `tools` that it needs.
    """
    if not (sets := [_read(path) for path in sorted(folder.glob("*.json"))]):
        raise click.UsageError(f"{folder} has no JSON files.")
    rows = [
        ["Tools", *(str(sum(len(server.tools) for server in each.servers)) for each in sets)],
        ["Tasks", *(str(len(each.tasks)) for each in sets)],
        ["Lexical", *_recalls(sets, "none")],
    ]
    if model != "none":
        rows.append([f"With {model}", *_recalls(sets, model)])
    table([f"Recall at {_FIRST}", *(each.name for each in sets)], rows)


def _read(path: Path) -> SearchSet:
    try:
        data = json.loads(path.read_bytes())
        servers = [Recording(name, tools) for name, tools in data["servers"].items()]
        return SearchSet(path.stem, servers, [Task(task["queries"], set(task["tools"])) for task in data["tasks"]])
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise click.UsageError(f"{path} is not a JSON object with `servers` and `tasks`: {error}") from None


def _recalls(sets: list[SearchSet], model: str) -> list[str]:
    with running_gateway(model) as gateway:
        clients = [replay(gateway, each.servers).client() for each in sets]
        recalls = [
            mean(_recall(client, task) for task in each.tasks) for client, each in zip(clients, sets, strict=True)
        ]
        # A gateway whose model is missing or slow still answers, and its answers would be credited to the model.
        if fallbacks := [line for line in gateway.log.splitlines() if "lexical" in line]:
            raise click.ClickException(fallbacks[0])
    return [f"{recall:.3f}" for recall in recalls]


def _recall(client: McpClient, task: Task) -> float:
    lines = [line for query in task.queries for line in look_up(client, query=query).splitlines()[:_FIRST]]
    found = {line.partition("/")[2].partition("(")[0] for line in lines}
    return len(task.tools & found) / len(task.tools)
