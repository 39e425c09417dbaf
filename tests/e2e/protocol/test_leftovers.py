"""Nothing is left behind, whether it is the gateway that goes or its clients."""

import re
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import psutil
import pytest

from tests.harness.client import McpClient
from tests.harness.waiting import PATIENCE_SECONDS, eventually
from tests.servers.launch import http_server, is_running, stdio_command, text_of

ON_LINUX = sys.platform == "linux"
GREETING = "toolcrib://sample/sample://greeting"
ANSWERS = {"elicitation/create": {"action": "decline"}}


@pytest.mark.parametrize("server", ["daphne", "uvicorn"])
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=lambda ending: ending.name)
def test_no_process_outlives_the_gateway_even_if_it_ignores_sigterm_and_end_of_input(installation, server, ending):
    gateway = installation.serve("--server", server)
    tenant = gateway.new_tenant()
    # The shell stays between the gateway and the server, as npx and uvx do.
    tenant.change("add", "sample", "--", "sh", "-c", '"$@"; exit', "wrapper", *stdio_command("--fault", "ignore-eof"))
    client = tenant.client()
    spawned = {int(text_of(client.invoke("spawn", {"detach": detach}))) for detach in (False, ON_LINUX)}
    tree = {process.pid for process in psutil.Process(gateway.process.pid).children(recursive=True)}
    assert spawned < tree

    gateway.process.send_signal(ending)
    gateway.process.wait(PATIENCE_SECONDS)

    if ending == signal.SIGKILL:
        eventually(lambda: not any(map(is_running, tree)))
    assert not any(map(is_running, tree))


def leave_during(client, server, tool, arguments):
    """Goes at the call's first message, be it progress, a question or the result."""
    call = {"server": server, "tool": tool, "arguments": arguments}
    params = {"name": "invoke_tool", "arguments": call, "_meta": {"progressToken": 1}}
    with client.stream(client.message("tools/call", params)) as messages:
        assert "error" not in next(messages)


def leave_a_call_running(client):
    leave_during(client, "remote", "progress", {"steps": 1, "delay": 600})


def leave_a_question_open(client):
    leave_during(client, "remote", "elicit", {})


def leave_a_subscription_open(client):
    with client.listening(GREETING):
        assert text_of(client.invoke("echo", {"text": "hi"})) == "hi"


def leave_after_the_answer(client):
    assert text_of(client.invoke("echo", {"text": "hi"})) == "hi"


VISITS = [
    (era, leave)
    for era in ("handshake", "stateless")
    for leave in (leave_a_call_running, leave_a_question_open, leave_a_subscription_open, leave_after_the_answer)
]


def come_and_go(tenant, clients):
    limits = httpx.Limits(max_keepalive_connections=0)
    with httpx.Client(timeout=PATIENCE_SECONDS, trust_env=False, limits=limits) as http:

        def visit(number):
            era, leave = VISITS[number % len(VISITS)]
            leave(McpClient(http, tenant.url, tenant.key, era, ANSWERS))

        with ThreadPoolExecutor(len(VISITS)) as threads:
            list(threads.map(visit, range(clients)))


def count_tasks(gateway):
    def counts():
        return re.findall(r"tasks: (\d+);", gateway.output)

    earlier = len(counts())
    gateway.process.send_signal(signal.SIGUSR1)
    return int(eventually(lambda: counts()[earlier:])[0])


def test_clients_that_vanish_leave_no_process_task_or_open_file(installation):
    command = [sys.executable, Path(__file__).with_name("counting_gateway.py")]
    gateway = installation.serve(command=command, IDLE_SECONDS=1)
    process, tenant = psutil.Process(gateway.process.pid), gateway.new_tenant()
    with http_server() as remote:
        # A session's call and a parked one outlast their connections, until the call timeout.
        tenant.change("add", "remote", "--call-timeout", 2, remote.url)
        tenant.add_sample()

        def settle():
            tenant.audit()
            eventually(lambda: not process.children() and not psutil.Process(remote.process.pid).net_connections()[1:])

        come_and_go(tenant, 5 * len(VISITS))
        settle()
        tasks, files = count_tasks(gateway), process.num_fds()

        come_and_go(tenant, 15 * len(VISITS))
        settle()

        eventually(lambda: count_tasks(gateway) <= tasks)
        eventually(lambda: process.num_fds() <= files)
    assert len(tenant.audit()) == 20 * len(VISITS)
    assert "Traceback" not in gateway.log
