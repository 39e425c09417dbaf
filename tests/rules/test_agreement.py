"""For random rules and traffic, a replay, `--watch`, `rule check` and enforcement agree on every call."""

import json
import random
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

import pytest

from routerapp.catalog.rules import Effect
from tests.harness.client import RpcError

PROPERTIES = {"n": {"type": "integer"}, "path": {"type": "string"}, "to": {}}
SCHEMA = {"type": "object", "properties": PROPERTIES}
TOOLS = [
    {"name": name, "inputSchema": SCHEMA, "annotations": {"readOnlyHint": name in ("get", "fetch")}}
    for name in ("get", "put", "send", "fetch")
]
VALUES = {
    "n": [1, 7, "7", 50],
    "path": ["/srv/a", "/srv/a", "/srv/../etc", "~/a"],
    "to": ["a@corp.example", ["a@corp.example", "b@else.example"], '["a@corp.example"]', "nobody"],
}
WHOM = [[], [], ["--group", "interns"], ["--group", "sre"], ["--unless-group", "sre"]]
WHAT = [[], ["--writes"], ["--server", "a"], ["--tools", "b/*"], ["--tools", "{get,send}"], ["--except-tools", "put"]]
CONDITIONS = [
    "args.n > 5",
    "has(args.n) && args.n == 7",
    'under(args.path, "/srv")',
    'domains(args.to).all(d, d == "corp.example")',
    '"untrusted" in seen',
    'user == "" || tool == "put"',
    '"interns" in groups && server == "b"',
    'client == "tests" && key == "ci"',
]
SETTINGS = {"limit": ["--rate", "1000/hour"], "redact": ["--kinds", "card"], "label": ["--label", "other"]}
STATUSES = {"deny": "denied", "approve": "needs_approval", "confirm": "needs_approval"}
# A replay shows ten examples, so it names every call of a batch this long.
BATCH, BATCHES = 10, 4


class Call(NamedTuple):
    key: str
    server: str
    tool: str
    arguments: dict


def random_rule(chance, effect):
    conditions = chance.choice([[], ["--when"], ["--when"], ["--unless"], ["--when", "--unless"]])
    when = [word for option in conditions for word in (option, chance.choice(CONDITIONS))]
    return ["--effect", effect, *SETTINGS.get(effect, []), *chance.choice(WHOM), *chance.choice(WHAT), *when]


def random_call(chance, keys):
    arguments = {name: chance.choice(values) for name, values in VALUES.items() if chance.random() < 0.85}
    return Call(chance.choice(keys), chance.choice("ab"), chance.choice(["get", "put", "send"]), arguments)


def add_callers(tenant):
    keys = {"ci": tenant.add_key("ci", "--group", "sre"), "agent": tenant.key}
    for name, groups in {"ann": ["--group", "interns"], "bob": ["--group", "interns", "--group", "sre"]}.items():
        tenant.cli("user", "invite", f"{name}-{tenant.slug}", "--role", "member", *groups)
        keys[name] = tenant.add_key(name, "--user", f"{name}-{tenant.slug}")
    return keys


@pytest.mark.parametrize("seed", [6, 11])
def test_replay_watch_check_and_enforcement_agree(tenant, seed):
    chance, keys = random.Random(seed), add_callers(tenant)
    for server in "ab":
        tenant.add_listing(server, TOOLS)
    tenant.change("rule", "add", "web", "--tools", "fetch", "--effect", "label", "--label", "untrusted")
    for key in ("ann", "ci"):
        tenant.client(key=keys[key]).invoke("fetch", server="a")
    effects = {f"rule-{number}": effect for number, effect in enumerate([*map(str, Effect), "deny", "confirm"])}
    for name, effect in effects.items():
        tenant.change("rule", "add", name, *random_rule(chance, effect), "--watch")
    traffic = [random_call(chance, list(keys)) for _ in range(BATCH * BATCHES)]

    def send(calls):
        for call in calls:
            with suppress(RpcError):
                tenant.client(key=keys[call.key]).invoke(call.tool, call.arguments, call.server)
        return tenant.audit()[: len(calls)][::-1]

    watched = []
    for start in range(0, len(traffic), BATCH):
        since = datetime.now(UTC).isoformat()
        watched += (rows := send(traffic[start : start + BATCH]))
        for name in effects:
            replayed = tenant.json("rule", "set", name, "--no-watch", "--dry-run", "--since", since)
            hits = {row["id"] for row in rows if name in row["watched"]}
            assert (replayed["checked"], replayed["matched"], replayed["unknown"]) == (BATCH, len(hits), 0), name
            assert {example["id"] for example in replayed["examples"]} == hits, name
    assert {(row["status"], *row["rules"]) for row in watched} == {("ok",)}

    for name in effects:
        tenant.change("rule", "set", name, "--no-watch")
    received = len(tenant.received("a") + tenant.received("b"))
    enforced = send(traffic)

    for call, before, row in zip(traffic, watched, enforced, strict=True):
        caller = ("--key", row["key_id"], "--client", "tests")
        checked = tenant.json("rule", "check", call.server, call.tool, json.dumps(call.arguments), *caller)
        strongest = next((each for each in Effect if each in map(effects.get, before["watched"])), "allow")
        assert checked["effect"] == ("approve" if strongest == "confirm" and not row["user"] else strongest), call
        assert (row["status"], row["rules"]) == (STATUSES.get(strongest, "ok"), checked["rules"]), call
        # No condition on the arguments is run for a hidden tool.
        assert {*row["rules"]} == {*before["watched"]} or (checked["hidden"] and {*row["rules"]} < {*before["watched"]})
    statuses = [row["status"] for row in enforced]
    assert len(tenant.received("a") + tenant.received("b")) - received == statuses.count("ok")
    assert set(statuses) == {"ok", "denied", "needs_approval"}
