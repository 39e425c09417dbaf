import json
import re

import pytest

from routerapp.core.tokens import count_tokens
from tests.harness.agent import Agent
from tests.servers.launch import text_of

LIMIT = 2000
IMAGE = {"type": "image", "mimeType": "image/png", "data": "iVBORw0KGgo=" * 5000}


@pytest.fixture
def limited(tenant):
    tenant.add_sample()
    tenant.set("--max-result-tokens", LIMIT, "--no-log-arguments")
    return tenant


def orders(count):
    rows = [{"id": n, "customer": f"Zoë {n}", "note": "fragile 📦", "total": n * 3} for n in range(count)]
    return json.dumps({"orders": rows}, ensure_ascii=False)


def handle_in(result):
    return re.search(r'handle "(\w+)"', result["content"][1]["text"])[1]


def tokens_in(*messages):
    return sum(count_tokens(json.dumps(message, ensure_ascii=False)) for message in messages)


def test_one_field_of_five_megabytes_is_read_for_under_2500_tokens(limited, agent):
    text = orders(70_000)
    assert len(text) > 5_000_000
    (definition,) = [tool for tool in agent.client.tools() if tool["name"] == "read_result"]

    first = agent.use("echo", text=text)
    request = {"handle": handle_in(first), "query": "orders[?id==`61234`].customer | [0]"}
    field = agent.read(**request)

    assert text.startswith(text_of(first))
    assert "{orders: [70000 x {id: number, customer: string" in first["content"][1]["text"]
    assert text_of(field) == "Zoë 61234"
    assert tokens_in(definition, first, request, field) < 2500
    assert len(limited.received()) == 1
    reading, call = limited.audit()
    assert (reading["tool"], reading["status"]) == ("read_result", "ok")
    assert call["result_bytes"] > 5_000_000


def test_paging_reproduces_a_result_exactly(limited, agent):
    text = orders(2000) + "\r\n\0 \U0001f600 end"
    first = agent.use("echo", text=text)
    pages = [text_of(first)]

    while len("".join(pages)) < len(text):
        page = agent.read(handle_in(first), offset=len("".join(pages)))
        assert sum(count_tokens(block["text"]) for block in page["content"]) <= LIMIT
        pages.append(text_of(page))

    assert "".join(pages) == text
    assert "That is the end." in page["content"][1]["text"]
    assert len(limited.received()) == 1


def test_another_keys_handle_is_not_found(limited, agent, gateway):
    handle = handle_in(agent.use("echo", text=orders(500)))
    colleague = Agent(limited, agent.view, limited.add_key("colleague"))
    stranger = Agent(gateway.new_tenant("--max-result-tokens", LIMIT))

    assert colleague.read(handle) == stranger.read(handle) == agent.read("0" * 12)
    assert colleague.read(handle, query="orders[0]")["isError"]
    row = limited.last_call()
    assert (row["key"], row["status"]) == ("colleague", "invalid")
    assert "No result of this key" in row["error"]
    assert len(limited.received()) == 1
    assert "fragile" not in limited.installation.stored_bytes().decode(errors="ignore")


def test_a_search_gives_offsets_to_read_from(limited):
    agent = Agent(limited)
    handle = handle_in(agent.use("echo", text="all is well\n" * 3000 + "Disk FULL on node 7\n" + "fine\n" * 3000))

    assert text_of(agent.read(handle, search=r"full on \w+")) == "offset 36000: Disk FULL on node 7"
    assert text_of(agent.read(handle, offset=36000)).startswith("Disk FULL")


def test_a_search_of_json_finds_what_its_escapes_stand_for(limited):
    agent = Agent(limited)
    text = json.dumps({"log": "客户 📦 C:\\new\n" * 3000 + 'Zoë said "📦"\n'})
    handle = handle_in(agent.use("echo", text=text))

    assert text_of(agent.read(handle, search='^ZOË said "')) == f'offset {text.index("Zo")}: Zoë said "📦"'
    assert r"Zo\u00eb" in text_of(agent.read(handle, search=r"Zo\\u00eb"))


def test_a_search_finds_the_lines_of_a_result_with_several_blocks(limited):
    agent = Agent(limited)
    texts = ("Results:", "all is well\n" * 3000 + 'status: "full"\nfine')
    handle = handle_in(agent.use("result", result={"content": [{"type": "text", "text": text} for text in texts]}))

    assert text_of(agent.read(handle, search='^status: "full"$')).endswith(': status: "full"')


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"query": "orders[?"}, "The query failed"),
        ({"query": "$.orders[0]"}, "at character 1. JMESPath looks like"),
        ({"query": "orders[?id==5]"}, "at character 13. JMESPath looks like"),
        ({"query": "length(orders, orders)"}, "Expected 1 argument"),
        ({"search": "("}, "The search failed"),
        ({"offset": 10**30}, "past the end"),
        ({"offset": -1}, "offset"),
        ({"search": "(.*)*!!"}, "limit of 5 seconds"),
    ],
)
def test_a_bad_request_names_its_cause_and_the_result_stays(limited, asked, cause):
    agent = Agent(limited)
    handle = handle_in(agent.use("echo", text=orders(500)))

    refused = agent.read(handle, **asked)

    assert refused["isError"]
    assert cause in text_of(refused)
    assert text_of(agent.read(handle, query="length(orders)")) == "500"


@pytest.mark.parametrize(
    "result",
    [
        {"content": [IMAGE]},
        {"content": [{"type": "text", "text": orders(500)}], "isError": True},
        {"content": [{"type": "text", "text": "word " * 1500}], "structuredContent": {"result": "word " * 1500}},
    ],
    ids=["an image", "an error", "many bytes in few tokens"],
)
def test_these_pass_as_they_are(limited, result):
    assert Agent(limited, era="handshake").use("result", result=result) == result


def test_a_tool_whose_result_may_be_cut_does_not_advertise_its_output_schema(tenant, tmp_path):
    tools = tmp_path / "tools.json"
    tools.write_text(json.dumps([{"name": "result", "inputSchema": {}, "outputSchema": {"type": "object"}}]))
    tenant.add_sample(sample=["--tools", tools])
    agent = Agent(tenant, "flat", tenant.add_key("flat", "--view", "flat"))
    assert [sorted(tool) for tool in agent.client.tools()] == [["inputSchema", "name", "outputSchema"]]

    tenant.set("--max-result-tokens", LIMIT)
    cut = agent.use("result", result={"content": [IMAGE], "structuredContent": json.loads(orders(500))})

    assert "outputSchema" not in str(agent.client.tools())
    assert "structuredContent" not in cut
    assert cut["content"][2:] == [IMAGE]
    assert text_of(agent.read(handle_in(cut), query="orders[7].total")) == "21"


def test_a_person_at_the_command_line_gets_the_whole_result(limited):
    text = orders(500)

    assert limited.cli("call", "sample", "echo", json.dumps({"text": text})) == text
