"""A sandbox that takes too much is stopped, and the reason names the limit."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from routerapp.upstream.errors import UpstreamError
from tests.harness.databases import ROOT, migrated_sqlite
from tests.sandbox.appetites import FORKS, GROWS, fills, python
from tests.sandbox.shell import need

pytestmark = pytest.mark.anyio

NOBODY = "65534"
FILLS_A_MEMFD = """import ctypes
file = ctypes.CDLL(None).memfd_create(b'', 0)
for _ in range(80): os.write(file, bytes(2**20))"""


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (GROWS, "memory limit of 64M"),
        (python("for _ in range(2): os.fork()\nkept = b'x' * 24 * 2**20"), "memory limit of 64M"),
        (f"{fills('/dev/shm/file', 80)}; sleep 20", "memory limit of 64M"),
        (python(FILLS_A_MEMFD), "memory limit of 64M"),
        (f"{fills('file', 24)}; sleep 20", "disk limit of 16M"),
        (f"{fills('file', 10)}; {fills('/tmp/file', 10)}; sleep 20", "disk limit of 16M"),
        (f"exec 3> file; rm file; {fills('/dev/fd/3', 24)}; sleep 20", "disk limit of 16M"),
    ],
    ids=["one process", "several", "shared memory", "a file in memory", "home", "home and /tmp", "a deleted file"],
)
async def test_past_a_limit_it_is_stopped(boxes, line, reason):
    with pytest.raises(UpstreamError, match=f"The server was stopped, because .*{reason}"):
        await boxes.run(boxes.server(memory_limit="64M", disk_limit="16M"), line)


async def test_past_512_processes_it_is_stopped_and_starts_again(boxes):
    spec = boxes.server()
    with pytest.raises(UpstreamError, match="limit of 512 processes"):
        await boxes.run(spec, FORKS)
    assert len((await boxes.run(spec, "echo /proc/[0-9]*")).split()) == 3


async def test_shared_pages_and_given_folders_do_not_count(boxes, tmp_path):
    (tmp_path / "given").mkdir()
    spec = boxes.server(memory_limit="96M", disk_limit="16M", write=[tmp_path / "given"])
    sharing = python("kept = b'x' * 40 * 2**20\nfor _ in range(2): os.fork()\ntime.sleep(0.7); os._exit(0)")
    assert await boxes.run(spec, f"{fills(tmp_path / 'given/file', 24)}; {sharing}; echo alive") == "alive"


async def test_what_others_keep_in_the_hosts_tmp_does_not_count(boxes):
    assert await boxes.run(boxes.server(disk_limit="1M", read=["/tmp"]), "sleep 0.7; echo alive") == "alive"


async def test_a_home_that_is_too_large_runs_again_with_a_higher_limit(boxes):
    spec = boxes.server(disk_limit="8M")
    for line in (f"{fills('file', 12)}; sleep 20", "sleep 20"):
        with pytest.raises(UpstreamError, match="--disk-limit, or delete files from sandboxes/1/tenant"):
            await boxes.run(spec, line)
    assert await boxes.run(replace(spec, revision="2", disk_limit="16M"), "sleep 0.5; ls") == "file"


@pytest.mark.slow
def test_behind_a_gateway_an_ordinary_users_servers_each_stop_alone():
    """On a small disk of its own, and with no network but its own loopback."""
    migrated_sqlite()  # which that user could not make
    words = [shutil.which("bwrap"), "--unshare-user", "--unshare-net", "--unshare-pid", "--die-with-parent"]
    words += ["--dev-bind", "/", "/", "--proc", "/proc", "--size", str(160 * 2**20), "--tmpfs", "/mnt"]
    if os.getuid() == 0:
        words[:0] = as_nobody = [need("setpriv"), "--reuid", NOBODY, "--regid", NOBODY, "--clear-groups"]
        if subprocess.run([*as_nobody, "test", "-r", __file__, "-a", "-x", sys.executable], check=False).returncode:
            pytest.skip("An ordinary user cannot read this checkout.")
    environment = {"PATH": "/usr/bin:/bin", "HOME": "/mnt", "PYTHONPATH": str(ROOT)}
    command = [*words, sys.executable, "-m", "tests.sandbox.ordinary_user", "/mnt"]

    done = subprocess.run(command, env=environment, cwd="/", capture_output=True, text=True, timeout=240, check=False)

    assert (done.returncode, done.stdout) == (0, "done\n"), done.stderr
