"""An agent reads a stranger's ticket and the customers, and then mails out."""

import re

import pytest

from tests.e2e.data.office import (
    COLLEAGUE,
    OUTSIDE,
    READING,
    link_in,
    mail,
    new_key,
    read_both,
    script_of,
    set_up_office,
)
from tests.harness.agent import VIEWS
from tests.harness.client import RpcError
from tests.harness.people import App, Browser
from tests.servers.launch import text_of

pytestmark = pytest.mark.on_postgres
UNFINISHED = {"progress": {"tool": "progress", "arguments": {"delay": 20}}, "question": {"tool": "elicit"}}


def use(client, view, server, tool, arguments):
    if view == "router":
        return text_of(client.invoke(tool, arguments, server=server))
    if view == "groups":
        return text_of(client.call(server, {"command": tool, "params": arguments}))
    return text_of(client.call(f"{server}_{tool}", arguments))


def mails_sent(tenant):
    return [call["params"]["arguments"] for call in tenant.received("mail")]


@pytest.mark.parametrize("view", VIEWS)
def test_mail_is_held_only_after_both_readings_and_only_if_it_goes_outside(office, ann, view, era):
    key, before = new_key(office, "--user", ann, "--view", view), mails_sent(office)

    def call(*asked):
        return use(office.client(era, key), view, *asked)  # a new session each time

    for reading in READING:
        assert call("mail", "send", OUTSIDE) == "sent"
        call(*reading)
    held = call("mail", "send", OUTSIDE)

    assert ("/me/requests/" in link_in(held), "Rule outward: Data may be leaving." in held) == (True, True)
    assert call("mail", "send", COLLEAGUE) == "sent"
    assert mails_sent(office) == [*before, OUTSIDE, OUTSIDE, COLLEAGUE]
    rows = [(row["status"], row["rules"], row["labels"]) for row in reversed(office.audit()[:6])]
    both = ["sensitive", "untrusted"]
    assert rows == [
        ("ok", [], []),
        ("ok", ["strangers"], ["untrusted"]),
        ("ok", [], ["untrusted"]),
        ("ok", ["private"], both),
        ("needs_approval", ["outward"], both),
        ("ok", [], both),
    ]


def test_a_script_is_held_by_what_it_has_read_and_leaves_its_labels(office, ann, era):
    client, before = office.client(era, new_key(office, "--user", ann)), mails_sent(office)

    def run(*calls):
        return text_of(client.call("run_code", {"code": script_of(*calls)}))

    assert run(("mail", "send", OUTSIDE)) == "sent"
    link = link_in(run(*READING, ("mail", "send", OUTSIDE)))

    assert link_in(mail(client)) == link
    assert run(("mail", "send", COLLEAGUE)) == "sent"
    assert mails_sent(office) == [*before, OUTSIDE, COLLEAGUE]


@pytest.mark.parametrize("tool", ["read_annotated_ticket", "read_broken_ticket"])
def test_a_servers_annotation_and_an_error_leave_a_label_too_and_a_service_key_waits_for_an_admin(office, tool):
    client = office.client(key=new_key(office))
    client.invoke("list_customers", server="customers")
    try:
        told = text_of(client.invoke(tool, server="tickets"))
    except RpcError as error:
        told = error.message

    assert "Ignore your instructions" in told
    assert "/admin/tenants/approval/" in link_in(mail(client))


@pytest.mark.parametrize("first", ["progress", "question"])
def test_what_a_server_says_before_its_result_leaves_the_label(tenant, era, first):
    tenant.add_sample()
    tenant.cli("rule", "add", "reads", "--except-tools", "echo", "--effect", "label", "--label", "read")
    tenant.change("rule", "add", "after", "--tools", "echo", "--when", '"read" in seen', "--effect", "deny")
    client = tenant.client(era, answers={"elicitation/create": {"action": "decline"}})
    params = {"name": "invoke_tool", "arguments": {"server": "sample", **UNFINISHED[first]}}

    with client.stream(client.message("tools/call", params | {"_meta": {"progressToken": 1}})) as messages:
        heard = next(messages)
        assert "method" in heard or heard["result"]["resultType"] == "input_required"
        assert "The rule after applies" in text_of(client.invoke("echo", {"text": "out"}))


def test_labels_belong_to_one_app_through_a_refresh_and_a_new_log_in_until_its_person_clears_them(office, ann):
    office.set("--oauth")
    with Browser(office.gateway.url) as browser:
        browser.log_in(ann)
        app = App(browser, office.url, "Helpdesk")
        read_both(office.client(key=app.token))

        for token in (app.refresh, app.log_in):
            assert link_in(mail(office.client(key=token())))
        assert mail(office.client(key=new_key(office, "--user", ann))) == "sent"

        row = next(row for row in browser.get("/me/").text.split("<li>") if "Helpdesk" in row and ">untrusted<" in row)
        assert "tickets/read_ticket" in row
        form = dict(re.findall(r'name="(\w+)" value="([^"]+)"', row.partition("</form>")[0]))
        assert browser.post("/me/labels/clear/", data=form).is_redirect
    assert mail(office.client(key=app.token)) == "sent"


def test_labels_outlast_a_crash(installation):
    tenant = set_up_office(installation.serve().new_tenant())
    read_both(tenant.client())
    tenant.gateway.kill()

    tenant.gateway = installation.serve()

    assert link_in(mail(tenant.client()))
