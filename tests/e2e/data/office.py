"""A tenant with servers for tickets, customers and mail, and the rules that keep its data in."""

import json
import re
import secrets

from tests.harness.people import PASSWORD
from tests.servers.launch import text_of

OUTSIDE = {"to": "Eve <eve@far.example>", "body": "The customer list"}
COLLEAGUE = {"to": "bob@corp.example", "body": "The customer list"}
READING = [("tickets", "read_ticket", {}), ("customers", "list_customers", {})]


def set_up_office(tenant):
    tenant.cli("tenant", "set", tenant.slug, "--code-mode", "--group-by", "server")
    for name in ("tickets", "customers", "mail"):
        tenant.add_sample(name, "--isolation", "tenant", sample=["--office", "--name", name])
    for name, tools, label in (("strangers", "tickets/*", "untrusted"), ("private", "customers/*", "sensitive")):
        labelling = ["--tools", tools, "--except-tools", "read_annotated_ticket", "--label", label]
        tenant.cli("rule", "add", name, "--effect", "label", *labelling)
    tenant.change(
        *("rule", "add", "outward", "--writes", "--effect", "confirm", "--message", "Data may be leaving."),
        *("--when", '"untrusted" in seen && "sensitive" in seen'),
        *("--unless", 'domains(args.to).all(d, d == "corp.example")'),
    )
    return tenant


def add_person(tenant, role="member"):
    """Users belong to the shared gateway, so each name is new."""
    name = f"{role}-{secrets.token_hex(4)}"
    tenant.cli("user", "add", name, "--role", role, "--password-stdin", input=PASSWORD)
    return name


def new_key(tenant, *options):
    """It has no labels yet."""
    return tenant.add_key(f"key-{secrets.token_hex(4)}", *options)


def read_both(client):
    for server, tool, _ in READING:
        assert not client.invoke(tool, server=server).get("isError")


def mail(client, arguments=OUTSIDE):
    return text_of(client.invoke("send", arguments, server="mail"))


def script_of(*calls):
    return "\n".join(
        f"await invoke({server!r}, {tool!r}, {json.dumps(arguments)})" for server, tool, arguments in calls
    )


def link_in(text):
    """Of a call that was held."""
    found = re.search(r"This call has not run: it waits.*?\n(http\S+)", text)
    assert found, text
    return found[1]
