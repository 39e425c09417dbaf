import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click

from benchmarks.apis.arguments import calls_for
from benchmarks.apis.judge import Judge
from benchmarks.context.replay import running_gateway
from benchmarks.context.tokens import standing_cost
from benchmarks.report import table
from routerapp.core.wire import Json
from tests.harness.client import McpClient
from tests.harness.installation import Gateway
from tests.harness.tenant import Tenant
from tests.servers.launch import text_of
from tests.servers.rest import RestApi, rest_api

_LEAST_SHARE, _MOST_SECONDS, _SLOWEST_MS, _MOST_TOKENS = 0.98, 3, 250, 750
_PAUSE_SECONDS = 0.01


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--only", default="", help="Take the documents whose names have this text.")
def main(folder: Path, only: str) -> None:
    """Serve each OpenAPI document in FOLDER through a gateway, with a mock on loopback as its base URL.

    Exits with an error if a figure is past its target.
    """
    files = sorted(file for file in folder.iterdir() if file.suffix in (".json", ".yaml", ".yml") and only in file.name)
    if not files:
        raise click.UsageError(f"{folder} has no documents.")
    rows, is_met = [], True
    with running_gateway() as gateway, rest_api() as mock:
        neighbour = gateway.new_tenant()
        neighbour.add_sample()
        for file in files:
            tenant, seconds, slowest_ms = _listed(gateway, neighbour.client(), file, mock)
            tokens = standing_cost(tenant.client())
            total, calls, failures = _judged(tenant, Judge(file, mock.url), mock)
            for route, reason in failures.items():
                click.echo(f"{file.name}: {route}: {reason}", err=True)
            share = 1 - len(failures) / total
            figures = [total, calls, f"{share:.1%}", f"{seconds:.2f}", f"{slowest_ms:.0f}", tokens]
            rows.append([file.name, *map(str, figures)])
            is_met &= share >= _LEAST_SHARE and tokens < _MOST_TOKENS
            is_met &= seconds < _MOST_SECONDS and slowest_ms < _SLOWEST_MS
    table(["Document", "Operations", "Calls", "Accepted", "Listed in, s", "Neighbour's slowest, ms", "Tokens"], rows)
    sys.exit(None if is_met else "A figure is past its target.")


def _listed(gateway: Gateway, neighbour: McpClient, file: Path, mock: RestApi) -> tuple[Tenant, float, float]:
    """Times a new server's first listing and search, while the neighbour calls on."""
    tenant = gateway.new_tenant()
    tenant.cli("add", "api", "--openapi", file.absolute(), mock.url)

    def first_use() -> float:
        client, began = tenant.client(), time.perf_counter()
        client.tools()
        for arguments in ({"server": "api"}, {"query": "get"}):
            if (result := client.call("get_tool_schema", arguments)).get("isError"):
                raise click.ClickException(text_of(result))
        return time.perf_counter() - began

    neighbour.invoke("echo", {"text": "warm"})
    with ThreadPoolExecutor() as threads:
        listing, slowest = threads.submit(first_use), 0.0
        while not listing.done():
            began = time.perf_counter()
            neighbour.invoke("echo", {"text": "still here"})
            slowest = max(slowest, time.perf_counter() - began)
            time.sleep(_PAUSE_SECONDS)
    return tenant, listing.result(), slowest * 1000


def _judged(tenant: Tenant, judge: Judge, mock: RestApi) -> tuple[int, int, dict[str, str]]:
    """The operations, the calls, and why each operation failed. One passes only if all of its calls do."""
    tools = {tool["description"].rpartition("\n")[2]: tool for tool in tenant.json("tools", "api")}
    client, count, failures = tenant.client(), 0, {}

    def objection(route: str, arguments: Json) -> str:
        mock.received.clear()
        result = client.invoke(tools[route]["name"], arguments, server="api")
        return judge.objection(route, mock.received[0]) if mock.received else text_of(result)[:300]

    for route in judge.operations:
        if route not in tools:
            failures[route] = "It was left out."
            continue
        calls = calls_for(tools[route]["input_schema"])
        count += len(calls)
        reasons = [objection(route, call) for call in calls] or ["No call could be made up."]
        if any(reasons):
            failures[route] = max(reasons)
    return len(judge.operations), count, failures
