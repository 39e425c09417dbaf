"""A server's stored status, as the model and the command line see it."""

from concurrent.futures import ThreadPoolExecutor

from tests.harness.waiting import eventually
from tests.servers.launch import http_server, text_of


def once_it_is(status, tenant):
    return eventually(lambda: (server := tenant.json("get", "sample"))["status"] == status and server)


def catalog(client):
    return client.tools()[0]["description"]


def test_a_server_that_cannot_start_is_unavailable_with_its_reason_and_its_masked_last_words(tenant):
    tenant.add_sample("sample", "--env", "API_KEY=sk-very-secret", sample=["--fault", "exit-at-start"])
    client = tenant.client()

    refusal = text_of(client.invoke("echo", {"text": "hi"}))
    stored = once_it_is("unavailable", tenant)

    assert "exited with status 1" in refusal
    assert "Cannot start" not in refusal
    assert "unavailable" in catalog(client)
    assert "exited with status 1" in stored["status_reason"]
    assert stored["stderr_tail"].strip() == "Cannot start with the key ***"


def test_a_crash_is_stored_and_the_next_call_clears_it(tenant):
    tenant.add_sample()
    client = tenant.client()

    assert "exited with status 3" in text_of(client.invoke("crash", {"stderr": "out of memory"}))
    assert "out of memory" in once_it_is("unavailable", tenant)["stderr_tail"]
    assert text_of(client.invoke("echo", {"text": "back"})) == "back"
    assert once_it_is("ok", tenant)["stderr_tail"] == ""


def test_a_server_that_is_marked_unavailable_is_tried_again_although_nobody_calls_it(tenant):
    tenant.add_sample()
    client = tenant.client()
    client.tools()
    # The command has a process of its own, so the gateway has only the stored status to go by.
    tenant.installation.attempt("-t", tenant.slug, "call", "sample", "crash")
    once_it_is("unavailable", tenant)
    tenant.catch_up()

    eventually(lambda: "unavailable" not in catalog(client))

    once_it_is("ok", tenant)
    assert len(tenant.received()) == 1


def test_a_server_that_refuses_its_token_needs_sign_in_until_the_token_is_put_right(tenant):
    with http_server("--token", "right") as server:
        tenant.change("add", "sample", "--header", "Authorization: Bearer wrong", server.url)
        client = tenant.client()

        assert "needs sign-in" in catalog(client)
        once_it_is("needs_sign_in", tenant)
        tenant.change("set", "sample", "--header", "Authorization: Bearer right")
        assert text_of(client.invoke("echo", {"text": "in"})) == "in"
        once_it_is("ok", tenant)


def test_a_timeout_fails_its_call_and_leaves_the_status_alone(tenant):
    tenant.add_sample("sample", "--call-timeout", 0.5)

    assert "call timeout of 0.5 s" in text_of(tenant.client().invoke("sleep", {"seconds": 600}))
    assert (tenant.last_call()["status"], tenant.json("get", "sample")["status"]) == ("timeout", "ok")


def test_a_server_that_hangs_at_start_holds_up_neither_the_list_nor_its_neighbour(tenant):
    tenant.add_sample("stuck", "--connect-timeout", 600, sample=["--fault", "hang"])
    tenant.add_sample()
    client = tenant.client()

    assert text_of(client.invoke("echo", {"text": "hi"})) == "hi"
    assert "echo" in catalog(client)
    assert "unavailable" in catalog(client)


def test_after_a_restart_the_stored_catalog_is_served_and_the_first_call_starts_the_server(installation):
    tenant = installation.serve().new_tenant()
    tenant.add_sample(sample=["--fault", "discover=exit"])
    before = tenant.client().tools()
    once_it_is("ok", tenant)
    tenant.gateway.stop()
    tenant.record_of().unlink()
    tenant.gateway = installation.serve()

    assert tenant.client().tools() == before
    assert tenant.received(method="started") == []
    assert text_of(tenant.client().invoke("echo", {"text": "hi"})) == "hi"
    assert tenant.received(method="server/discover") == []


def test_a_call_that_is_cancelled_while_its_server_is_first_listed_has_a_row(tenant):
    tenant.add_sample("stuck", "--connect-timeout", 600, sample=["--fault", "hang"])
    client = tenant.client("handshake")
    call = client.message("tools/call", {"name": "invoke_tool", "arguments": {"server": "stuck", "tool": "echo"}})

    def is_cancelled():
        client.notify("notifications/cancelled", {"requestId": call["id"]})
        return response.done()

    with ThreadPoolExecutor() as threads:
        response = threads.submit(client.post, call)
        eventually(is_cancelled)

    row = eventually(tenant.audit)[0]
    assert (row["server"], row["tool"], row["status"]) == ("stuck", "echo", "cancelled")
