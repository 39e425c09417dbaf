"""Whole tasks on real servers, scripted both ways. Everything that a model would write or read is counted."""

import json
import re
import tempfile
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from benchmarks.context import workspace
from benchmarks.context.replay import running_gateway
from benchmarks.report import table
from routerapp.core.tokens import count_tokens
from routerapp.core.wire import compact
from tests.harness.client import McpClient
from tests.harness.tenant import Tenant
from tests.servers.launch import text_of


class Model:
    """It reads a result's text alone, although some clients also show it the structured copy."""

    def __init__(self, client: McpClient) -> None:
        self._client = client
        self.tokens = self.turns = 0

    def call(self, name: str, **arguments: object) -> str:
        result = self._client.call(name, arguments)
        if result.get("isError"):
            raise click.ClickException(text_of(result))
        self.tokens += count_tokens(compact({"name": name, "arguments": arguments})) + count_tokens(text_of(result))
        self.turns += 1
        return text_of(result)

    def invoke(self, server: str, tool: str, **arguments: object) -> str:
        return self.call("invoke_tool", server=server, tool=tool, arguments=arguments)


@dataclass(frozen=True)
class Task:
    """`by_calls` takes the fewest calls that the servers allow. Its Python stands for the model's reading."""

    name: str
    tools: list[str]
    by_calls: Callable[[Model, str], Any]
    script: str


def _todos(model: Model, root: str) -> list[str]:
    paths = model.invoke("files", "search_files", path=f"{root}/src", pattern="*.py").splitlines()
    return sorted(re.findall("TODO: (.*)", model.invoke("files", "read_multiple_files", paths=paths)))


def _errors(model: Model, root: str) -> dict[str, int]:
    log = model.invoke("files", "read_text_file", path=f"{root}/logs/app.log")
    counts = Counter(re.findall(r"ERROR (\w+)", log))
    model.invoke("files", "write_file", path=f"{root}/logs/errors.json", content=json.dumps(counts))
    return dict(counts)


def _fixes(model: Model, root: str) -> dict[str, int]:
    log = model.invoke("git", "git_log", repo_path=root, max_count=100)
    fixes = [entry for entry in log.split("Commit: ") if re.search(r"Message: \W?Fix", entry)]
    shown = [
        model.invoke("git", "git_show", repo_path=root, revision=re.findall("[0-9a-f]{40}", entry)[0])
        for entry in fixes
    ]
    return dict(Counter(re.findall(r"module_\d+", text)[0] for text in shown))


def _totals(model: Model, root: str) -> dict[str, int]:
    totals: Counter[str] = Counter()
    for order in json.loads(model.invoke("files", "read_text_file", path=f"{root}/data/orders.json")):
        totals[order["team"]] += order["cents"]
    entities = [{"name": team, "entityType": "team", "observations": [f"cents: {n}"]} for team, n in totals.items()]
    model.invoke("memory", "create_entities", entities=entities)
    return dict(totals)


def _services(model: Model, root: str) -> list[str]:
    found = json.loads(model.invoke("memory", "search_nodes", query="owner: billing"))["entities"]
    names = [each["name"] for each in found if "tier: 0" in each["observations"]]
    model.invoke("files", "write_file", path=f"{root}/data/critical.txt", content="\n".join(names))
    return names


def _version(model: Model, root: str) -> list[str]:
    return [model.invoke("files", "read_text_file", path=f"{root}/VERSION")]


