"""From a tenant's URL alone to an audit row with a person's name, with the official SDKs and a real browser."""

import json
import sys
from pathlib import Path

from playwright.sync_api import expect

from tests.harness.browser import page  # noqa: F401
from tests.harness.npm import node_modules
from tests.harness.people import PASSWORD
from tests.harness.sso import identity_provider  # noqa: F401
from tests.people.test_second_factor import code_of

SDKS = {
    "Python SDK": [sys.executable, "-m", "tests.e2e.people.python_client"],
    "TypeScript SDK": ["node", Path(__file__).with_name("typescript_client.cjs")],
}


def test_an_invited_member_and_one_from_a_group_log_in_consent_and_call(installation, identity_provider, page):  # noqa: F811
    installation.env["NODE_PATH"] = str(node_modules())
    tenant = installation.serve(**identity_provider.settings).new_tenant("--oauth", "--sso-group", "eng=member")
    tenant.add_sample()
    identity_provider.set_person("sam", groups=["eng"])
    page.goto(tenant.cli("user", "invite", "mia", "--role", "member"))
    for box in page.locator("input[type=password]").all():
        box.fill(PASSWORD)
    page.keyboard.press("Enter")
    # Beside single sign-on, a password needs a second factor.
    page.get_by_label("Code", exact=True).fill(code_of(page.locator("#secret").text_content()))
    page.keyboard.press("Enter")
    recovery_codes = page.locator("#recovery-codes").inner_text().split()

    def with_password():
        page.get_by_label("Username").fill("mia")
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Log in").click()
        page.get_by_label("Code", exact=True).fill(recovery_codes.pop())
        page.keyboard.press("Enter")

    for person, log_in in (("mia", with_password), ("sam", lambda: identity_provider.log_in_on(page, "sam"))):
        for sdk, command in SDKS.items():
            call = {"server": "sample", "tool": "echo", "arguments": {"text": f"Hello, {person}."}}
            client = installation.start([*command, tenant.url, "invoke_tool", json.dumps(call)])
            page.context.clear_cookies()

            page.goto(client.stdout.readline().strip())
            log_in()
            expect(page.locator("form.card")).to_contain_text(f"{sdk} asks to call tools as {person}")
            page.get_by_role("button", name="Allow").click()

            assert client.stdout.readline() == f"Hello, {person}.\n"
            row = tenant.last_call()
            assert (row["user"], row["key"], row["status"]) == (person, f"app/{sdk}", "ok")
            assert page.errors == []
