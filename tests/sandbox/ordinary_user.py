"""A real gateway with greedy servers, as a program, so that test_limits.py can run it as another user.

Its argument is a folder on a disk that it may fill.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from tests.harness.installation import Installation
from tests.harness.waiting import eventually
from tests.sandbox.appetites import FORKS, GROWS, fills
from tests.sandbox.listeners import Listener
from tests.sandbox.shell import SHELL_COMMAND, SHELL_SERVER
from tests.servers.launch import text_of


def check(tenant, neighbour, disk):
    def add(owner, name, *options):
        owner.change("add", name, "--sandbox", "--read-path", SHELL_SERVER, *options, "--", *SHELL_COMMAND)

    def run(owner, name, line):
        return text_of(owner.client().invoke("run", {"line": line}, name))

    def is_stopped(name, line, reason):
        assert reason in (said := run(tenant, name, line)), said
        assert run(neighbour, "calm", "echo $PPID; cat /tmp/kept") == "2\nsince its start"

    add(neighbour, "calm")
    run(neighbour, "calm", "echo since its start > /tmp/kept")
    with Listener("allowed") as allowed, Listener("other") as other:
        add(tenant, "greedy", "--memory-limit=128M", "--allow-host", f"localhost:{allowed.port}")
        assert run(tenant, "greedy", f"curl -s localhost:{allowed.port} localhost:{other.port}") == "allowed"
    is_stopped("greedy", GROWS, "memory limit of 128M")
    eventually(lambda: "memory limit of 128M" in tenant.cli("get", "greedy"))
    add(tenant, "forking")
    is_stopped("forking", FORKS, "limit of 512 processes")
    add(tenant, "hiding", "--disk-limit=8M")
    is_stopped("hiding", "mkdir d; exec 3> d/file; chmod 0 d; head -c 12M /dev/zero >&3; sleep 20", "disk limit of 8M")
    tenant.change("remove", "hiding")

    add(tenant, "filling")
    is_stopped(
        "filling", "fallocate -l $(df -B1 --output=avail . | tail -1) file; sleep 20", "filling the gateway's disk"
    )
    is_stopped("filling", f"{fills('more', 200)}; sleep 20", "filling the gateway's disk")
    eventually(lambda: "filling the gateway's disk" in tenant.cli("get", "filling"))
    tenant.change("remove", "filling")
    assert shutil.disk_usage(disk).free > shutil.disk_usage(disk).total / 2


if __name__ == "__main__":
    assert os.getuid() != 0
    with tempfile.TemporaryDirectory(dir=sys.argv[1]) as folder, Installation(folder) as installation:
        gateway = installation.serve()
        check(gateway.new_tenant(), gateway.new_tenant(), Path(sys.argv[1]))
    print("done")
