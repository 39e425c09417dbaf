"""A server that is being downloaded, as a model, the command line and the API see it."""

import subprocess

import pytest

from tests.harness.installation import TOOLCRIB
from tests.harness.waiting import PATIENCE_SECONDS, eventually
from tests.servers.launch import Download, is_running, text_of


def status(tenant):
    return tenant.json("get", "sample")["status"]


def test_a_model_is_told_that_the_server_is_starting_and_then_gets_its_tools(tenant, tmp_path):
    download = Download(tmp_path)
    tenant.change("add", "sample", "--connect-timeout", 1.5, "--", *download.command())
    client = tenant.client()

    assert "sample is still starting" in text_of(client.invoke("count"))
    assert "starting" in client.tools()[0]["description"]
    assert status(tenant) == "starting"
    download.finish()
    eventually(lambda: status(tenant) == "ok")

    assert (text_of(client.invoke("count")), len(download.pids)) == ("1", 1)


@pytest.mark.parametrize("command", [["tools", "sample"], ["call", "sample", "count"], ["doctor"]])
def test_a_command_waits_for_the_download(installation, tmp_path, command):
    download = Download(tmp_path)
    installation.cli("add", "sample", "--connect-timeout", 1.5, "--", *download.command())

    process = installation.start([*TOOLCRIB, *command], stderr=subprocess.PIPE)
    if command[0] == "call":
        eventually(lambda: installation.json("get", "sample")["status"] == "starting")
    else:
        assert any("still starting" in line for line in process.stderr)
    download.finish()

    assert process.wait(PATIENCE_SECONDS) == 0
    assert (installation.json("get", "sample")["status"], list(map(is_running, download.pids))) == ("ok", [False])


def test_a_connection_test_answers_in_time_and_its_download_goes_on_until_the_gateway_stops(installation, tmp_path):
    finishing, endless = Download(tmp_path, "npx"), Download(tmp_path, "uvx")
    installation.cli("add", "sample", "--disabled", "--connect-timeout", 1.5, "--", *finishing.command())
    installation.cli("add", "endless", "--disabled", "--connect-timeout", 0.2, "--", *endless.command())
    installation.cli("user", "add", "olga", "--superuser", "--password-stdin", input="a long pass phrase\n")
    headers = {"authorization": f"Bearer {installation.cli('token', 'add', 'olga')}"}
    gateway = installation.serve()
    servers = f"{gateway.url}/api/v1/tenants/default/servers"

    for name in ("sample", "sample", "endless"):
        assert "still starting" in gateway.http.post(f"{servers}/{name}/test", headers=headers).json()["error"]
    finishing.finish()

    eventually(lambda: gateway.http.get(f"{servers}/sample/tools", headers=headers).json())
    gateway.stop()
    eventually(lambda: not any(map(is_running, finishing.pids + endless.pids)))
    assert len(finishing.pids) == 1
