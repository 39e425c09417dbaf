"""The package as people get it. Installing downloads the dependencies, so this runs only with TEST_INSTALL=1."""

import os
import re
import subprocess
import sys

import pytest

from tests.harness.client import McpClient
from tests.harness.installation import ROOT
from tests.servers.launch import text_of

PIP = [sys.executable, "-m", "pip"]

pytestmark = pytest.mark.skipif(not os.environ.get("TEST_INSTALL"), reason="Set TEST_INSTALL=1 to build and install.")


def from_wheel(python, folder):
    subprocess.run([*PIP, "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, ROOT], check=True)
    # Without constraints, as in the README: people get the newest versions that pyproject.toml allows.
    return [*PIP, "--python", python, "install", "--quiet", "--no-compile", next(folder.glob("*.whl"))]


def from_git(python, folder):
    install = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--python", python]
    return [*install, "--constraint", ROOT / "constraints.txt", f"git+{ROOT.as_uri()}"]


@pytest.mark.parametrize("source", [from_wheel, from_git])
def test_it_serves_a_call_and_a_styled_admin_from_inside_another_project(installation, tmp_path, source):
    programs = tmp_path / "venv" / "bin"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", programs.parent], check=True)
    subprocess.run(source(programs / "python", tmp_path), check=True)
    for name in ("config", "tenants"):
        (installation.folder / name).mkdir()
        (installation.folder / name / "__init__.py").write_text("raise SystemExit('The wrong package was imported.')")
    installation.env |= {"PYTHONPATH": ".", "DJANGO_SETTINGS_MODULE": "config.production"}

    gateway = installation.serve("--demo", command=[programs / "toolcrib"], DATABASE_URL="", REDIS_URL="")

    key = re.search(r"Demo key: +(\S+)", gateway.output)[1]
    client = McpClient(gateway.http, f"{gateway.url}/t/demo/mcp", key)
    assert text_of(client.invoke("echo", {"text": "installed"}, server="demo")) == "installed"
    sheets = re.findall(r'href="([^"]+\.css)"', gateway.http.get("/", follow_redirects=True).text)
    assert {sheet.split("/")[2] for sheet in sheets} == {"admin", "toolcrib"}
    assert {gateway.http.get(sheet).status_code for sheet in sheets} == {200}
