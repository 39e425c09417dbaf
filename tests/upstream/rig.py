"""A pool with real servers behind it, and stand-ins for the gateway's caller and observer."""

import asyncio
import itertools
import time
from contextlib import ExitStack
from dataclasses import dataclass, field

from routerapp.upstream.pool.pool import Pool
from routerapp.upstream.spec import AccountSpec, Host, ServerSpec
from tests.servers.launch import http_server, recorded, stdio_command, text_of

KINDS = {
    "stdio-handshake": ("stdio", "--era", "handshake"),
    "stdio-stateless": ("stdio", "--era", "stateless"),
    "json-handshake": ("http", "--era", "handshake"),
    "json-stateless": ("http", "--era", "stateless"),
    "stream-handshake": ("http", "--era", "handshake", "--answers", "sse"),
    "stream-stateless": ("http", "--era", "stateless", "--answers", "sse"),
    "sse-handshake": ("sse", "--era", "handshake"),
    "sse-stateless": ("sse", "--era", "stateless"),
}
HANDSHAKE_KINDS = ["stdio-handshake", "json-handshake", "sse-handshake"]
MAIN_KINDS = [*HANDSHAKE_KINDS, "stdio-stateless", "json-stateless"]


@dataclass
class Client:
    capabilities: dict = field(default_factory=lambda: {"elicitation": {}, "sampling": {}, "roots": {}})
    log_level: str | None = None
    answer: object = field(default_factory=lambda: {"action": "accept", "content": {"name": "Ada"}})
    heard: list = field(default_factory=list)
    asked: list = field(default_factory=list)

    def notify(self, method, params):
        self.heard.append((method, params))

    async def ask(self, method, params):
        self.asked.append((method, params))
        if isinstance(self.answer, Exception):
            raise self.answer
        return await self.answer if isinstance(self.answer, asyncio.Future) else self.answer


class Rig:
    def __init__(self, folder):
        self.folder = folder
        self.stack = ExitStack()
        self.ids = itertools.count(1)
        self.servers = {}
        self.listings, self.failures, self.updates = [], [], []
        self.pool = Pool(Host(), self)

    def configure(self, **settings):
        self.pool = Pool(Host(**settings), self)

    def server(self, kind="stdio-handshake", *options, **settings):
        transport, *preset = KINDS[kind]
        server_id = next(self.ids)
        options = (*preset, "--record", self.folder / f"{server_id}.jsonl", *options)
        if transport == "stdio":
            command, *args = stdio_command(*options)
            reach = {"command": command, "args": tuple(args)}
        else:
            self.servers[server_id] = self.stack.enter_context(http_server("--transport", transport, *options))
            reach = {"url": self.servers[server_id].url}
        identity = {"id": server_id, "tenant": "acme", "name": "sample", "revision": "1"}
        return ServerSpec(**{**identity, "transport": transport, "host_access": True, **reach, **settings})

    def received(self, spec, method=None):
        return recorded(self.folder / f"{spec.id}.jsonl", method)

    async def call(self, spec, tool, caller=None, owner="", meta=None, **arguments):
        params = {"name": tool, "arguments": arguments} | ({"_meta": meta} if meta else {})
        return await self.pool.request(account_for(spec, owner), "tools/call", params, caller, caller_id=owner)

    async def text(self, spec, tool, caller=None, **arguments):
        return text_of(await self.call(spec, tool, caller, **arguments))

    async def started(self, spec, tool, caller=None, **arguments):
        """The task of a call that has reached the server."""
        before = len(self.received(spec, "tools/call"))
        task = asyncio.create_task(self.call(spec, tool, caller, **arguments))
        await until(lambda: len(self.received(spec, "tools/call")) > before)
        return task

    def tool_names(self):
        return [tool["name"] for tool in self.listings[-1][0].tools]

    def listed(self, account, listing, era, transport):
        self.listings.append((listing, era, transport))

    def failed(self, account, error):
        self.failures.append(error)

    def resource_updated(self, account, uri):
        self.updates.append((account.principal_id, uri))


def account_for(spec, principal_id):
    return AccountSpec(spec, principal_id if spec.isolation == "key" else "")


async def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        await asyncio.sleep(0.01)
    return value
