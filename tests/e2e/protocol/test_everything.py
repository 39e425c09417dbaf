"""The official server-everything, over each of its transports."""

import os

import psutil
import pytest

from tests.harness.installation import ROOT
from tests.harness.npm import official_server
from tests.harness.waiting import eventually
from tests.servers.launch import text_of

LOOPBACK_ONLY = ROOT / "tests/conformance/preload.cjs"
SERVER = "everything"


def listening_url(gateway, transport, path):
    env = os.environ | {"PORT": "0", "NODE_OPTIONS": f'--require "{LOOPBACK_ONLY}"'}
    log = gateway.installation.folder / f"everything-{transport}.log"
    with log.open("w") as output:
        server = gateway.installation.start(official_server(SERVER, transport), env=env, stdout=output, stderr=output)
    eventually(lambda: "port 0" in log.read_text())  # it prints the port that it asked for
    (listener,) = psutil.Process(server.pid).net_connections()
    return f"http://127.0.0.1:{listener.laddr.port}{path}"


@pytest.fixture(scope="module", params=["stdio", "streamableHttp", "sse"])
def everything(request, gateway):
    tenant = gateway.new_tenant()
    if request.param == "stdio":
        tenant.change("add", SERVER, "--", *official_server(SERVER))
    else:
        tenant.change(
            "add", SERVER, listening_url(gateway, request.param, "/sse" if request.param == "sse" else "/mcp")
        )
    assert text_of(tenant.client().invoke("echo", {"message": "hi"}, SERVER)) == "Echo: hi"
    yield tenant
    gateway.installation.cli("tenant", "remove", tenant.slug, "--yes")


def read(client, uri):
    return client.request("resources/read", {"uri": uri})["contents"][0]


def test_its_structured_and_image_results_arrive(everything, era):
    client = everything.client(era)

    weather = client.invoke("get-structured-content", {"location": "Chicago"}, SERVER)
    picture = client.invoke("get-tiny-image", server=SERVER)

    assert weather["structuredContent"].keys() == {"temperature", "conditions", "humidity"}
    assert "image/png" in [block.get("mimeType") for block in picture["content"]]


def test_its_resources_templates_and_links_can_be_read(everything, era):
    client = everything.client(era)

    document = client.request("resources/list")["resources"][0]
    template = client.request("resources/templates/list")["resourceTemplates"][0]["uriTemplate"]
    _, *links = client.invoke("get-resource-links", {"count": 2}, SERVER)["content"]

    assert "Everything Server" in read(client, document["uri"])["text"]
    assert read(client, template.format(resourceId=7))["text"].startswith("Resource 7")
    assert [read(client, link["uri"])["uri"].partition("/demo:")[0] for link in links] == ["toolcrib://everything"] * 2


def test_its_prompts_are_filled_in_and_completed(everything, era):
    client = everything.client(era)
    ref = {"type": "ref/prompt", "name": "everything_completable-prompt"}

    names = [prompt["name"] for prompt in client.request("prompts/list")["prompts"]]
    prompt = client.request("prompts/get", {"name": "everything_args-prompt", "arguments": {"city": "Oslo"}})
    offered = client.request("completion/complete", {"ref": ref, "argument": {"name": "department", "value": "E"}})

    assert ref["name"] in names
    assert "Oslo" in prompt["messages"][0]["content"]["text"]
    assert offered["completion"]["values"] == ["Engineering"]


def test_its_progress_is_heard(everything, era):
    client = everything.client(era)

    client.invoke("trigger-long-running-operation", {"duration": 0.1, "steps": 3}, SERVER, _meta={"progressToken": "p"})

    assert [each["params"]["progress"] for each in client.heard if "progressToken" in each["params"]] == [1, 2, 3]


def test_its_questions_are_answered(everything, era):
    answers = {
        "elicitation/create": {"action": "accept", "content": {"name": "Ada"}},
        "sampling/createMessage": {"role": "assistant", "model": "test", "content": {"type": "text", "text": "Ahoy"}},
    }
    client = everything.client(era, answers=answers)

    assert "Name: Ada" in client.invoke("trigger-elicitation-request", server=SERVER)["content"][1]["text"]
    assert "Ahoy" in text_of(client.invoke("trigger-sampling-request", {"prompt": "Greet me"}, SERVER))


def test_its_resource_updates_reach_a_subscriber(everything, era):
    client = everything.client(era)
    uri = client.request("resources/list")["resources"][0]["uri"]

    with client.listening(uri) as messages:
        client.invoke("toggle-subscriber-updates", server=SERVER)
        update = next(message for message in messages if message["method"] == "notifications/resources/updated")
        client.invoke("toggle-subscriber-updates", server=SERVER)

    assert update["params"]["uri"] == uri
