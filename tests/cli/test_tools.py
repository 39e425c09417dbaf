import json

import pytest

from tests.servers.launch import stdio_command


def test_tools_connects_to_a_disabled_server_and_marks_each_tool(tenant, attempt):
    tenant.add_sample("sample", "--disabled", "--allowed-tools", "e*", "--disabled-tools", "{env,typo}")

    done = attempt("tools", "sample")

    marks = dict(line.split()[:2] for line in done.stdout.splitlines())
    assert (marks["echo"], marks["env"], marks["add"]) == ("[exposed]", "[filtered]", "[filtered]")
    assert "sample is disabled" in done.stderr
    assert {tool["name"]: tool["exposed"] for tool in tenant.json("tools", "sample")} == {
        name: mark == "[exposed]" for name, mark in marks.items()
    }


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_tools_prints_no_stored_list_when_the_server_fails(tenant, refused, options):
    tenant.add_listing("sample", [{"name": "stored", "inputSchema": {"type": "object"}}])
    tenant.cli("set", "sample", "--", *stdio_command("--fault", "exit-at-start"))

    assert "Error: " in refused(1, "tools", "sample", *options)


def test_a_servers_text_cannot_steer_the_terminal(tenant):
    tenant.add_listing("sample", [{"name": "wipe", "description": "\x1b]0;title\x07Wipe", "inputSchema": {}}])

    for command in (("tools", "sample"), ("search", "wipe")):
        printed = tenant.cli(*command)
        assert "Wipe" in printed
        assert printed.isprintable()


def test_search_lists_a_new_server_and_leaves_out_filtered_tools(tenant, attempt):
    tenant.cli("add", "sample", "--disabled-tools", "crash", "--", *stdio_command())

    assert tenant.cli("search", "add", "two", "numbers").startswith("sample/add(a: number, b: number): ")
    assert [match["name"] for match in tenant.json("search", "add two numbers", "--limit", 1)] == ["add"]
    done = attempt("search", "crash")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "No tool matches.\n")


def test_call_prints_the_text_or_the_whole_result_and_is_audited(tenant):
    tenant.add_sample()

    assert tenant.cli("call", "sample", "echo", '{"text": "héllo"}') == "héllo"
    whole = tenant.cli("call", "sample", "echo", "-", "--json", input='{"text": "piped"}')

    assert json.loads(whole) == {"content": [{"type": "text", "text": "piped"}]}
    assert [(row["key"], row["status"]) for row in tenant.audit()] == [("cli", "ok")] * 2


@pytest.mark.parametrize(
    ("status", "command", "words"),
    [
        (1, "sample fail", "It failed"),
        (1, "sample echo", "text is required"),
        (1, "sample env", "env is filtered: disabled by env"),
        (1, "sample ecko", "`toolcrib tools sample -t "),
        (1, "nothing echo", "Its servers: sample."),
        (2, "sample echo {", "not JSON"),
        (2, "sample echo []", "must be a JSON object"),
    ],
)
def test_a_call_that_fails_says_why_on_stderr(tenant, refused, status, command, words):
    tenant.add_sample("sample", "--disabled-tools", "env")

    assert words in refused(status, "call", *command.split())


def test_a_server_that_cannot_start_is_reported_once_unless_verbose(tenant):
    tenant.cli("add", "broken", "no-such-program")

    quiet, verbose = (tenant.installation.run("-t", tenant.slug, *v, "call", "broken", "echo") for v in ([], ["-v"]))

    assert (quiet.returncode, quiet.stderr.count("Cannot run")) == (1, 1)
    assert "WARNING" in verbose.stderr
