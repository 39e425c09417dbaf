"""The tools of a support desk, and a rule's pages as a browser would use them."""

from django.urls import reverse

from routerapp.admin.rules.place import place_query
from tests.admin.forms import fields_of
from tests.admin.teams import add_server, set_tools, tool

TEXT = {"type": "string"}


def taking(name, read_only, open_world, **properties):
    annotations = {"readOnlyHint": read_only, "openWorldHint": open_world}
    return tool(name, inputSchema={"type": "object", "properties": properties}, annotations=annotations)


TOOLS = {
    "tickets": [taking("read_ticket", True, True, id=TEXT), taking("close_ticket", False, False, id=TEXT)],
    "customers": [
        taking("query", True, False, sql=TEXT),
        taking("export", False, False, path=TEXT, paths={"type": "array", "items": TEXT}),
    ],
    "mail": [taking("send", False, True, to=TEXT, cc=TEXT, body=TEXT), taking("save_draft", False, False, body=TEXT)],
}


def add_desk(tenant, connection):
    """`connection` gives the settings of the server with a name."""
    for name, tools in TOOLS.items():
        set_tools(add_server(tenant, name, **connection(name)), tools)


def url_of(page, tenant, **query):
    return f"{reverse(f'admin:tenants_rule_{page}')}?{place_query(tenant, **query)}"


def preview(client, tenant, template, **typed):
    form = fields_of(client.get(url_of("add", tenant, template=template))) | typed
    del form["csrfmiddlewaretoken"]
    return client.post(url_of("preview_new", tenant, template=template), form)
