"""What holds for every page."""

import re
from collections import Counter

import pytest
from django.contrib.contenttypes.models import ContentType
from django.db import connection
from django.test.utils import CaptureQueriesContext

from routerapp.admin.base import page_url
from routerapp.admin.tenants.agent_view import agent_view
from routerapp.catalog.listing import Listing
from routerapp.control.access.keys import add_key, save_key
from routerapp.control.access.tokens import add_token
from routerapp.control.servers.changes import save_server
from routerapp.control.tenants import save_tenant
from routerapp.store.specs import spec_of
from routerapp.store.states import record_failure
from routerapp.upstream.errors import UpstreamError
from tenants.models import AuditRow
from tests.admin import teams
from tests.admin.forms import errors_of
from tests.admin.teams import OPERATOR, add_call, add_rule, logged_in, set_tools, tool
from tests.admin.walk import autocomplete_urls, text_of, urls_about
from tests.harness.approvals import ask

MARKUP = "\"'><script>alert(1)</script><img src=x onerror=alert(1)>"


def pages(client, team):
    return {url: text_of(client.get(url)) for url in urls_about(team)}


def test_no_page_holds_a_secret(operator, ours):
    for url, text in pages(operator, ours).items():
        assert not any(secret in text for secret in [*ours.secrets, ours.admin.password]), url


def test_no_page_loads_anything_from_another_host(operator, ours):
    sources = re.findall(r'(?:src|<link[^>]* href)="([^"]*)"', "".join(pages(operator, ours).values()))
    assert sources
    assert all(source.startswith(("/static/", "/admin/")) for source in sources)


def test_no_page_of_the_built_package_repeats_a_panel_or_an_id(served, operator, ours):
    served.http.cookies.update({name: cookie.value for name, cookie in operator.cookies.items()})
    shown = {url: served.http.get(url).text for url in urls_about(ours)}

    assert "<h2" in shown[page_url(ours.tenant)]
    for url, text in shown.items():
        parts = Counter(re.findall(r'\sid="[^"]*"|<h2[^>]*>.*?</h2>', text, re.DOTALL))
        assert [part for part, times in parts.items() if times > 1] == [], url


@pytest.mark.parametrize("role", ["admin", "viewer"])
def test_markup_from_a_server_or_a_user_is_text_on_every_page(ours, role):
    schema = {"properties": {MARKUP: {"description": MARKUP, "default": MARKUP}, "kind": {"enum": [MARKUP]}}}
    for server in (ours.local, ours.remote):
        save_server(OPERATOR, server, {"description": MARKUP, "args": [MARKUP], "direct_tools": ["*", MARKUP]})
        save_server(OPERATOR, server, {"pin_tools": server == ours.remote})
        set_tools(server, [tool(MARKUP, description=f"{MARKUP}\ud800", inputSchema=schema)])
        record_failure(spec_of(server), UpstreamError(MARKUP, stderr_tail=MARKUP))
    save_tenant(OPERATOR, ours.tenant, {"name": MARKUP})
    save_key(OPERATOR, ours.key, {"disabled_tools": [MARKUP]})
    AuditRow.objects.all().delete()
    add_call(ours.tenant, ours.local.name, MARKUP, MARKUP, client=MARKUP, error=MARKUP, arguments={MARKUP: MARKUP})
    approval = ask(ours.key, ours.local, MARKUP, {MARKUP: MARKUP})

    client = logged_in(getattr(ours, role))
    shown = {url: text for url, text in pages(client, ours).items() if "text/html" in text}
    shown["preview"] = client.post(page_url(ours.local, "preview_filter"), {"disabled_tools": f"*\nx{MARKUP}"}).text
    for url, text in shown.items():
        assert "<script>alert" not in text, url
        assert "<img src=x" not in text, url
    for url in ("/admin/", *map(page_url, [ours.tenant, ours.local, ours.remote, approval, AuditRow.objects.get()])):
        assert "&lt;script&gt;alert(1)" in shown[url]


@pytest.mark.parametrize("role", ["operator", "admin"])
def test_no_page_makes_more_queries_as_rows_are_added(operator, ours, role, monkeypatch):
    # Whether a listing is still in memory depends on the garbage collector.
    monkeypatch.setattr(Listing, "in_memory", lambda digest: None)
    client = operator if role == "operator" else logged_in(ours.admin)
    filtered = [f"/admin/tenants/auditrow/?{query}" for query in ("tenant=heron", "tool=x", "since=2020-01-01")]
    urls = [*urls_about(ours), *autocomplete_urls(), *filtered]

    def queries(url):
        agent_view.cache_clear()
        ContentType.objects.clear_cache()
        with CaptureQueriesContext(connection) as captured:
            text_of(client.get(url))
        return len(captured)

    before = {url: queries(url) for url in urls}
    add_more_of_everything(ours)
    assert {url: queries(url) for url in urls} == before


def add_more_of_everything(team):
    for name in ("a", "b", "c"):
        other = teams.add_team(name)
        teams.save_member(OPERATOR, other.tenant, team.admin, "admin")
        teams.add_member(team.tenant, name, "viewer")
        teams.add_remote_server(team.tenant, name)
        add_key(OPERATOR, team.tenant, {"name": name})
        add_token(OPERATOR, team.admin, {"name": name})
        add_call(team.tenant, name, f"{team.slug}_read", name)
        ask(team.key, team.local, name, {})
        add_rule(team.tenant, name, groups=[name], effect="confirm")
    for server in (team.local, team.remote):
        values = dict.fromkeys("ABC", "x")
        save_server(OPERATOR, server, {"headers": values, "env": values})
        set_tools(server, [*server.state.listing["tools"], *map(tool, "abc")])


@pytest.mark.parametrize("query", ["q=%00", "tenant=%00", "before=x", "since=x", "o=99", "p=99", f"before={10**30}"])
def test_a_mangled_query_string_breaks_no_page(operator, ours, query):
    for url in urls_about(ours):
        if not re.search(r"/\d+/", url):
            assert operator.get(f"{url}?{query}").status_code < 500


@pytest.mark.parametrize("tenant", ["heron", "\0", str(10**30)])
def test_the_search_among_many_tenants_refuses_what_is_not_an_id(operator, ours, monkeypatch, tenant):
    monkeypatch.setattr("routerapp.admin.forms._LONGEST_MENU", 0)
    assert "admin-autocomplete" in operator.get("/admin/tenants/key/add/", {"tenant": tenant}).text
    assert "tenant" in errors_of(operator.post("/admin/tenants/key/add/", {"tenant": tenant, "name": "x"}))
