"""Adding, changing and reading rules."""

import pytest

from routerapp.admin.base import page_url
from routerapp.admin.rules.templates import BLANK, DATA_FLOW, TEMPLATES
from routerapp.control.rules.changes import save_rule
from routerapp.control.rules.checking import Rights
from tenants.models import AuditRow, Rule
from tests.admin.forms import errors_of, fields_of, submit
from tests.admin.rules.desk import preview, taking, url_of
from tests.admin.teams import OPERATOR, add_call, add_rule, logged_in, set_tools
from tests.admin.test_pages import MARKUP

LIST = "/admin/tenants/rule/"
# For each template: what is typed, a call that gets the effect, and one that is left alone.
USES = {
    "read-only": ({"groups": "interns"}, "deny", ("mail", "send", {}), ("customers", "query", {})),
    "reserved-server": (
        {
            "servers": "customers",
            "unless_groups": "heron-sre",
            "warned": "Nobody in this tenant has the group heron-sre.",
        },
        "deny",
        ("customers", "query", {}),
        ("mail", "send", {}),
    ),
    "queries-only": (
        {"tools": "customers/query", "arguments": "sql", "allowed": "Postgres"},
        "deny",
        ("customers", "query", {"sql": "delete from people"}),
        ("customers", "query", {"sql": "select 1"}),
    ),
    "outside-mail": (
        {"tools": "mail/send", "arguments": "to\r\n", "allowed": "@Corp.example"},
        "confirm",
        ("mail", "send", {"to": "ann@corp.example", "cc": "eve@other.example"}),
        ("mail", "send", {"to": "ann@corp.example"}),
    ),
    "one-folder": (
        {"tools": "export", "arguments": "path\npaths", "allowed": "/srv/out"},
        "deny",
        ("customers", "export", {"paths": ["/srv/out/a", "/srv/out/../b"]}),
        ("customers", "export", {"path": "/srv/out/a", "paths": ["/srv/out/b"]}),
    ),
    "stop": ({"tools": "mail/send"}, "deny", ("mail", "send", {}), ("mail", "save_draft", {})),
    "rate": ({"servers": "mail"}, "limit", ("mail", "send", {}), ("customers", "query", {})),
    "redact": ({"servers": "customers"}, "redact", ("customers", "query", {}), ("mail", "send", {})),
}


@pytest.mark.parametrize("template", sorted(TEMPLATES.keys() - {BLANK, DATA_FLOW}))
def test_a_template_makes_the_rule_that_its_title_says(admin, tenant, ivy, template):
    typed, effect, covered, other = USES[template]
    submit(admin, url_of("add", tenant, template=template), typed)
    rights = Rights(tenant, ivy.user)
    assert (rights.check(*covered).effect, rights.check(*other).effect) == (effect, None)


@pytest.mark.parametrize("template", [name for name, each in TEMPLATES.items() if each.asks])
def test_a_template_is_not_saved_without_what_it_asks_for(admin, tenant, template):
    refused = submit(admin, url_of("add", tenant, template=template))
    assert set(errors_of(refused)) == set(TEMPLATES[template].asks)
    assert not tenant.rules.exists()


def test_the_preview_replays_and_saves_nothing(admin, tenant, ivy):
    for server, tool in (("mail", "send"), ("mail", "send"), ("customers", "query")):
        add_call(tenant, server, tool, "laptop", user="ivy")
    shown = preview(admin, tenant, "read-only", groups="interns")
    assert (shown.context["replay"].matched, shown.context["replay"].checked) == (2, 3)
    assert "<strong>ivy</strong> (2)" in shown.text
    assert not tenant.rules.exists()


def test_the_preview_names_what_is_missing_or_wrong(admin, tenant):
    assert "fill in: Groups that may only read." in preview(admin, tenant, "read-only").text
    typed = {"tools": "query", "arguments": "sql", "allowed": "oracle"}
    assert "SQL dialect: reads_only cannot take" in preview(admin, tenant, "queries-only", **typed).text


def test_a_warning_is_seen_before_the_rule_is_saved(admin, tenant):
    url = url_of("add", tenant, template="read-only")
    warned = submit(admin, url, groups="intrens")
    assert "Nobody in this tenant has the group intrens." in warned.text
    assert not tenant.rules.exists()
    admin.post(url, fields_of(warned))
    assert tenant.rules.get().groups == ["intrens"]


def test_names_that_exist_are_offered_and_a_last_line_searches_them(admin, tenant, ivy, theirs):
    offers = admin.post(
        url_of("offers", tenant), {"servers": "mail", "tools": "mail/send", "except_tools": "DRAFT"}
    ).json()
    assert {name: offer["names"] for name, offer in offers.items() if offer["names"]} == {
        "groups": ["interns"],
        "unless_groups": ["interns"],
        "servers": ["customers", "tickets"],
        "tools": ["mail/save_draft"],
        "except_tools": ["mail/save_draft"],
        "arguments": ["to", "cc", "body"],
    }
    assert offers["except_tools"]["completes"] == "DRAFT"


def test_another_effect_drops_the_hidden_fields_of_the_first(admin, tenant):
    rule = add_rule(tenant, "slow", effect="limit", rate="1/minute")
    submit(admin, rule, effect="label", label="slow")
    assert (rule.effect, rule.rate, rule.label) == ("label", "", "slow")


