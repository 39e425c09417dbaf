import json
from pathlib import Path
from statistics import mean

import click

from benchmarks.context.replay import Recording, look_up, replay, running_gateway
from benchmarks.report import table
from routerapp.core.text import client_length
from routerapp.core.tokens import count_tokens
from routerapp.core.wire import compact
from tests.harness.client import McpClient
from tests.harness.tenant import Tenant

_ESSENTIALS = ("name", "description", "inputSchema")


@click.command()
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
def main(folder: Path) -> None:
    """Count o200k_base tokens for the catalogs in FOLDER.

    A catalog is a JSON file with a server's `tools`, and optionally its `name` and `instructions`. If there is a
    sets.json, it maps each set's name to its catalogs. Otherwise the folder's JSON files are one set. FOLDER may
    also be one file of the search benchmark.
    """
    sets = _sets(folder)
    with running_gateway() as gateway:
        columns = [_measure(replay(gateway, recordings), recordings) for recordings in sets.values()]
    table(["Tokens", *sets], ([row, *(f"{column[row]:,.0f}" for column in columns)] for row in columns[0]))


def _sets(folder: Path) -> dict[str, list[Recording]]:
    if folder.is_file():
        return {folder.stem: _recordings(folder)}
    index = folder / "sets.json"
    files = sorted(path.name for path in folder.glob("*.json"))
    sets = json.loads(index.read_bytes()) if index.exists() else {folder.resolve().name: files}
    if not sets or not all(sets.values()):
        raise click.UsageError(f"{folder} has a set with no catalogs.")
    return {name: [each for file in files for each in _recordings(folder / file)] for name, files in sets.items()}


def _recordings(path: Path) -> list[Recording]:
    try:
        catalog = json.loads(path.read_bytes())
        if "servers" in catalog:
            return [Recording(name, tools) for name, tools in catalog["servers"].items()]
        tools = catalog["tools"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise click.UsageError(f"{path} is not a JSON object with `tools`: {error}") from None
    return [Recording(catalog.get("name", path.stem), tools, catalog.get("instructions") or "")]


def _measure(tenant: Tenant, recordings: list[Recording]) -> dict[str, float]:
    tools = [{field: tool[field] for field in _ESSENTIALS if field in tool} for rec in recordings for tool in rec.tools]
    router, groups = tenant.client(), tenant.client(key=tenant.add_key("groups", "--view", "groups"))
    figures: dict[str, float] = {
        "Tools": len(tools),
        "Uncompressed": count_tokens(compact(tools)),
        "Router view": standing_cost(router),
        "Its longest description, in characters": max(client_length(tool["description"]) for tool in router.tools()),
        "Groups view, by prefix": standing_cost(groups),
    }
    tenant.set("--group-by", "server")
    figures["Groups view, by server"] = standing_cost(groups)
    figures["Listing one server, mean"] = mean(count_tokens(look_up(router, server=each.server)) for each in recordings)
    figures["One schema, uncompressed, mean"] = mean(count_tokens(compact([tool])) for tool in tools)
    figures["One schema as JSON, mean"] = _schema_cost(router, recordings)
    tenant.set("--schema-style", "signature")
    figures["One schema as a signature, mean"] = _schema_cost(router, recordings)
    without = standing_cost(router)
    tenant.set("--code-mode")
    return figures | {"What run_code adds": standing_cost(router) - without}


def standing_cost(client: McpClient) -> int:
    """What the model carries in every turn."""
    return count_tokens(compact(client.tools())) + count_tokens(client.request("server/discover")["instructions"])


def _schema_cost(client: McpClient, recordings: list[Recording]) -> float:
    replies = (look_up(client, server=each.server, tools=[tool["name"]]) for each in recordings for tool in each.tools)
    return mean(map(count_tokens, replies))
