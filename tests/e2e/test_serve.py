"""`toolcrib serve`: its first run, its demo and its stop."""

import re
import shlex
import socket
import stat
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.harness.waiting import eventually
from tests.servers.launch import text_of


def test_the_first_run_creates_an_admin_and_shows_its_password_once(never_run):
    first = never_run.serve()
    csrf = first.http.get("/admin/login/").cookies["toolcrib_csrf"]
    form = {"username": "admin", "password": first.admin_password, "csrfmiddlewaretoken": csrf}

    assert first.http.post("/admin/login/", data=form).status_code == 302
    assert first.url.startswith("http://127.0.0.1:")
    assert stat.S_IMODE(never_run.home.stat().st_mode) == 0o700
    assert "DEBUG" not in first.http.get("/nothing").text
    assert first.stop() == 0
    assert "Password" not in never_run.serve().output


def test_the_demo_prints_a_call_that_works(installation):
    gateway = installation.serve("--demo")
    _, _, url, _, authorization, _, _, _, body = shlex.split(re.search("curl .*", gateway.output)[0])

    response = gateway.http.post(url, content=body, headers=[authorization.split(": ")])

    assert text_of(response.json()["result"]) == "5.0"
    assert [row["tool"] for row in installation.json("-t", "demo", "audit")] == ["add"]


def test_a_port_in_use_is_a_clear_error(installation):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = installation.run("serve", "--port", taken.getsockname()[1])

    assert done.returncode == 1
    assert "Address already in use" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("server", ["daphne", "uvicorn"])
def test_sigterm_finishes_calls_in_flight_and_leaves_no_child(installation, server):
    gateway = installation.serve("--server", server)
    tenant = gateway.new_tenant()
    tenant.add_sample()
    client = tenant.client("handshake")
    child = psutil.Process(int(text_of(client.invoke("pid"))))

    with ThreadPoolExecutor() as threads, client.listening() as notifications:
        call = threads.submit(client.invoke, "sleep", {"seconds": 2})
        eventually(lambda: len(tenant.received()) == 2)

        assert gateway.stop() == 0
        assert text_of(call.result()) == "slept"
        assert list(notifications) == []
    assert tenant.last_call()["status"] == "ok"
    assert not child.is_running()
    assert "Traceback" not in gateway.log
