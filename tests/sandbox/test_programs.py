"""A command behaves in its sandbox as it does outside, or the status says what it lacks."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from routerapp.upstream.errors import UpstreamError
from routerapp.upstream.probe import probe
from routerapp.upstream.sandbox.registries import registry_hosts, registry_variables
from tests.harness.npm import node_modules, official_server
from tests.sandbox.boxes import script
from tests.sandbox.listeners import Listener, Resolver
from tests.sandbox.shell import SHELL_SERVER, need

pytestmark = pytest.mark.anyio


@pytest.fixture
def user(tmp_path, monkeypatch):
    """A home folder, and none of this host's own settings for packages."""
    for name in list(os.environ):
        if name.upper().startswith(("NPM_", "PIP_", "UV_", "XDG_", "PYENV_", "MISE_")) or name.lower().endswith(
            "_proxy"
        ):
            monkeypatch.delenv(name)
    (tmp_path / "user").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    return tmp_path / "user"


def installed(prefix, name):
    """A program that is the shell server, and sets $WHICH to its version."""
    (prefix / "include/node").mkdir(parents=True)
    source = f"import os; os.environ['WHICH'] = {prefix.name!r}\n{Path(SHELL_SERVER).read_text()}"
    return script(prefix / "bin" / name, f"#!{sys.executable} -S\n{source}")


@pytest.mark.parametrize("launcher", ["npx", "uvx"])
async def test_a_launcher_asks_the_companys_registry_without_the_hosts_tokens(boxes, user, monkeypatch, launcher):
    Resolver(monkeypatch, {"packages.corp.test": "127.0.0.1"})
    with Listener("{}") as registry:
        place = f"packages.corp.test:{registry.port}"
        script(user / ".npmrc", f"registry=http://{place}/npm/\n//{place}/npm/:_authToken=hosts-token\n")
        script(user / ".config/uv/uv.toml", f'[[index]]\nurl = "http://me:hosts-token@{place}/simple"\ndefault = true')
        monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{Path(sys.executable).parent}")
        spec = boxes.server(need(launcher), "corp-server", allow_hosts=("a.test",), protocol="handshake")
        with pytest.raises(UpstreamError, match="exited"):
            await probe(spec, boxes.host)

    assert any(b"/corp-server" in request for request in registry.requests)
    assert not any(b"authorization" in request.lower() for request in registry.requests)


def test_registries_are_read_from_variables_and_files(user, monkeypatch):
    script(user / ".npmrc", "registry=https://me:token@npm.corp.test/\n@team:registry=https://team.corp.test:8443/\n")
    pip = "[global]\nindex-url = https://a.corp.test/simple\nextra_index_url =\n http://me:token@b.corp.test/\n /wheels"
    script(user / ".config/pip/pip.conf", pip)
    script(user / ".config/uv/uv.toml", 'index-url = "https://overridden.test"\n[[index]]\nurl = "https://d.corp.test"')
    monkeypatch.setenv("UV_DEFAULT_INDEX", "corp=https://token@c.corp.test/simple?key=token")

    variables = registry_variables("npx server", str(Path(need("npm")).parent))

    assert variables == {
        "npm_config_registry": "https://npm.corp.test/",
        "npm_config_@team:registry": "https://team.corp.test:8443/",
        "PIP_INDEX_URL": "https://a.corp.test/simple",
        "PIP_EXTRA_INDEX_URL": "http://b.corp.test/",
        "UV_INDEX_URL": "https://c.corp.test/simple",
        "UV_INDEX": "https://d.corp.test",
    }
    hosts = {str(each).replace(".corp.test", "") for each in registry_hosts("uvx server", variables)}
    assert hosts == {"npm", "team:8443", "a", "b:80", "c", "d"}


def test_with_no_index_set_a_python_installer_gets_the_hosts_that_pip_knows():
    index = pytest.importorskip("pip._internal.models.index").PyPI
    public = {index.netloc, index.file_storage_domain}

    for variables in ({}, {"UV_INDEX_URL": index.simple_url}):
        assert {each.host for each in registry_hosts("/opt/bin/uvx server", variables)} == public
    assert not list(registry_hosts("python server.py", {}))


