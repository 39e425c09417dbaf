"""Commands that download their server first."""

import asyncio
from dataclasses import replace

import psutil
import pytest

from routerapp.upstream.errors import StillStartingError, UpstreamTimeoutError
from routerapp.upstream.session.dialer import LONGEST_START_SECONDS
from tests.servers.launch import Download, is_running
from tests.upstream.rig import until

pytestmark = pytest.mark.anyio


def behind(download, rig, *options, connect_timeout=0.2):
    command, *args = download.command(*options)
    return rig.server(command=command, args=tuple(args), connect_timeout=connect_timeout)


@pytest.mark.parametrize("era", ["handshake", "stateless"])
async def test_a_download_outlasts_its_callers_and_is_listed_when_it_ends(rig, skip_ahead, era):
    download = Download(rig.folder)
    spec = behind(download, rig, "--era", era, connect_timeout=30)
    call = asyncio.create_task(rig.call(spec, "count"))
    [pid] = await until(lambda: download.pids)
    await until(psutil.Process(int(pid)).children)  # it has printed, and sleeps

    skip_ahead(spec.connect_timeout)
    with pytest.raises(StillStartingError, match="up to 10 minutes") as raised:
        await call
    download.finish()
    await until(lambda: rig.listings)

    assert (await rig.text(spec, "count"), len(download.pids)) == ("1", 1)
    assert raised.value.stderr_tail == "Downloading"


async def test_closing_the_pool_ends_a_download_that_each_caller_was_told_of(rig):
    download = Download(rig.folder)
    spec = behind(download, rig)
    for _ in range(3):
        with pytest.raises(StillStartingError):
            await rig.call(spec, "count")
    await until(lambda: download.pids)

    await rig.pool.close()

    assert list(map(is_running, download.pids)) == [False]
    assert "stopped before it had started" in str(rig.failures[-1])


async def test_a_download_that_never_ends_is_stopped_at_the_bound(rig, skip_ahead):
    download = Download(rig.folder, "uvx")
    rig.pool.wait_for_starts()
    call = asyncio.create_task(rig.call(behind(download, rig), "count"))
    await until(lambda: download.pids and rig.failures)  # it is reported to be still starting

    skip_ahead(LONGEST_START_SECONDS)
    with pytest.raises(UpstreamTimeoutError, match="did not start within"):
        await asyncio.wait_for(call, 30)

    assert not any(map(is_running, download.pids))


async def test_any_other_command_is_left_to_start_once_it_has_timed_out(rig):
    spec = behind(Download(rig.folder, "start.sh"), rig)

    for error in (UpstreamTimeoutError, StillStartingError):
        with pytest.raises(error):
            await rig.call(spec, "count")


async def test_a_launcher_is_recognised_inside_a_shell_command(rig):
    spec = behind(Download(rig.folder), rig)

    with pytest.raises(StillStartingError):
        await rig.call(replace(spec, command="sh", args=("-c", f"cd / && {spec.command} true")), "count")


async def test_a_launched_server_that_reads_and_then_hangs_is_not_waited_for(rig):
    download = Download(rig.folder)
    download.finish()
    rig.pool.wait_for_starts()

    assert await rig.text(behind(download, rig, "--fault", "discover=hang", connect_timeout=3), "count") == "1"
    assert len(download.pids) == 2
