"""Rules as they are typed, against a real gateway, by every route to a tool."""

import csv
import io
import json
import re
import shlex
from pathlib import Path

import pytest

from tests.harness.agent import VIEWS, Agent
from tests.harness.client import ERAS, RpcError
from tests.servers.launch import text_of

PAGE = Path(__file__).parents[2] / "docs" / "rules.md"


def tool(name, read_only=False):
    return {"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": read_only}}


def test_the_manuals_examples_do_what_they_say(tenant):
    tenant.add_listing("sql", [tool("query", read_only=True)])
    tenant.add_listing("mail", [tool("send")])
    tenant.add_listing("prod", [tool("status", read_only=True)])
    ann, bob = f"ann-{tenant.slug}", f"bob-{tenant.slug}"
    keys = {}
    for user in (ann, bob):
        tenant.cli("user", "invite", user, "--role", "member")
        keys[user] = tenant.add_key("laptop", "--user", user)
    examples = re.findall(r"^toolcrib (.+)", PAGE.read_text().replace("\\\n", ""), re.MULTILINE)
    printed = [tenant.cli(*shlex.split(re.sub(r"\bann\b", ann, line), comments=True)) for line in examples]
    keys["ci"] = next(text for text in printed if text.startswith("tck_"))
    tenant.catch_up()

    calls = [
        (ann, "mail/send", {"to": "a@corp.example"}, "denied", ["interns", "slow"]),
        (ann, "sql/query", {"sql": "SELECT 1"}, "ok", []),
        (bob, "prod/status", {}, "denied", ["prod"]),
        ("ci", "prod/status", {}, "ok", []),
        (bob, "sql/query", {"sql": "WITH gone AS (DELETE FROM t RETURNING 1) SELECT 1"}, "denied", ["select-only"]),
        (bob, "sql/query", {"statement": "DROP TABLE t"}, "denied", ["select-only"]),
        (bob, "mail/send", {"to": "Al <a@corp.example>"}, "ok", ["slow"]),
        (bob, "mail/send", {"to": "a@corp.example; b@else.example"}, "needs_approval", ["outside-mail", "slow"]),
        # The Python SDK would parse this text, and mail the second address.
        (
            bob,
            "mail/send",
            {"to": '["a@corp.example", "b\\u0040else.example"]'},
            "needs_approval",
            ["outside-mail", "slow"],
        ),
    ]
    for caller, target, arguments, *_ in calls:
        server, name = target.split("/")
        tenant.client(key=keys[caller]).invoke(name, arguments, server)

    rows = tenant.audit()[::-1]
    assert [[row["status"], sorted(row["rules"])] for row in rows] == [[*call[3:]] for call in calls]
    assert [len(tenant.received(server)) for server in ("sql", "mail", "prod")] == [1, 1, 1]
    (exported,) = csv.DictReader(io.StringIO(tenant.cli("audit", "--rule", "interns", "--csv")))
    expected = {"rules": '["interns","slow"]', "watched": "[]", "groups": '["interns"]', "labels": "[]"}
    assert exported == exported | expected | {"redactions": "0", "address": "127.0.0.1"}
    assert [(group["name"], group["users"], group["keys"]) for group in tenant.json("group", "list")] == [
        ("interns", [ann], []),
        ("sre", [], ["ci"]),
    ]


def test_no_wrapper_or_second_route_gets_past_a_rule(tenant):
    tenant.add_sample("sample", "--direct-tools", "echo")
    tenant.set("--code-mode", "--group-by", "server")
    condition = ("--tools", "sample/echo", "--when", 'args.text == "no"')
    tenant.cli("rule", "add", "polite", *condition, "--effect", "deny", "--message", "Say yes.")
    keys = {view: tenant.add_key(view, "--view", view) for view in VIEWS}
    client = tenant.client(key=keys["router"])

    def by_every_route(text):
        arguments = {"text": text}
        command = tenant.installation.attempt("-t", tenant.slug, "call", "sample", "echo", json.dumps(arguments))
        return [
            *(Agent(tenant, view, keys[view], era=era).says("echo", text=text) for view in VIEWS for era in ERAS),
            text_of(client.call("sample_echo", arguments)),
            text_of(client.invoke("echo", json.dumps(arguments))),
            text_of(client.call("run_code", {"code": f"await invoke('sample', 'echo', {arguments!r})"})),
            command.stdout.strip() or command.stderr,
        ]

    assert [answer for answer in by_every_route("no") if "Rule polite: Say yes." not in answer] == []
    assert tenant.received() == []
    assert set(by_every_route("yes")) == {"yes"}


def test_a_rule_that_names_only_a_server_covers_its_prompts_and_resources(tenant):
    tenant.add_sample()
    client = tenant.client()
    prompt = client.request("prompts/list")["prompts"][0]
    arguments = {each["name"]: "a" for each in prompt["arguments"]}
    resource = client.request("resources/list")["resources"][0]
    requests = {
        "prompts/get": {"name": prompt["name"], "arguments": arguments},
        "resources/read": {"uri": resource["uri"]},
    }
    assert all(client.request(*request) for request in requests.items())

    tenant.change("rule", "add", "off", "--server", "sample", "--effect", "deny")

    for method, params in requests.items():
        with pytest.raises(RpcError):
            client.request(method, params)
        assert len(tenant.received(method=method)) == 1


def test_a_dry_run_saves_nothing_and_counts_apart_the_calls_whose_arguments_were_masked(tenant):
    tenant.add_listing("sample", [tool("put")])
    for arguments in ({"note": "a"}, {"note": "b"}, {"note": "password=hunter22"}):
        tenant.client().invoke("put", arguments)
    tenant.audit()
    dry_run = ("rule", "add", "new", "--effect", "deny", "--when", 'args.note == "a"', "--dry-run")

    replayed = tenant.json(*dry_run)

    assert (replayed["checked"], replayed["matched"], replayed["unknown"]) == (3, 1, 1)
    assert re.search(r"applied to 1 of 3 calls.\nFor 1 more .*key agent +1", tenant.cli(*dry_run), re.DOTALL)
    assert tenant.json("rule", "list") == []


def test_saving_warns_of_what_does_not_exist_even_before_a_server_is_listed(tenant):
    def warnings(*options):
        return tenant.json("rule", "set", "typo", *options)["warnings"]

    tenant.cli("add", "sample", "--", "never-started")
    tenant.cli("rule", "add", "typo", "--effect", "deny")
    assert warnings("--tools", "ecko") == ["ecko matches no tool. The tools of sample are not known yet."]

    tenant.cli("remove", "sample")
    tenant.add_sample()
    tenant.cli("tools", "sample")
    assert warnings("--tools", "echo", "--group", "intern", "--when", 'args.txt == "a"') == [
        "Nobody in this tenant has the group intern.",
        "No tool that the rule covers has the argument txt.",
    ]