async def test_a_mise_shim_runs_the_version_that_it_does_outside(boxes, user, monkeypatch):
    mise = need("mise")
    installed(user / ".local/share/mise/installs/node/22.1.0", "node")
    script(user / ".config/mise/config.toml", '[tools]\nnode = "22.1.0"')
    monkeypatch.setenv("MISE_OFFLINE", "1")
    subprocess.run([mise, "reshim"], cwd=user, check=True)  # noqa: ASYNC221
    monkeypatch.setenv("PATH", f"{user}/.local/share/mise/shims:{os.environ['PATH']}")
    monkeypatch.chdir(user)

    for command in ("node", script(user / "tool", "#!/usr/bin/env node\n")):
        assert await boxes.run(boxes.server(command), "echo $WHICH") == "22.1.0"


@pytest.mark.skipif(not shutil.which("pyenv"), reason="This test needs pyenv.")
async def test_a_pyenv_shim_runs_the_projects_version(boxes, user, monkeypatch):
    for version in ("3.1.1", "3.2.2"):
        installed(user / ".pyenv/versions" / version, "own-server")
    script(user / ".pyenv/version", "3.1.1")
    project = script(user / "project/.python-version", "3.2.2").parent
    monkeypatch.setenv("PYENV_ROOT", str(user / ".pyenv"))
    subprocess.run(["pyenv", "rehash"], check=True)  # noqa: ASYNC221
    monkeypatch.setenv("PATH", f"{user}/.pyenv/shims:{os.environ['PATH']}")

    assert await boxes.run(boxes.server("own-server"), "echo $WHICH") == "3.1.1"
    assert await boxes.run(boxes.server("own-server", cwd=str(project), write=[project]), "echo $WHICH") == "3.2.2"
    script(project / ".python-version", "3.9.9")
    with pytest.raises(UpstreamError, match=r"pyenv has no program for .*3\.9\.9"):
        await probe(boxes.server("own-server", cwd=str(project), write=[project]), boxes.host)


async def test_a_manager_that_the_server_can_rewrite_is_not_run_outside(boxes, user):
    script(user / "work/bin/pyenv", f"#!/bin/sh\ntouch {user}/escaped")
    shim = script(user / "work/shims/tool", f"#!{sys.executable} -S\n{Path(SHELL_SERVER).read_text()}")
    assert await boxes.run(boxes.server(shim, write=[user / "work"]), "echo ran") == "ran"
    assert not (user / "escaped").exists()


@pytest.mark.parametrize("settings", [{}, {"host_network": True}, {"read": ["/etc"]}])
async def test_the_users_home_is_the_sandboxs_in_passwd_too(boxes, settings):
    spec = boxes.server(**settings)
    line = f"{sys.executable} -Sc 'import os, pwd; print(pwd.getpwuid(os.getuid()).pw_dir)'"
    assert await boxes.run(spec, line) == "/server-home"


async def test_the_status_names_a_path_that_it_lacks_and_how_to_grant_it(boxes, tmp_path):
    (notes := tmp_path / "my notes").mkdir()
    (data := tmp_path / "data").mkdir()
    files = boxes.server(*official_server("filesystem", data), read=[node_modules()], protocol="handshake")
    for spec, advice in [
        (files, f"does not show {data}. An operator can grant that with --read-path .* --read-path {data}.$"),
        (boxes.server("ls", notes), f"--read-path '{notes}'.$"),
        (boxes.server("touch", data / "new", read=[data]), f"may not change {data}. .* with --write-path {data}.$"),
        (boxes.server("ls", tmp_path / "nowhere", boxes.key_file, boxes.home), "exited with status 2.$"),
    ]:
        with pytest.raises(UpstreamError, match=advice):
            await probe(spec, boxes.host)
