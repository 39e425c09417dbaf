"""In a browser: an admin enrols, logs in with each kind of code, and is let back in from the command line."""

import re
import subprocess

from playwright.sync_api import expect

from tests.harness.browser import page  # noqa: F401
from tests.harness.installation import Installation
from tests.harness.people import PASSWORD
from tests.people.test_second_factor import code_of


def test_an_admin_enrols_and_logs_in_with_each_code_once(page, tmp_path):  # noqa: F811
    def press(name):
        with page.expect_navigation():
            page.get_by_role("button", name=name).click()

    def give_password():
        page.context.clear_cookies()
        page.goto(f"{gateway.url}/admin/tenants/server/")
        page.get_by_label("Username").fill("ann")
        page.get_by_label("Password").fill(PASSWORD)
        press("Log in")

    def give(code, button="Log in"):
        page.get_by_label("Code", exact=True).fill(code)
        press(button)

    with Installation(tmp_path / "first", from_wheel=True, DATABASE_URL="", SECOND_FACTOR="admins") as installation:
        gateway = installation.serve()
        tenant = gateway.new_tenant()
        tenant.cli("user", "add", "ann", "--role", "admin", "--password-stdin", input=PASSWORD)

        give_password()
        assert page.get_by_alt_text("QR code").evaluate("image => image.decode().then(() => image.naturalWidth)") > 200
        page.reload()
        secret = page.locator("#secret").text_content()
        give(code_of(secret), "Turn on")
        recovery = page.locator("#recovery-codes").inner_text().split()
        page.get_by_role("link", name="Continue").click()
        page.wait_for_url("**/admin/tenants/server/")
        installation.cli("backup", tmp_path / "backup.tar.gz")

        for code in (code_of(secret, 1), recovery[0]):
            give_password()
            give(code)
            expect(page).to_have_url(f"{gateway.url}/admin/tenants/server/")
            give_password()
            give(code)
            expect(page.get_by_text("has been used")).to_be_visible()
            page.goto(f"{gateway.url}/admin/")
            expect(page).to_have_url(re.compile("/login/"))

        tenant.cli("user", "set", "ann", "--reset-second-factor")
        give_password()
        assert page.locator("#secret").text_content() != secret
    assert [each for each in (secret, *recovery, "Traceback") if each in gateway.log] == []

    # The backup is restored with passwords off.
    with Installation(tmp_path / "restored", migrated=False, DATABASE_URL="", PASSWORD_LOGIN="false") as restored:
        restored.home.mkdir(mode=0o700)
        subprocess.run(["tar", "-xf", tmp_path / "backup.tar.gz", "-C", restored.home], check=True)
        gateway = restored.serve()
        page.context.clear_cookies()
        page.goto(f"{gateway.url}/admin/")
        expect(page.get_by_text("Passwords are turned off")).to_be_visible()
        page.goto(restored.cli("user", "invite", "ann"))
        press("Log in")
        give(code_of(secret, 1))
        expect(page).to_have_url(f"{gateway.url}/admin/")
