"""A real gateway in front of servers that list recorded tools."""

import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import click

from routerapp.core.wire import Json
from tests.harness.client import McpClient
from tests.harness.installation import Gateway, Installation
from tests.harness.tenant import Tenant
from tests.servers.launch import text_of


@dataclass(frozen=True)
class Recording:
    name: str
    tools: list[Json]
    instructions: str = ""

    @property
    def server(self) -> str:
        return re.sub(r"[^A-Za-z0-9_-]+", "-", self.name)[:32]


@contextmanager
def running_gateway(embedding_model: str = "none") -> Iterator[Gateway]:
    with tempfile.TemporaryDirectory() as folder, Installation(folder, EMBEDDING_MODEL=embedding_model) as installation:
        yield installation.serve()


def replay(gateway: Gateway, recordings: Iterable[Recording]) -> Tenant:
    """A new tenant with default settings, and with no description of its servers."""
    tenant = gateway.new_tenant()
    for each in recordings:
        tenant.add_listing(each.server, each.tools, sample=[f"--instructions={each.instructions}"])
    return tenant


def look_up(client: McpClient, **arguments: object) -> str:
    result = client.call("get_tool_schema", arguments)
    if result.get("isError"):
        raise click.ClickException(text_of(result))
    return text_of(result)
