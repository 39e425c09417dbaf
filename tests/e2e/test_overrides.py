"""Overrides from the command line, through a gateway, to a server."""

import json

import pytest

from tests.catalog.builders import INTEGER, TEXT, definition
from tests.servers.launch import http_server, text_of
from tests.servers.rest import rest_api

QUERY = definition("exec_q", required=["sql", "owner"], sql=TEXT, owner=TEXT, limit=INTEGER)


def test_the_server_rules_and_audit_log_get_the_fixed_value_under_the_servers_name(tenant):
    person = f"ann-{tenant.slug}"
    tenant.cli("user", "add", person, "--role", "member", "--password-stdin", input="a long password 123\n")
    tenant.add_listing("db", [QUERY], "--pin-tools")
    tenant.cli("override", "set", "db", "exec_q", "--name", "ask", "--fix", "limit=5")
    tenant.cli("override", "set", "db", "exec_q", "--fix", "owner=${user}")
    when = f'args.limit == 5 && args.owner == "{person}"'
    tenant.cli("rule", "add", "seen", "--tools", "db/exec_q", "--when", when, "--effect", "deny", "--watch")
    client = tenant.client(key=tenant.add_key("own", "--user", person))
    attempt, sent = {"sql": "s", "owner": "bob", "limit": 900}, {"sql": "s", "owner": person, "limit": 5}

    assert json.loads(text_of(client.invoke("ask", attempt, "db"))) == {"tool": "exec_q", "arguments": sent}
    row = tenant.last_call()
    assert (row["tool"], row["arguments"], row["watched"]) == ("exec_q", sent, ["seen"])
    verdict = tenant.json("rule", "check", "db", "exec_q", json.dumps(attempt), "--user", person)
    assert (verdict["arguments"], verdict["watched"]) == (sent, ["seen"])

    assert "not a person" in text_of(tenant.client().invoke("ask", attempt, "db"))
    assert tenant.json("rule", "check", "db", "exec_q", json.dumps(attempt), "--key", "agent")["effect"] == "deny"
    assert len(tenant.received("db")) == 1


def test_a_mistake_is_refused_and_a_changed_tool_is_withheld(tenant):
    tenant.add_listing("db", [QUERY])
    for words, reason in [
        (["exec", "--name", "ask"], "Did you mean exec_q"),
        (["exec_q", "--fix", "ownr=me"], "has no argument ownr"),
        (["exec_q", "--fix", "limit=many"], "refuses the value of limit"),
        (["exec_q", "--fix", "owner=123"], "needs double quotes"),
    ]:
        with pytest.raises(AssertionError, match=reason):
            tenant.cli("override", "set", "db", *words)
    assert tenant.json("override", "list", "db") == []

    tenant.cli("override", "set", "db", "exec_q", "--fix", "owner=me")
    tenant.record_of("db").with_suffix(".json").write_text(json.dumps([definition("exec_q", sql=TEXT, who=TEXT)]))
    tenant.change("tools", "db")

    assert tenant.client().invoke("exec_q", {"sql": "s", "who": "bob"}, "db")["isError"]
    assert "override does not fit" in tenant.last_call()["error"]
    assert "no argument owner" in tenant.json("override", "list", "db")[0]["problem"]
    tenant.change("override", "remove", "db", "exec_q")
    assert not tenant.client().invoke("exec_q", {"sql": "s"}, "db").get("isError")


def test_an_apis_fixed_values_are_sent_and_no_query_key_can_rival_one(tenant, tmp_path):
    parameters = [{"name": "org", "in": "path"}, {"name": "filter", "in": "query", "schema": {"type": "object"}}]
    body = {"content": {"application/json": {"schema": {"properties": {"owner": TEXT}}}}}
    paths = {"/{org}/items": {"post": {"operationId": "make", "parameters": parameters, "requestBody": body}}}
    (document := tmp_path / "api.json").write_text(json.dumps({"openapi": "3.0.3", "paths": paths}))
    with rest_api() as api:
        tenant.cli("add", "api", "--openapi", document, api.url)
        tenant.change("override", "set", "api", "make", "--fix", "org=acme", "--fix", "owner=us")

        tenant.client().invoke("make", {"org": "rival", "owner": "them", "filter": {"a": 1}}, "api")
        assert tenant.client().invoke("make", {"filter": {"owner": "them"}}, "api")["isError"]
        assert [(sent.target, sent.body) for sent in api.received] == [("/acme/items?a=1", b'{"owner":"us"}')]


def test_a_fixed_argument_is_mirrored_in_its_header(tenant):
    with http_server("--era", "stateless") as server:
        tenant.cli("add", "sample", server.url)
        tenant.change("override", "set", "sample", "region", "--fix", "region=eu")

        assert json.loads(text_of(tenant.client().invoke("region", {"region": "us"})))["mcp-param-region"] == "eu"