def test_an_edit_keeps_what_was_changed_elsewhere(admin, tenant):
    rule = add_rule(tenant, "mail", effect="deny", tools=["send"])
    opened = fields_of(admin.get(page_url(rule)))
    save_rule(OPERATOR, rule, {"unless": 'user == "ann"', "watch": True})
    admin.post(page_url(rule), opened | {"test": "one_of", "arguments": "body", "allowed": "hi"})
    rule.refresh_from_db()
    assert (rule.unless, rule.watch) == ('(user == "ann")\n&& args.body in ["hi"]', True)


def test_only_an_operator_makes_or_changes_a_rule_for_all_tenants(admin, operator, ours, tenant):
    url = url_of("add", None, template="stop")
    form = fields_of(operator.get(url)) | {"tools": "send"}
    admin.post(url, form)
    assert not Rule.objects.filter(tenant=None).exists()
    operator.post(url, form)
    rule = Rule.objects.get(tenant=None)

    for client in (admin, logged_in(ours.viewer)):
        assert page_url(rule) in client.get(LIST, {"tenant": tenant.slug}).text
        assert "only an operator can change it" in client.get(page_url(rule)).text
        for page in ("change", "delete", "preview"):
            assert client.post(page_url(rule, page), form | {"post": "yes", "watch": "on"}).status_code == 403
        for page in ("offers", "preview_new"):
            assert client.post(url_of(page, None), form).status_code == 404
    assert Rule.objects.filter(tenant=None, watch=False).exists()


def test_the_tenants_page_lists_its_rules_and_leaves_out_a_tool_that_nobody_sees(admin, tenant, theirs):
    assert ("mail", "send") in admin.get(page_url(tenant)).context["seen"].exposed
    add_rule(None, "stop", effect="deny", tools=["send"])
    add_rule(tenant, "sre", effect="deny", tools=["query"], unless_groups=["sre"])
    page = admin.get(page_url(tenant)).context
    assert [rule.name for rule in page["rules"]] == ["sre", "stop"]
    assert {("mail", "send"), ("customers", "query")} & page["seen"].exposed.keys() == {("customers", "query")}


def test_hits_count_the_calls_that_their_link_lists_and_only_ones_own(admin, operator, tenant, theirs):
    everywhere, own = add_rule(None, "stop", effect="deny", tools=["x"]), add_rule(tenant, "Stop", effect="deny")
    add_call(tenant, "mail", "send", "k", rules=["stop", "Stop"])
    add_call(tenant, "mail", "send", "k", rules=["stop-2"], watched=["stop"])
    add_call(theirs.tenant, "mail", "send", "k", rules=["stop", "Stop"])

    for client, rule, applied, watched in (
        (admin, everywhere, 1, 1),
        (operator, everywhere, 2, 1),
        (operator, own, 1, 0),
    ):
        page = client.get(page_url(rule)).context
        assert (page["hits"].applied, page["hits"].watched) == (applied, watched)
        assert client.get(page["calls_url"]).context["cl"].result_count == applied + watched
    assert ">1 applied, 1 watched<" in admin.get(LIST).text


def test_hits_are_read_from_the_newest_batch_of_a_long_log(admin, tenant, monkeypatch):
    monkeypatch.setattr("routerapp.admin.logs.base.BATCH_ROWS", 3)
    monkeypatch.setattr("routerapp.admin.logs.base.BATCH_IDS", 1)
    rule = add_rule(tenant, "stop", effect="deny")
    calls = [add_call(tenant, "mail", "send", "k", rules=["stop"]) for _ in range(6)]
    hits = admin.get(page_url(rule)).context["hits"]
    assert (hits.applied, hits.since) == (3, calls[3].time)


def test_an_audit_row_shows_what_rules_did_and_its_address_only_to_admins(admin, ours, tenant):
    facts = {"rules": ["r-one"], "watched": ["r-two"], "groups": ["g-one"], "seen": ["l-one"], "left": ["l-two"]}
    row = add_call(tenant, "mail", "send", "k", redactions=4321, address="127.0.0.77", **facts)
    shown, to_viewer = admin.get(page_url(row)).text, logged_in(ours.viewer).get(page_url(row)).text
    for text in ("r-one", "r-two", "g-one", "l-one, l-two", "4,321"):
        assert text in shown
        assert text in to_viewer
    assert "127.0.0.77" in shown
    assert "127.0.0.77" not in to_viewer


def test_markup_is_text_wherever_rules_are_shown(admin, ours, tenant, ivy):
    name = f"{MARKUP}\ud800"
    set_tools(tenant.servers.get(name="mail"), [taking(name, False, True, to={}, **{MARKUP: {}})])
    submit(admin, ivy, groups=MARKUP)
    settings = {"groups": [MARKUP], "except_tools": [MARKUP], "message": MARKUP, "when": 'user != "<img src=x"'}
    rule = add_rule(tenant, "marked", effect="confirm", **settings)
    add_call(
        tenant, "mail", MARKUP, MARKUP, user="ivy", rules=[MARKUP], watched=[MARKUP], groups=[MARKUP], seen=[MARKUP]
    )
    urls = [
        LIST,
        "/admin/tenants/membership/",
        "/admin/tenants/auditrow/",
        *map(page_url, [rule, ivy, AuditRow.objects.get()]),
    ]

    shown = [client.get(url) for url in urls for client in (admin, logged_in(ours.viewer))]
    shown += [
        admin.get(url_of("data_flow", tenant)),
        preview(admin, tenant, "read-only", groups=f"{MARKUP}\nx{MARKUP}"),
    ]
    for response in shown:
        assert "&lt;script&gt;alert(1)" in response.text, response.request["PATH_INFO"]
        assert "<script>alert" not in response.text
        assert "<img src=x" not in response.text
    assert admin.post(url_of("offers", tenant), {"servers": "mail"})["Content-Type"] == "application/json"
