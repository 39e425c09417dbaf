"""Follows docs/tutorial.md from an empty home. With TEST_SCREENSHOTS=1, it also makes the page's pictures again."""

import os
import re
import shlex
import subprocess
from typing import NamedTuple

import pytest
from playwright.sync_api import expect

from tests.harness.browser import PATIENCE_MS, log_in, page  # noqa: F401
from tests.harness.installation import ROOT, TOOLCRIB, Installation
from tests.harness.npm import node_modules
from tests.harness.waiting import PATIENCE_SECONDS

TUTORIAL = ROOT / "docs" / "tutorial.md"
ADDRESS = "http://127.0.0.1:8000"


class Step(NamedTuple):
    commands: str
    output: list[str]  # the lines that the page shows


def steps():
    found = []
    for language, text in re.findall(r"^```(\w+)\n(.*?)^```", TUTORIAL.read_text(), re.MULTILINE | re.DOTALL):
        if language == "sh":
            found.append(Step(text, []))
        else:
            found[-1].output.extend(text.splitlines())
    return found


def shows(line, output):
    """In the page's line, … stands for any text, and columns may have any width."""
    pattern = ".*".join(" +".join(map(re.escape, part.split())) for part in line.split("…"))
    return re.search(pattern, output)


def follow(step, gateway):
    """Runs it as typed, but on the gateway's free port, and with the file server that npm-tools installed."""
    commands = step.commands.replace(ADDRESS, gateway.url).replace(
        "npx -y @modelcontextprotocol/server-filesystem", shlex.quote(f"{node_modules()}/.bin/mcp-server-filesystem")
    )
    script = f'toolcrib() {{ {shlex.join(TOOLCRIB)} "$@"; }}\n{commands}'
    folder = gateway.installation.folder
    env = gateway.installation.env | {"HOME": str(folder / "reader"), "no_proxy": "127.0.0.1"}
    done = subprocess.run(
        ["sh", "-ec", script], env=env, cwd=folder, capture_output=True, text=True, timeout=2 * PATIENCE_SECONDS
    )
    assert done.returncode == 0, done.stderr
    assert [line for line in step.output if not shows(line, done.stdout)] == [], done.stdout
    return done.stdout


def photograph(page, name, height):  # noqa: F811
    assert f"(images/{name}.png)" in TUTORIAL.read_text()
    if os.environ.get("TEST_SCREENSHOTS"):
        page.set_viewport_size({"width": 1400, "height": height})
        page.screenshot(path=TUTORIAL.parent / "images" / f"{name}.png")


@pytest.fixture
def empty(tmp_path):
    # The public URL makes links and pictures show the tutorial's address, whichever port the gateway has.
    with Installation(tmp_path, migrated=False, from_wheel=True, PUBLIC_URL=ADDRESS) as installation:
        yield installation


def test_the_tutorial_leads_from_an_empty_home_to_a_members_audited_call(empty, page):  # noqa: F811
    install, serve, add_tenant, add_server, invite, call, audit = steps()
    assert "pip install ." in install.commands  # test_installed.py runs that; this test has the built wheel
    assert serve.commands == "toolcrib serve\n"
    gateway = empty.serve()

    follow(add_tenant, gateway)
    follow(add_server, gateway)
    log_in(page, gateway.url, "admin", gateway.admin_password)
    page.get_by_role("link", name="Tenants", exact=True).first.click()
    page.get_by_role("link", name="acme", exact=True).click()
    expect(page.locator("#content")).to_contain_text("invoke_tool")
    photograph(page, "tenant", 800)

    link = follow(invite, gateway).strip().replace(ADDRESS, gateway.url)
    private = page.context.browser.new_page()
    private.set_default_timeout(PATIENCE_MS)
    private.goto(link)
    for box in private.locator("input[type=password]").all():
        box.fill("a phrase for the tutorial")
    box.press("Enter")
    expect(private.locator("body")).to_contain_text(f"--transport http toolcrib-acme {ADDRESS}/t/acme/mcp")
    photograph(private, "me", 532)

    follow(call, gateway)
    assert (empty.folder / "reader/notes/plan.txt").read_text() == "Ship on Friday.\n"

    follow(audit, gateway)
    page.get_by_role("link", name="Audit", exact=True).first.click()
    calls = page.get_by_role("row").filter(has_text="ann")
    expect(calls).to_have_text([re.compile("write_file"), re.compile("read_text_file")])
    photograph(page, "audit", 390)