TASKS = [
    Task(
        "List the TODOs in 30 modules",
        ["files/search_files", "files/read_multiple_files"],
        _todos,
        """import re
found = await invoke("files", "search_files", {"path": "ROOT/src", "pattern": "*.py"})
read = await invoke("files", "read_multiple_files", {"paths": found["content"].splitlines()})
sorted(re.findall("TODO: (.*)", read["content"]))""",
    ),
    Task(
        "Count a log's errors by team, and save that",
        ["files/read_text_file", "files/write_file"],
        _errors,
        """import json, re
from collections import Counter
log = await invoke("files", "read_text_file", {"path": "ROOT/logs/app.log"})
counts = dict(Counter(re.findall(r"ERROR (\\w+)", log["content"])))
await invoke("files", "write_file", {"path": "ROOT/logs/errors.json", "content": json.dumps(counts)})
counts""",
    ),
    Task(
        "Find the files that fixes touched, in 60 commits",
        ["git/git_log", "git/git_show"],
        _fixes,
        """import re
from collections import Counter
counts = Counter()
for entry in (await invoke("git", "git_log", {"repo_path": "ROOT", "max_count": 100})).split("Commit: "):
    if re.search(r"Message: \\W?Fix", entry):
        shown = await invoke("git", "git_show", {"repo_path": "ROOT", "revision": re.findall("[0-9a-f]{40}", entry)[0]})
        counts[re.findall(r"module_\\d+", shown)[0]] += 1
dict(counts)""",
    ),
    Task(
        "Total 400 orders by team, and remember that",
        ["files/read_text_file", "memory/create_entities"],
        _totals,
        """import json
totals = {}
for order in json.loads((await invoke("files", "read_text_file", {"path": "ROOT/data/orders.json"}))["content"]):
    totals[order["team"]] = totals.get(order["team"], 0) + order["cents"]
entities = [{"name": team, "entityType": "team", "observations": [f"cents: {n}"]} for team, n in totals.items()]
await invoke("memory", "create_entities", {"entities": entities})
totals""",
    ),
    Task(
        "Save one team's top-tier services, of 80",
        ["memory/search_nodes", "files/write_file"],
        _services,
        """found = (await invoke("memory", "search_nodes", {"query": "owner: billing"}))["entities"]
names = [each["name"] for each in found if "tier: 0" in each["observations"]]
await invoke("files", "write_file", {"path": "ROOT/data/critical.txt", "content": "\\n".join(names)})
names""",
    ),
    Task(
        "Read one short file",
        ["files/read_text_file"],
        _version,
        """[(await invoke("files", "read_text_file", {"path": "ROOT/VERSION"}))["content"]]""",
    ),
]


@click.command()
def main() -> None:
    """Count o200k_base tokens. It needs git, npx and uvx, which download the three servers."""
    with running_gateway() as gateway, tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        plain, coding = gateway.new_tenant(), gateway.new_tenant("--code-mode")
        roots = [_add_servers(tenant, Path(folder)) for tenant, folder in ((plain, one), (coding, other))]
        counts = []
        for task in TASKS:
            caller, coder = Model(plain.client()), Model(coding.client())
            for model in (caller, coder):
                model.call("get_tool_schema", tools=task.tools)
            answer = task.by_calls(caller, roots[0])
            if not answer or json.loads(coder.call("run_code", code=task.script.replace("ROOT", roots[1]))) != answer:
                raise click.ClickException(f"The answers differ: {task.name}.")
            counts.append((caller.turns, caller.tokens, coder.tokens))
    counts.append(tuple(map(sum, zip(*counts, strict=True))))
    names = [*(task.name for task in TASKS), "**All**"]
    rows = (
        [name, str(turns), f"{by_calls:,}", f"{by_code:,}", f"{by_calls / by_code:.1f}"]
        for name, (turns, by_calls, by_code) in zip(names, counts, strict=True)
    )
    table(["Task", "Turns by calls", "Tokens by calls", "By code", "Ratio"], rows)


def _add_servers(tenant: Tenant, folder: Path) -> str:
    workspace.build(folder)
    root, memory = str(folder / "project"), f"MEMORY_FILE_PATH={folder / 'memory.jsonl'}"
    tenant.cli(
        "add", "files", "--no-sandbox", "--", "npx", "-y", "@modelcontextprotocol/server-filesystem@2026.8.31", root
    )
    tenant.cli(
        "add",
        "memory",
        "--no-sandbox",
        "-e",
        memory,
        "--",
        "npx",
        "-y",
        "@modelcontextprotocol/server-memory@2026.8.31",
    )
    tenant.cli("add", "git", "--no-sandbox", "--", "uvx", "mcp-server-git@2026.10.19")
    for server in ("files", "memory", "git"):
        tenant.change("tools", server)
    return root
