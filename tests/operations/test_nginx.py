"""deploy/nginx.conf, with only its ports and certificate changed, in front of two workers."""

import json
import ssl
from types import SimpleNamespace

import httpx
import pytest

from tests.harness.client import McpClient
from tests.harness.waiting import PATIENCE_SECONDS, eventually
from tests.operations.services import Nginx
from tests.operations.traffic import Load, admin_login, operator_token, scrape
from tests.servers.launch import text_of

ANSWER = {"action": "accept", "content": {"name": "Ada"}}


@pytest.fixture(scope="module")
def site(new_cluster):
    with Nginx() as nginx, new_cluster() as cluster:
        cluster.env["TOOLCRIB_PUBLIC_URL"] = nginx.url
        workers = [cluster.serve(port=port) for port in nginx.worker_ports]
        tenant = workers[0].new_tenant()
        tenant.add_sample()
        token = operator_token(cluster)
        trusted = ssl.create_default_context(cafile=nginx.folder / "fullchain.pem")
        with httpx.Client(base_url=nginx.url, verify=trusted, timeout=PATIENCE_SECONDS, trust_env=False) as http:

            def client(era="stateless", **options):
                return McpClient(http, f"{nginx.url}/t/{tenant.slug}/mcp", tenant.key, era, **options)

            yield SimpleNamespace(cluster=cluster, workers=workers, http=http, client=client, token=token)


def test_both_workers_serve_calls_and_questions_are_not_held_in_a_buffer(site, era):
    client = site.client(era, answers={"elicitation/create": ANSWER})

    assert len({text_of(client.invoke("pid")) for _ in range(4)}) == 1
    for worker in site.workers:
        eventually(lambda worker=worker: "toolcrib_calls_total" in {name for name, *_ in scrape(worker, site.token)})
    assert json.loads(text_of(client.invoke("elicit"))) == ANSWER


def test_a_body_above_the_default_limit_of_nginx_passes(site):
    text = "x" * 2_000_000

    assert text_of(site.client().invoke("echo", {"text": text})) == text


def test_the_admin_signs_in_over_https(site):
    answer = admin_login(site.http, site.workers[0].admin_password)

    assert answer.headers["location"] == "/admin/"
    assert all(cookie.secure for cookie in site.http.cookies.jar)
    assert site.http.get("/admin/").status_code == 200


def test_a_session_goes_on_while_a_worker_is_down(site):
    session = site.client("handshake")
    assert site.workers[1].stop() == 0

    with Load(session) as load:
        load.await_more(load.answered)
        site.cluster.serve(port=site.workers[1].port)

    assert not load.refused
    assert not load.broken
