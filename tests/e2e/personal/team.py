"""A tenant with one personal server, `crm`, and the people who call it. The benchmarks use it too."""

import json
import random
import sys
from concurrent.futures import ThreadPoolExecutor

from tests.harness.client import McpClient
from tests.servers.launch import text_of

PASTED = ("--header", "Authorization: Bearer ${personal:TOKEN}")


def open_desk(installation):
    """Runs a function of desk.py."""
    process = installation.start([sys.executable, "-m", "tests.e2e.personal.desk"])

    def run(*request):
        print(json.dumps(request), file=process.stdin, flush=True)
        return json.loads(process.stdout.readline())

    return run


class Team:
    def __init__(self, tenant, desk, upstream, kind):
        """`kind` is how its people connect: "oauth" or "pasted"."""
        self.tenant, self.upstream, self.provider, self._desk, self._kind = (
            tenant,
            upstream,
            upstream.provider,
            desk,
            kind,
        )
        self.keys = {}

    def add_server(self, *options):
        self.tenant.cli(
            "add", "crm", self.upstream.url, *(PASTED if self._kind == "pasted" else ["--personal"]), *options
        )

    def do(self, command, *arguments):
        return self._desk(command, self.tenant.slug, *arguments)

    def join(self, *names):
        self.keys |= {name: self.do("join", name) for name in names}

    def connect(self, *names):
        for name in names:
            if self._kind == "pasted":
                self.do("paste", name, self.provider.paste(name))
            else:
                self.do("sign_in", name)

    def client(self, name, era="stateless", **options):
        return self.tenant.client(era, self.keys[name], **options)

    def interleave(self, workers, calls_each, seed=0):
        """Everyone calls at once, through each worker. Returns who called and what the server answered, in pairs."""
        calls = [(name, workers[turn % len(workers)]) for name in self.keys for turn in range(calls_each)]
        random.Random(seed).shuffle(calls)

        def call(name, worker):
            return name, whoami(McpClient(worker.http, f"{worker.url}/t/{self.tenant.slug}/mcp", self.keys[name]))

        with ThreadPoolExecutor(16) as pool:
            return list(pool.map(call, *zip(*calls, strict=True)))


def whoami(client):
    return text_of(client.invoke("whoami", server="crm"))
