"""No guard lets a script through, and the server hears nothing of a refused call."""

import json
import re

import pytest

from tests.harness.waiting import eventually

ECHO = "await invoke('sample', 'echo', {'text': 'hi'})"
COUNT = "await invoke('sample', 'count')"


@pytest.mark.parametrize(
    ("server", "key", "status"),
    [
        (["--disabled-tools", "count"], [], "denied"),
        (["--allowed-tools", "echo"], [], "denied"),
        (["--approval-tools", "count"], [], "needs_approval"),
        ([], ["--read-only"], "denied"),
        ([], ["--disabled-tools", "sample/count"], "denied"),
        ([], ["--servers", "other"], "denied"),
        (["-e", "TOKEN=${personal:TOKEN}"], [], "needs_account"),
    ],
)
def test_a_refused_call_never_reaches_the_server(coder, run, server, key, status):
    coder.add_sample("other")
    coder.cli("tools", "sample")
    if server:
        coder.cli("set", "sample", *server)
    said = run(f"x = 1\n{COUNT}", fails=True, key=coder.add_key("narrow", *key))

    assert "Line 2" in said
    assert "No call ran." in said
    call, script = coder.audit()
    assert (call["tool"], call["status"], call["parent"]) == ("count", status, script["id"])
    assert coder.received() == []


def test_arguments_are_validated(coder, run):
    assert "text is required" in run("await invoke('sample', 'echo')", fails=True)
    assert "Unknown server" in run("await invoke('run_code', 'run_code', {'code': '1'})", fails=True)
    assert coder.received() == []


def test_a_script_and_each_of_its_calls_count_against_a_rate_limit(coder, run):
    key = coder.add_key("slow", "--rate-limit", "3/hour")
    assert "rate limit of 3/hour" in run(f"for _ in range(5): {ECHO}", fails=True, key=key)
    assert len(coder.received()) == 2


def test_a_key_past_its_rate_runs_no_script_and_its_refusals_are_counted_in_few_rows(coder, run):
    key = coder.add_key("slow", "--rate-limit", "1/day")
    client = coder.client(key=key)
    for _ in range(100):
        client.invoke("echo", {"text": "hi"})
    for _ in range(30):
        assert "rate limit of 1/day" in run("1 + 1", fails=True, key=key)

    def counts():
        code = f"print([each.calls for each in AuditRow.objects.filter(tenant_slug={coder.slug!r}, key='slow')])"
        return json.loads(coder.installation.cli("manage", "shell", "-v", 0, "-c", code))

    eventually(lambda: sum(counts()) == 130)
    assert len(counts()) < 60


def test_the_cap_on_calls_in_flight_holds_and_the_script_takes_no_place(coder, run):
    coder.set("--max-in-flight", 1)
    assert run(ECHO) == "hi"
    code = "import asyncio\nawait asyncio.gather(*[invoke('sample', 'sleep', {'seconds': 1}) for _ in range(3)])"
    assert "limit of 1 call in flight" in run(code, fails=True)
    assert len(coder.received()) == 2


def test_a_tool_that_a_pin_withholds_is_not_called(coder, run):
    # Disabled until it is listed, or the gateway may list it too, and store the old definition after the new.
    coder.add_listing("pinned", [{"name": "echo", "description": "Before."}], "--pin-tools", "--disabled")
    coder.record_of("pinned").with_suffix(".json").write_text(json.dumps([{"name": "echo", "description": "After."}]))
    coder.cli("tools", "pinned")
    coder.change("enable", "pinned")
    run("await invoke('pinned', 'echo')", fails=True)
    assert (coder.last_call()["status"], coder.received("pinned")) == ("denied", [])
    assert "pinning" in coder.last_call()["error"]


def test_an_approvals_link_comes_back_even_if_the_script_catches_the_error(coder, run):
    coder.change("set", "sample", "--approval-tools", "count")
    said = run(f"await invoke('sample', 'sleep', {{'seconds': 0}})\ntry: {COUNT}\nexcept Exception: pass\n'done'")
    assert said.startswith("done\n\nThis call has not run")
    assert 'sample/sleep {"seconds":0}: ok' in said

    (waiting,) = coder.json("approvals", "list")
    assert re.search(rf"http://\S+{waiting['id']}", said)
    coder.cli("approvals", "approve", waiting["id"])
    assert "waits for a person" in run(f"{COUNT}\n{COUNT}", fails=True)
    assert [call["params"]["name"] for call in coder.received()] == ["sleep", "count"]


def test_a_person_gets_the_link_to_their_account_and_then_calls_with_it(coder, run):
    user = f"{coder.slug}-member"
    coder.cli("user", "invite", user, "--role", "member")
    coder.cli("set", "sample", "-e", "TOKEN=${personal:TOKEN}")
    key, code = coder.add_key("own", "--user", user), "(await invoke('sample', 'env', {'backwards': True}))['TOKEN']"

    assert f"/me/accounts/{coder.slug}/sample/" in run(code, fails=True, key=key)
    assert coder.received() == []
    coder.change("account", "set", "sample", "--user", user, "TOKEN=their-own")
    assert run(code, key=key) == "their-own"[::-1]
    assert {row["user"] for row in coder.audit()} == {user}
