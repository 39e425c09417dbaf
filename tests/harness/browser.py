"""A page in the system's Chromium. Import the `page` fixture into a test module to use it.

Playwright runs an event loop in the test's thread, so `asyncio.run` needs a thread of its own while a page is open.
"""

import os
import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 60_000
# The headless shell is the same engine without the window, and starts several times faster.
_NAMES = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome", "chrome")
_LOOPBACK_ONLY = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1"


def chromium():
    return next(filter(None, map(shutil.which, _NAMES)), None)


@pytest.fixture
def page(request, monkeypatch):
    """Fails the test if a page logged an error. `page.errors` holds them, for a test that expects some to clear."""
    assert "gateway" not in request.fixturenames, "A browser test runs the built package: use `site`."
    if not chromium():
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"A browser test needs one of these on PATH: {', '.join(_NAMES)}.")
    # Django sees Playwright's loop and would refuse the test's own queries.
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "true")
    expect.set_options(timeout=PATIENCE_MS)
    launch = {"executable_path": chromium(), "args": ["--disable-gpu", _LOOPBACK_ONLY]}
    with sync_playwright() as playwright, playwright.chromium.launch(**launch) as browser:
        opened = browser.new_context(viewport={"width": 1440, "height": 900}).new_page()
        opened.context.set_default_timeout(PATIENCE_MS)
        opened.errors = []
        opened.on("pageerror", lambda error: opened.errors.append(str(error)))
        opened.on("console", lambda message: message.type == "error" and opened.errors.append(message.text))
        yield opened
    assert opened.errors == []


def log_in(page, base_url, username, password):
    page.goto(f"{base_url}/admin/login/?next={urlsplit(base_url).path}/admin/")
    page.get_by_label("Username").fill(username)
    page.get_by_label("Password").fill(password)
    page.get_by_role("button", name="Log in").click()
    page.wait_for_url(f"{base_url}/admin/")
