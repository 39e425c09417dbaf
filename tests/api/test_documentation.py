import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from routerapp.api.root import api
from routerapp.core.statuses import CallStatus
from routerapp.store.logs import AUDIT_FIELDS
from tests.harness.browser import page  # noqa: F401
from tests.harness.installation import ROOT
from tests.harness.waiting import PATIENCE_SECONDS

EXAMPLE = ROOT / "examples" / "new_tenant.py"
API_PAGE = ROOT / "docs" / "api.md"


@pytest.fixture
def token(gateway):
    return gateway.installation.cli("token", "add", "admin")


def test_the_example_prints_what_the_docs_show(gateway, token):
    command = [sys.executable, EXAMPLE, gateway.url, sys.executable, "-P", ROOT / "routerapp" / "demo.py"]

    done = subprocess.run(command, env={"TOKEN": token}, capture_output=True, text=True, timeout=2 * PATIENCE_SECONDS)

    assert done.returncode == 0, done.stderr
    assert f"```text\n{done.stdout}```" in API_PAGE.read_text()


def test_the_interactive_docs_send_a_request_and_load_nothing_from_elsewhere(site, page):  # noqa: F811
    token, elsewhere = site.installation.cli("token", "add", "admin"), []
    page.route(lambda url: not url.startswith(f"{site.url}/"), lambda route: (elsewhere.append(route), route.abort()))

    page.goto(f"{site.url}/api/v1/docs")
    page.get_by_role("button", name="Authorize", exact=True).click()
    page.locator(".modal-ux input").fill(token)
    page.get_by_role("button", name="Apply credentials").click()
    page.get_by_role("button", name="Close").click()
    page.get_by_text("Get Me", exact=True).click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()

    expect(page.locator(".live-responses-table")).to_contain_text('"superuser": true')
    assert elsewhere == []


def test_the_docs_list_every_route_with_its_methods():
    rows = re.findall(r"^\| `([^`]+)` \| ([A-Z, ]+) \|", API_PAGE.read_text(), re.MULTILINE)

    assert {path.replace("…", "/tenants/{slug}"): set(methods.lower().split(", ")) for path, methods in rows} == {
        path.removeprefix("/api/v1"): set(methods) for path, methods in api.get_openapi_schema()["paths"].items()
    }


def test_the_docs_explain_every_audit_field_and_status():
    explained = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs" / "audit.md").read_text(), re.MULTILINE)

    assert {*AUDIT_FIELDS, *CallStatus} <= set(explained)
