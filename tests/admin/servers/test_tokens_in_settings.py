"""A token in a server's arguments or URL reaches no viewer."""

import pytest

from routerapp.control.access.tokens import add_token
from routerapp.control.servers.changes import save_server
from routerapp.core.masking.settings import mask_setting
from routerapp.store.specs import spec_of
from routerapp.store.states import record_failure
from routerapp.upstream.errors import UpstreamError
from tenants.models import Change
from tests.admin.forms import submit
from tests.admin.teams import OPERATOR, REMOTE_URL, logged_in
from tests.admin.walk import text_of, urls_about
from tests.api.world import Caller

MARK = "Zq7Lm2Xv9Kp4"
URL = f"{REMOTE_URL}/s/{MARK}{MARK}/mcp?as=sk-{MARK}{MARK}&token={MARK}"
ARGUMENTS = ["serve", f"ghp_{MARK}", f"--as=xoxb-{MARK}", f"eyJ{MARK}.{MARK}.{MARK}", URL]


@pytest.fixture(autouse=True)
def _with_tokens(ours):
    save_server(OPERATOR, ours.remote, {"url": URL})
    save_server(OPERATOR, ours.local, {"args": ARGUMENTS})


def test_no_page_or_route_shows_a_viewer_a_token(ours):
    record_failure(spec_of(ours.remote), UpstreamError(f"No answer at {URL}", f"Bad ghp_{MARK}"))
    browser, api = logged_in(ours.viewer), Caller(add_token(OPERATOR, ours.viewer, {})[1])

    pages = [*urls_about(ours), f"/admin/tenants/change/{Change.objects.filter(kind='server')[0].pk}/change/"]
    shown = {url: text_of(browser.get(url, follow=True)) for url in pages}
    shown |= {path: str(api.get(f"/tenants/{ours.slug}/{path}")) for path in ("servers", "history", "config")}

    assert [place for place, text in shown.items() if MARK in text] == []
    assert all(f"{REMOTE_URL}/s/***" in shown[place] for place in ("servers", "history", pages[-1]))


def test_saving_a_page_that_shows_masks_keeps_the_tokens(operator, ours):
    submit(operator, ours.remote, description="Edited")
    save_server(OPERATOR, ours.local, {"args": [*mask_setting("args", ARGUMENTS), "--quiet"]})

    assert (ours.remote.description, ours.remote.url) == ("Edited", URL)
    assert ours.local.args == [*ARGUMENTS, "--quiet"]
