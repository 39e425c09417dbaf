import asyncio
import json
import os
import resource
import subprocess
import sys
from dataclasses import replace

import psutil
import pytest

from routerapp.upstream.errors import UpstreamError
from routerapp.upstream.probe import probe
from routerapp.upstream.spec import AccountSpec, Host
from routerapp.upstream.transports import reaper
from routerapp.upstream.transports.stdio import PipeWriter
from tests.servers.launch import is_running
from tests.upstream.rig import until

pytestmark = pytest.mark.anyio


async def test_a_banner_and_bytes_that_are_not_utf8_are_skipped(rig):
    assert await rig.text(rig.server("stdio-handshake", "--fault", "banner"), "echo", text="hi") == "hi"


async def test_a_json_log_line_is_not_taken_for_a_reply(rig):
    lines = '{"id": $ID, "error": "a log"}\n\ufeff{"jsonrpc": "2.0", "id": "$ID", "result": {"real": true}}\r'

    assert await rig.call(rig.server(), "raw", text=lines) == {"real": True}


async def test_a_flood_on_stderr_is_drained_and_a_bounded_masked_tail_is_kept(rig):
    spec = rig.server("stdio-handshake", "--fault", "stderr-flood", env={"API_KEY": "sk-very-secret"})

    with pytest.raises(UpstreamError) as raised:
        await rig.call(spec, "crash", stderr="bad key sk-very-secret\0")

    assert raised.value.stderr_tail.endswith("xxxbad key ***\\u0000")
    assert len(raised.value.stderr_tail) < 4200


async def test_a_child_that_exits_at_start_is_reported_with_what_it_said(rig, monkeypatch):
    monkeypatch.setenv("SAMPLE_KEY", "sk-from-the-host")

    with pytest.raises(UpstreamError, match="exited with status 1"):
        await rig.pool.listing(
            AccountSpec(rig.server("stdio-handshake", "--fault", "exit-at-start", env={"API_KEY": "${SAMPLE_KEY}"}))
        )

    assert [failure.stderr_tail for failure in rig.failures] == ["Cannot start with the key ***"]


async def test_a_ten_megabyte_request_and_small_ones_beside_it_arrive_whole(rig):
    spec, texts = rig.server(), ["a", "b" * 10_000_000, "c"]

    assert await asyncio.gather(*(rig.text(spec, "echo", text=text) for text in texts)) == texts


async def test_env_is_laid_over_a_small_allow_list(rig, monkeypatch):
    for name in ("TOOLCRIB_SECRET_KEY", "AWS_SECRET_ACCESS_KEY", "no_proxy", "LC_PAPER", "HOME"):
        monkeypatch.setenv(name, "host")

    env = json.loads(await rig.text(rig.server(env={"ONE": "1", "HOME": "/own"}), "env"))

    assert (env["ONE"], env["HOME"], env["PATH"]) == ("1", "/own", os.environ["PATH"])
    assert {name for name, value in env.items() if value == "host"} == {"no_proxy", "LC_PAPER"}


async def test_arguments_and_the_folder_arrive_as_they_are(rig, monkeypatch):
    monkeypatch.setenv("HOME", str(rig.folder))
    (rig.folder / "my work").mkdir()
    arguments = ["two words", "$(date); *", ""]
    spec = rig.server("stdio-handshake", *arguments, cwd="~/my work")

    assert json.loads(await rig.text(spec, "argv"))[-3:] == arguments
    assert await rig.text(spec, "cwd") == str(rig.folder.resolve() / "my work")


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"command": "no-such-command"}, "'no-such-command': the command was not found. Install it"),
        ({"command": "no-such-command --flag"}, "Give its arguments separately"),
        ({"command": __file__}, "Permission denied"),
        ({"cwd": "/no/such/folder"}, "working folder '/no/such/folder' does not exist"),
        ({"env": {"A": "\0"}}, "null byte"),
        ({"env": {"A": "${NOT_SET_ANYWHERE}"}}, "NOT_SET_ANYWHERE is not set"),
        ({"host_access": False}, "Only a server with host access may run a command"),
    ],
)
async def test_a_command_that_cannot_start_says_why(rig, settings, reason):
    spec = rig.server(**settings)

    with pytest.raises(UpstreamError, match=reason):
        await rig.pool.listing(AccountSpec(spec))

    assert (len(rig.failures), rig.received(spec)) == (1, [])


@pytest.mark.parametrize("ending", ["idle", "removed", "closed", "crashed"])
async def test_a_wrapped_child_that_ignores_end_of_input_goes_with_its_whole_tree(rig, ending):
    rig.configure(idle_seconds=0.5 if ending == "idle" else 600)
    inner = rig.server("stdio-handshake", "--fault", "ignore-eof")
    spec = replace(inner, command="sh", args=("-c", '"$@"; exit', "wrapper", inner.command, *inner.args))
    detach = sys.platform == "linux"
    pids = await asyncio.gather(rig.text(spec, "pid"), rig.text(spec, "spawn"), rig.text(spec, "spawn", detach=detach))
    assert all(map(is_running, pids))

    if ending == "removed":
        rig.pool.retain("acme", {})
    elif ending == "closed":
        await rig.pool.close()
    elif ending == "crashed":
        with pytest.raises(UpstreamError, match="status 3"):
            await rig.call(spec, "crash")

    await until(lambda: not any(map(is_running, pids)))


async def test_the_reaper_runs_only_while_there_are_children(rig):
    before = set(psutil.Process().children())

    await rig.pool.listing(AccountSpec(rig.server()))
    assert len(set(psutil.Process().children()) - before) == 2

    await rig.pool.close()
    assert set(psutil.Process().children()) <= before


async def test_probes_run_side_by_side_on_loops_of_their_own(rig):
    specs = [rig.server("stdio-handshake", "--name", name) for name in "abc"]

    found = await asyncio.gather(*(asyncio.to_thread(asyncio.run, probe(spec, Host())) for spec in specs))

    assert [result.listing.server_info["name"] for result in found] == ["a", "b", "c"]


def test_a_tree_of_only_zombies_is_not_running():
    mark = 1 << 62 | os.getpid()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as process:
        resource.prlimit(process.pid, reaper.MARK_LIMIT, (mark, resource.RLIM_INFINITY))
        assert reaper.is_running(process.pid, mark)

        process.stdin.close()
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)

        assert not reaper.is_running(process.pid, mark)


def test_a_pipe_delivers_what_was_gathered_before_it_closed_and_takes_nothing_after():
    async def write_around_closing():
        read_end, write_end = os.pipe()
        writer = PipeWriter(os.fdopen(write_end, "wb", 0))
        taken = [writer.write(b"1"), writer.write(b"2")]
        writer.close()
        taken.append(writer.write(b"3"))
        with os.fdopen(read_end, "rb") as pipe:
            return taken, pipe.read(), writer.backlog

    assert asyncio.run(write_around_closing()) == ([True, True, False], b"12", b"")
