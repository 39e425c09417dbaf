"""What a sandboxed process sees, through the pool."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from routerapp.upstream.errors import SandboxError, UpstreamError
from routerapp.upstream.probe import probe
from routerapp.upstream.spec import Owner
from tests.harness.processes import named
from tests.sandbox.boxes import script
from tests.sandbox.shell import SHELL_COMMAND, SHELL_SERVER
from tests.servers.launch import is_running
from tests.upstream.rig import until

pytestmark = pytest.mark.anyio


async def test_it_sees_the_system_and_its_own_paths(boxes, tmp_path):
    for name in ("shown", "open", "open/kept", "other"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").write_text(name)
    (tmp_path / "alias").symlink_to("shown")
    spec = boxes.server(read=[tmp_path / "alias", tmp_path / "open/kept"], write=[tmp_path / "open"])

    assert await boxes.run(spec, f"cat {tmp_path}/alias/file; pwd") == "shown/server-home"
    for closed in (tmp_path / "shown", tmp_path / "open/kept", "/usr", "/etc", "/"):
        assert "Read-only file system" in await boxes.run(spec, f"touch {closed}/new")
    assert await boxes.run(spec, f"touch {tmp_path}/open/new /tmp/{tmp_path.name}-own ~/new") == ""
    assert (tmp_path / "open/new").exists()
    assert not Path(f"/tmp/{tmp_path.name}-own").exists()
    for missing in (tmp_path / "other", boxes.home, "/etc/shadow", "/etc/ssl/private", "/run", "/var"):
        assert "No such file" in await boxes.run(spec, f"ls {missing}")
    assert await boxes.run(spec, "find /proc/[!0-9]* -type f -user $(id -u) -writable 2>/dev/null") == ""
    assert "localhost" in await boxes.run(spec, "getent hosts localhost")
    assert await boxes.run(spec, "grep CapEff /proc/self/status") == "CapEff:\t0000000000000000"


async def test_it_sees_no_other_process_and_only_its_own_variables(boxes, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://user:of-the-gateway@proxy.invalid")
    monkeypatch.setenv("PASSED", "its-own-secret")
    env = {"TOKEN": "${PASSED}", "LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": str(boxes.folder / "srv/ld")}
    spec = boxes.server(env=env, write=[boxes.folder / "srv"])

    environments = await boxes.run(spec, "cat /proc/[0-9]*/environ | tr '\\0' ' '")
    assert await boxes.run(spec, 'test "$TOKEN" = its-own-secret && echo has it') == "has it"
    assert "TOKEN=" in environments
    assert "of-the-gateway" not in environments
    assert len((await boxes.run(spec, "echo /proc/[0-9]*")).split()) == 3  # bubblewrap, the server and the shell
    wrappers = named("bwrap", boxes.processes())
    assert wrappers
    assert not [each for each in wrappers if "its-own-secret" in str(each.cmdline()) or each.environ()]
    # The loader writes a file for each process that it debugs: the server, which is 2, but not bubblewrap.
    debugged = {int(path.suffix[1:]) for path in boxes.folder.glob("srv/ld.*")}
    assert 2 in debugged
    assert not debugged & {each.pid for each in wrappers}


@pytest.mark.parametrize("given", ["srv", "link", "link/../state", "/"])
async def test_the_gateways_data_is_hidden_under_a_given_path(boxes, given):
    (boxes.folder / "srv/state/plain").write_text("plain")
    (boxes.folder / "srv/state/shortcut").symlink_to(boxes.home / "encryption.keys")
    spec = boxes.server(read=[boxes.folder / given, boxes.folder / "srv/state", "/etc"])
    state = boxes.folder / "srv/state"

    assert await boxes.run(spec, f"cat {state}/plain; ls -A {boxes.home}") == "plain"
    seen = await boxes.run(spec, f"cat {state}/shortcut {boxes.key_file} {boxes.host.home}/* /etc/shadow")
    assert "the-key" not in seen
    assert "root:" not in seen


async def test_it_cannot_move_the_gateways_home_from_under_its_cover(boxes):
    spec = boxes.server(write=[boxes.folder / "srv"])
    for path in (boxes.home, boxes.home.parent, boxes.key_file):
        assert "busy" in await boxes.run(spec, f"mv {path} {path}-moved")
    assert "Read-only" in await boxes.run(spec, f"touch {boxes.home}/.env")
    with pytest.raises(SandboxError, match="could point the link"):
        await probe(boxes.server(write=[boxes.folder]), boxes.host)


async def test_each_account_has_a_home_that_lasts(boxes):
    spec = boxes.server(isolation="person")
    people = [(spec, ""), (spec, "user:1"), (spec, "user:2"), (boxes.server(), "")]
    people += [(spec.owned_by(Owner(number, str(number))), f"user:{number}") for number in (3, 4)]
    for number, (each, principal_id) in enumerate(people):
        assert await boxes.run(each, f"ls; echo {number} > mine", principal_id) == ""
    for number, (each, principal_id) in enumerate(people):
        assert await boxes.run(replace(each, revision="2", name="renamed"), "cat ~/mine", principal_id) == str(number)


async def test_a_command_outside_usr_brings_its_installation_and_no_more(boxes, tmp_path, monkeypatch):
    user, node = tmp_path / "user", tmp_path / "user/.nvm/v22"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", user / "project"], check=True)  # noqa: ASYNC221
    source = Path(SHELL_SERVER).read_text()
    tool = script(user / "project/bin/tool", f"#!{user}/project/bin/python\n{source}")
    script(user / ".local/bin/uvx", '#!/bin/sh\nexec "${0%x}"')
    script(user / ".local/bin/uv", f"#!{sys.executable}\n{source}")
    (user / ".local/bin/tool").symlink_to(tool)
    script(node / "bin/node", f"#!{sys.executable}\n{source}")
    (node / "include/node").mkdir(parents=True)
    (node / "bin/npx").symlink_to(script(node / "lib/node_modules/npm/npx.js", "#!/usr/bin/env node\n"))
    private = [script(user / name, "private") for name in (".npmrc", "project/.env", ".local/bin/mine", ".local/lib/x")]
    monkeypatch.setenv("PATH", f"{user}/.local/bin:{os.environ['PATH']}")

    for command in ("tool", "uvx", node / "bin/npx"):
        seen = await boxes.run(boxes.server(command), f"cat {' '.join(map(str, private))}")
        assert seen.count("No such file") == len(private)


async def test_bad_settings_are_named(boxes, tmp_path, monkeypatch):
    monkeypatch.setenv("RELATIVE", "data")
    for spec, reason in [
        (boxes.server(read=[tmp_path / "gone"]), "gone' cannot be used: No such file"),
        (boxes.server(read=["${RELATIVE}"]), "is not absolute"),
        (boxes.server(read=["/proc/1"]), "has its own /proc"),
        (boxes.server(read=[f"/{boxes.home}/encryption.keys"]), "keeps its own data"),
        (boxes.server(write=[boxes.key_file]), "keeps its own data"),
        (boxes.server(cwd=str(tmp_path)), "is not in the sandbox"),
        (boxes.server(env={"A": "b\0--share-net"}), "null byte"),
        (boxes.server("no-such-command"), "the command was not found"),
        (boxes.server(script(boxes.home / "tool", "#!/bin/sh")), "is in the gateway's home"),
        (boxes.server(script(tmp_path / "tool", "#!/no/interpreter")), "cannot run in its sandbox"),
    ]:
        with pytest.raises(UpstreamError, match=reason):
            await probe(spec, boxes.host)


async def test_a_stop_lets_it_exit_and_leaves_nothing(boxes):
    spec = boxes.server(*SHELL_COMMAND, "--until-sigterm")
    await boxes.run(spec, "(trap '' TERM; setsid sleep 600 >/dev/null 2>&1 &)")
    await until(lambda: named("sleep", boxes.processes()))
    started = boxes.processes()

    await boxes.pool.close()

    assert (spec.homes / "tenant/left").read_text() == "in good order"
    await until(lambda: not any(is_running(each.pid) for each in started))
