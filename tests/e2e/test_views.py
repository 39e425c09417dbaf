"""What a model is shown of a tenant's tools, and how it gets from there to a call."""

import json

import pytest

from tests.catalog.builders import TEXT, definition
from tests.harness.npm import official_server
from tests.servers.launch import text_of

CLIENT_CUT = 2048
ISSUES = [
    definition("create_issue", "Open an issue. It gets a number.", required=["title"], title=TEXT, body=TEXT),
    definition("list_issues", "List the open issues.", label=TEXT) | {"annotations": {"readOnlyHint": True}},
]


def by_name(client):
    return {tool["name"]: tool for tool in client.tools()}


def catalog_of(tenant):
    return by_name(tenant.client())["get_tool_schema"]["description"]


def look_up(client, **arguments):
    return text_of(client.call("get_tool_schema", arguments))


def reached(result):
    return json.loads(text_of(result))


@pytest.mark.parametrize(
    ("level", "listed"),
    [
        ("max", "create_issue, list_issues"),
        ("high", "create_issue(title, body)\nlist_issues(label)"),
        ("medium", "create_issue(title, body): Open an issue.\nlist_issues(label): List the open issues."),
        (
            "low",
            "<tool>create_issue(title, body): Open an issue. It gets a number.</tool>\n"
            "<tool>list_issues(label): List the open issues.</tool>",
        ),
    ],
)
def test_a_level_that_was_set_is_honoured_whatever_the_budget(tenant, level, listed):
    tenant.add_listing("tracker", ISSUES, "--compression-level", level, "--description", "Our bugs")
    tenant.set("--catalog-budget", 200)

    assert catalog_of(tenant).endswith(f"\n## tracker: Our bugs\n{listed}")


def test_a_server_steps_down_as_the_budget_shrinks(tenant):
    tenant.add_listing("wiki", [definition(f"page_{n}", title=TEXT) for n in range(200)], "--description", "Our notes")

    for budget, ending in [(0, "\npage_199(title)"), (2500, ", page_199"), (500, "## wiki (200 tools): Our notes")]:
        tenant.set("--catalog-budget", budget)
        catalog = catalog_of(tenant)
        assert catalog.endswith(ending)
        assert budget == 0 or len(catalog) <= budget
    assert "list or search" in catalog


def test_the_same_servers_give_the_same_list_in_another_process(installation):
    tenant = installation.serve().new_tenant()
    tenant.add_listing("tracker", ISSUES)
    tenant.add_listing("wiki", [definition(f"{verb}_page_{n}") for n in range(200) for verb in ("move", "copy")])
    first = json.dumps(tenant.client().tools())

    tenant.gateway.stop()
    tenant.gateway = installation.serve()

    assert json.dumps(tenant.client().tools()) == first


def test_ten_thousand_tools_fit_and_stay_reachable(tenant):
    names = [f"job_{n}" for n in range(10_000)]
    tenant.add_listing(
        "vast", [definition(name, "Run a job.", note=TEXT) for name in names], sample=["--page-size=999"]
    )
    router, groups = tenant.client(), tenant.client(key=tenant.add_key("grouped", "--view", "groups"))

    assert all(len(tool["description"]) <= CLIENT_CUT for tool in router.tools() + groups.tools())
    assert catalog_of(tenant).startswith("Look up tools to run with invoke_tool.")
    listing = look_up(router, server="vast").split("\n\n")[-1]
    for lines in (listing.splitlines(), text_of(groups.call("job", {"command": "help"})).splitlines()[1:]):
        assert [line.partition("(")[0] for line in lines] == names
    for start in range(0, len(names), 200):
        asked = names[start : start + 200]
        found = json.loads(look_up(router, server="vast", tools=asked))
        assert [entry["name"] for entry in found if "inputSchema" in entry] == asked
    for name in names[::1111]:
        assert reached(router.invoke(name, server="vast"))["tool"] == name
        assert reached(groups.call("job", {"command": name}))["tool"] == name
    assert look_up(router, query="job_9999").startswith("vast/job_9999(")


def test_servers_that_the_budget_leaves_out_can_still_be_found(tenant):
    servers = [f"a-server-with-a-long-name-{n}" for n in range(8)]
    for server in servers:
        tenant.add_listing(server, ISSUES)
    tenant.set("--catalog-budget", 300)
    client, catalog = tenant.client(), catalog_of(tenant)

    assert len(catalog) <= 300
    assert catalog.endswith("more servers: call with no arguments to list them.")
    assert look_up(client).splitlines() == [f"{server} (2 tools)" for server in servers]
    assert reached(client.invoke("list_issues", server=servers[-1]))["tool"] == "list_issues"


def test_an_unknown_name_gets_the_nearest_and_spoils_no_other(tenant):
    tenant.add_listing("tracker", ISSUES)

    wrong, right = json.loads(look_up(tenant.client(), server="tracker", tools=["creat_issue", "list_issues"]))

    assert "Did you mean create_issue?" in wrong["error"]
    assert right["inputSchema"] == ISSUES[1]["inputSchema"]


