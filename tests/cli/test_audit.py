import csv
import io
import json
import signal

import pytest

from tests.harness.installation import TOOLCRIB
from tests.harness.waiting import PATIENCE_SECONDS, eventually


@pytest.fixture
def called(tenant):
    tenant.add_sample()
    for tool in ("pid", "fail", "=1+1"):
        tenant.client().invoke(tool)
    tenant.audit()
    return tenant


def test_every_format_has_the_same_rows_newest_first(called):
    rows = called.json("audit")

    assert [row["tool"] for row in rows] == ["=1+1", "fail", "pid"]
    assert [json.loads(line) for line in called.cli("audit", "--jsonl").splitlines()] == rows
    assert [line.split()[3] for line in called.cli("audit").splitlines()] == ["STATUS", "invalid", "tool_error", "ok"]
    cells = list(csv.DictReader(io.StringIO(called.cli("audit", "--csv"))))
    assert list(cells[0]) == list(rows[0])
    assert [row["tool"] for row in cells] == ["'=1+1", "fail", "pid"]


def test_columns_line_up_whatever_the_length_of_a_name(tenant):
    tenant.add_sample()
    for tool in ("pid", "a_tool_whose_name_is_longer_than_most"):
        tenant.client().invoke(tool)
    tenant.audit()

    heading, unknown, known = tenant.cli("audit").splitlines()

    assert heading.index("KEY") == unknown.index("agent") == known.index("agent")
    assert heading.index("ERROR") == unknown.index("No such tool") == known.rindex("-")


def test_filters_pick_rows(called):
    expected = {
        "--limit 1": ["=1+1"],
        "--status ok --status tool_error": ["fail", "pid"],
        "--since 1h --key agent --server sample --tool pid": ["pid"],
        "--since 2999-01-01": [],
        "--until 1h": [],
        "--tenant default --key agent": [],
    }

    found = {options: [row["tool"] for row in called.json("audit", *options.split())] for options in expected}

    assert found == expected


def test_a_log_that_the_default_limit_cuts_says_so(tenant, attempt):
    client = tenant.client()
    for _ in range(50):
        client.invoke("echo")
    assert attempt("audit", "--csv").stderr == ""

    client.invoke("echo")

    assert "--limit 0 prints all" in attempt("audit", "--csv").stderr
    for limit, count in ((50, 50), (0, 51), (10**30, 51)):
        done = attempt("audit", "--json", "--limit", limit)
        assert (len(json.loads(done.stdout)), done.stderr) == (count, "")


def test_follow_prints_each_call_once_it_has_ended_and_stops_on_ctrl_c(called, tmp_path):
    output = tmp_path / "followed.jsonl"
    with output.open("w") as file:
        follower = called.installation.start(
            [*TOOLCRIB, "-t", called.slug, "audit", "--follow", "--json", "--limit", 2],
            stdout=file,
            # A test run that was started in the background hands down an ignored SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
    eventually(lambda: output.read_text().count("\n") == 2)

    called.client().invoke("sleep", {"seconds": 1.5})
    eventually(lambda: output.read_text().count("\n") == 3)
    called.client().invoke("pid")
    eventually(lambda: output.read_text().count("\n") >= 4)
    follower.send_signal(signal.SIGINT)

    assert follower.wait(PATIENCE_SECONDS) == 0
    followed = [(row["tool"], row["status"]) for row in map(json.loads, output.read_text().splitlines())]
    assert followed == [("fail", "tool_error"), ("=1+1", "invalid"), ("sleep", "ok"), ("pid", "ok")]


def test_usage_counts_calls_and_errors(called):
    eventually(lambda: called.json("usage")["totals"]["calls"] == 3)

    assert "3 calls, 2 errors" in called.cli("usage")
    assert [(row["tool"], row["errors"]) for row in called.json("usage")["tools"]] == [("fail", 1), ("pid", 0)]
    assert called.json("usage", "--since", "2020-01-01", "--until", "2020-02-01")["tools"] == []
    assert "fail" not in called.cli("usage", "--since", "2999-01-01")


def test_history_shows_the_old_and_the_new_value(tenant):
    tenant.cli("tenant", "set", tenant.slug, "--view", "flat")

    (change,) = tenant.json("history", "--limit", 1)

    assert (change["via"], change["action"], change["kind"]) == ("cli", "change", "tenant")
    assert change["details"] == {"view": {"old": "router", "new": "flat"}}


@pytest.mark.parametrize("options", ["--json --csv", "--since yesterday", "--status fine", "--limit -1"])
def test_wrong_usage_names_the_option(refused, options):
    assert options.split()[0] in refused(2, "audit", *options.split())