def test_the_signature_style_serves_look_ups_and_wrong_calls(tenant):
    tenant.add_listing("tracker", [definition("page", "Turn pages.", size={"type": "integer", "maximum": 50})])
    tenant.set("--schema-style", "signature")
    client = tenant.client()

    assert "size?: integer(maximum=50)" in look_up(client, server="tracker", tools=["page"])
    assert "size?: integer(maximum=50)" in text_of(client.invoke("page", {"size": 51}, server="tracker"))


def test_a_direct_tool_stands_beside_the_routers_two(tenant, era):
    tenant.add_listing("tracker", ISSUES, "--direct-tools", "list_*")
    client = tenant.client(era)

    tools = by_name(client)

    assert list(tools) == ["get_tool_schema", "invoke_tool", "tracker_list_issues"]
    assert tools["tracker_list_issues"] == ISSUES[1] | {"name": "tracker_list_issues"}
    assert reached(client.call("tracker_list_issues", {"label": "bug"}))["arguments"] == {"label": "bug"}
    assert tenant.last_call().items() >= {"server": "tracker", "tool": "list_issues", "status": "ok"}.items()


def test_search_reads_names_descriptions_and_parameters_in_any_script(tenant):
    wanted = {
        "merge branch": definition("merge_branch"),
        "resolve library": definition("resolve-library-id"),
        "exchange rates": definition("getExchangeRate"),
        "calendar event": definition("calendar.events.insert"),
        "postcode": definition("locate", postcode=TEXT),
        "天气": definition("tianqi", "查询城市的天气预报"),
        "resume": definition("cv", "Écrire un résumé."),
    }
    tenant.add_listing("mixed", list(wanted.values()))
    client = tenant.client()

    for query, tool in wanted.items():
        assert look_up(client, query=query).startswith(f"mixed/{tool['name']}(")
        assert tenant.cli("search", query) == look_up(client, query=query)


def test_search_shows_no_filtered_tool_and_none_of_another_tenant(gateway, tenant):
    tenant.add_listing("tracker", [*ISSUES, definition("delete_issue")], "--disabled-tools", "delete_*")
    reader = tenant.client(key=tenant.add_key("reader", "--read-only"))

    assert "delete_issue" not in look_up(tenant.client(), query="delete_issue") + tenant.cli("search", "delete_issue")
    assert look_up(reader, query="create issue") == "tracker/list_issues(label?: string): List the open issues."
    assert look_up(gateway.new_tenant().client(), query="issue").startswith("No tool matches.")


def test_the_filesystem_server_makes_nine_groups(tenant, tmp_path):
    note = tmp_path.resolve() / "note.txt"
    note.write_text("Read through a group.")
    tenant.cli("add", "files", "--", *official_server("filesystem", note.parent))
    assert len(tenant.json("tools", "files")) == 14
    tenant.set("--view", "groups")
    client, path = tenant.client(), {"path": str(note)}

    groups = by_name(client)

    assert list(groups) == ["read", "write", "edit", "create", "list", "directory", "move", "search", "get"]
    assert "read_file, read_text_file" in groups["read"]["description"]
    for call in (
        {"command": f"read_file {json.dumps(path)}"},
        {"command": "read_file", "params": path},
        {"subcommand": "read_file", "params": path},
    ):
        assert text_of(client.call("read", call)) == "Read through a group."
    assert "oldText: string" in text_of(client.call("edit", {"command": "help edit_file"}))
    assert [(row["tool"], row["status"]) for row in tenant.audit()] == [("read_file", "ok")] * 3


def test_the_example_in_a_groups_help_can_be_sent_as_it_is(tenant):
    owner = {"type": "object", "properties": {"age": {"type": "integer", "minimum": 18}}, "required": ["age"]}
    tenant.add_listing("shop", [definition("open_account", required=["owner"], owner=owner)])
    tenant.set("--view", "groups")
    client = tenant.client()

    example = text_of(client.call("open", {"command": "help"})).partition("Example: ")[2]

    assert reached(client.call("open", {"command": example}))["arguments"]["owner"]["age"] >= 18


def test_equal_prefixes_merge_and_namesakes_take_their_servers_name(tenant):
    tenant.add_listing("work", ISSUES)
    tenant.add_listing("home", ISSUES[1:])
    tenant.set("--view", "groups")
    client = tenant.client()

    assert "work/list_issues, home/list_issues" in text_of(client.call("list", {"command": "list_issues"}))
    assert not client.call("list", {"command": "home/list_issues"}).get("isError")
    assert (len(tenant.received("home")), len(tenant.received("work"))) == (1, 0)


@pytest.mark.parametrize(
    ("options", "groups"),
    [
        (["--separator", "."], {"mail": "mail.send, mail.read", "office": "today"}),
        (["--group-by", "server"], {"office": "mail.send, mail.read, today"}),
        (["--separator", ".", "--group", "daily=*.read,today"], {"mail": "mail.send", "daily": "mail.read, today"}),
    ],
)
def test_a_tenant_chooses_how_tools_are_grouped(tenant, options, groups):
    tenant.add_listing("office", [definition(name) for name in ("mail.send", "mail.read", "today")])
    tenant.set("--view", "groups", *options)

    listed = {tool["name"]: tool["description"].partition("Subcommands: ")[2] for tool in tenant.client().tools()}

    assert listed == groups
