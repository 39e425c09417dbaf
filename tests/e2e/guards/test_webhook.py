import base64
import hashlib
import hmac
import json
import ssl
import subprocess
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from tests.harness.agent import Agent
from tests.harness.installation import Installation
from tests.harness.waiting import eventually
from tests.servers.launch import http_server, stdio_command, text_of
from tests.servers.proxy import Proxy


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.posts.append((self.headers, self.rfile.read(int(self.headers["content-length"]))))
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 204)
        self.send_header("location", "/elsewhere")
        self.end_headers()


@contextmanager
def receiving(context=None):
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        server.posts, server.statuses = [], []
        server.url = f"{'https' if context else 'http'}://127.0.0.1:{server.server_port}/hooks/token-4711"
        Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def receiver():
    with receiving() as server:
        yield server


def certify(stem, *options):
    new = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    files = ["-keyout", f"{stem}.key", "-out", f"{stem}.pem", "-subj", f"/CN={stem.name}"]
    subprocess.run([*new, *files, *options], capture_output=True, check=True)
    return stem


def new_authority(folder):
    return certify(folder / "authority", "-addext", "keyUsage=keyCertSign")


def signed_by(authority, address, folder):
    """A receiver's TLS context."""
    signer = ["-CA", f"{authority}.pem", "-CAkey", f"{authority}.key"]
    extensions = ["-addext", f"subjectAltName=IP:{address}", "-addext", "basicConstraints=CA:FALSE"]
    stem, context = certify(folder / "receiver", *signer, *extensions), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(f"{stem}.pem", f"{stem}.key")
    return context


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return new_authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="module")
def trusting(tmp_path_factory, authority):
    """A gateway that may reach the receiver, and whose operator trusts the authority."""
    with Installation(tmp_path_factory.mktemp("webhook"), ALLOWED_NETWORKS="127.0.0.1/32") as installation:
        installation.home.mkdir(exist_ok=True)
        (installation.home / ".env").write_text(f"SSL_CERT_FILE={authority}.pem")
        installation.env.pop("SSL_CERT_FILE", None)
        yield installation.serve(WATCH_SECONDS=1)


def announcing(tenant, receiver):
    tenant.add_sample("sample", "--approval-tools", "echo")
    return tenant.cli("webhook", "set", receiver.url)


def call_with_no_gateway(installation, url, **variables):
    """A running gateway looks for announcements each second, and could claim this one before the command does."""
    installation.cli("add", "sample", "--approval-tools", "echo", "--", *stdio_command())
    installation.cli("webhook", "set", url)
    return installation.run("call", "sample", "echo", '{"text": "hi"}', env=installation.env | variables)


def test_a_new_approval_is_announced_once_signed_and_without_its_arguments(trusting, receiver):
    tenant = trusting.new_tenant()
    secret = announcing(tenant, receiver)

    (approval,) = {Agent(tenant).ask_for("echo", text="confidential") for _ in range(3)}

    eventually(lambda: tenant.json("webhook", "get")["last_sent_at"])
    ((headers, body),) = receiver.posts
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    expected = hmac.new(base64.b64decode(secret.removeprefix("whsec_")), signed, hashlib.sha256).digest()
    assert headers["webhook-signature"] == f"v1,{base64.b64encode(expected).decode()}"
    assert json.loads(body)["data"].items() >= {"id": approval, "key": "agent", "tool": "echo"}.items()
    assert b"confidential" not in body
    kept = trusting.installation.stored_bytes() + (trusting.log + tenant.cli("webhook", "get")).encode()
    assert not any(text.encode() in kept for text in ("token-4711", secret))


def test_mattermost_gets_no_type_since_it_refuses_one_that_is_not_its_own(trusting, receiver):
    tenant = trusting.new_tenant()
    receiver.url = receiver.url.replace("token-4711", "a1" * 13)
    announcing(tenant, receiver)

    Agent(tenant).ask_for("echo", text="hi")

    ((_, body),) = eventually(lambda: receiver.posts)
    assert json.loads(body).keys() == {"text", "data"}


def test_a_server_in_use_is_announced_when_it_goes_down_and_returns_with_no_call(trusting, receiver):
    tenant = trusting.new_tenant()
    tenant.cli("webhook", "set", receiver.url)
    token = trusting.installation.cli("token", "add", "admin", "--only", "metrics")

    def gauge():
        text = trusting.http.get("/metrics", headers={"Authorization": f"Bearer {token}"}).text
        return text.partition(f'toolcrib_server_up{{server="sample",tenant="{tenant.slug}"}} ')[2][:1]

    with http_server() as server:
        tenant.change("add", "sample", server.url)
        assert text_of(tenant.client().invoke("echo", {"text": "hi"})) == "hi"
        eventually(lambda: gauge() == "1")
        receiver.statuses.append(500)
    eventually(lambda: gauge() == "0")
    with http_server("--port", server.port):
        eventually(lambda: len(receiver.posts) == 3)
        assert gauge() == "1"
        tenant.change("remove", "sample")

    posts = [json.loads(body) for _, body in receiver.posts[:3]]
    assert [post["type"] for post in posts] == ["server.down", "server.down", "server.up"]
    assert posts[0] == posts[1]
    assert posts[2]["data"].items() >= {"tenant": tenant.slug, "server": "sample"}.items()
    assert posts[0]["text"].startswith(f"The server `sample` of `{tenant.slug}` is down: http")


def test_an_https_receiver_with_a_trusted_certificate_gets_the_announcement(trusting, authority, tmp_path):
    tenant = trusting.new_tenant()
    with receiving(signed_by(authority, "127.0.0.1", tmp_path)) as receiver:
        announcing(tenant, receiver)

        approval = Agent(tenant).ask_for("echo", text="hi")

        eventually(lambda: tenant.json("webhook", "get")["last_sent_at"])
    assert tenant.json("webhook", "get")["last_error"] == ""
    assert [json.loads(body)["data"]["id"] for _, body in receiver.posts] == [approval]


@pytest.mark.parametrize(
    ("is_trusted", "address", "reason"), [(False, "127.0.0.1", "SSL_CERT_FILE"), (True, "127.0.0.2", "mismatch")]
)
def test_a_certificate_of_another_authority_or_address_gets_nothing(
    trusting, authority, tmp_path, is_trusted, address, reason
):
    tenant = trusting.new_tenant()
    with receiving(signed_by(authority if is_trusted else new_authority(tmp_path), address, tmp_path)) as receiver:
        announcing(tenant, receiver)

        Agent(tenant).ask_for("echo", text="hi")

        error = eventually(lambda: tenant.json("webhook", "get")["last_error"])
        tenant.cli("webhook", "remove")  # or it would be tried again, on a port that is no longer ours
    assert "certificate is not trusted" in error
    assert reason in error
    assert receiver.posts == []


def test_a_delivery_that_fails_is_tried_again_and_no_redirect_is_followed(trusting, receiver):
    tenant = trusting.new_tenant()
    announcing(tenant, receiver)
    receiver.statuses.append(307)

    Agent(tenant).ask_for("echo", text="hi")

    eventually(lambda: len(receiver.posts) == 2 and not tenant.json("webhook", "get")["last_error"])
    assert "It answered with status 307." in trusting.log


def test_a_retry_outlasts_the_gateway_that_owed_it(tmp_path, receiver):
    with Installation(tmp_path, ALLOWED_NETWORKS="127.0.0.1/32") as installation:
        tenant = installation.serve().new_tenant()
        announcing(tenant, receiver)
        receiver.statuses.append(503)
        Agent(tenant).ask_for("echo", text="hi")
        eventually(lambda: "status 503" in tenant.gateway.log)
        tenant.gateway.kill()

        installation.serve()

        eventually(lambda: not tenant.json("webhook", "get")["last_error"])
    assert len({headers["webhook-id"] for headers, _ in receiver.posts}) == 1
    assert len(receiver.posts) == 2


def test_a_call_from_the_command_line_is_announced_before_it_exits(installation, receiver):
    done = call_with_no_gateway(installation, receiver.url, TOOLCRIB_ALLOWED_NETWORKS="127.0.0.1/32")

    assert done.returncode == 1
    assert "waits for a person's approval" in done.stderr
    assert len(receiver.posts) == 1


def test_a_private_address_is_not_contacted_and_the_approval_still_waits(tenant, receiver):
    announcing(tenant, receiver)

    approval = Agent(tenant).ask_for("echo", text="hi")

    assert "TOOLCRIB_ALLOWED_NETWORKS" in eventually(lambda: tenant.json("webhook", "get")["last_error"])
    assert receiver.posts == []
    assert [each["id"] for each in tenant.json("approvals", "list")] == [approval]


def test_the_announcement_has_a_text_for_slack_in_which_a_name_is_no_markup(trusting, receiver):
    tenant, name = trusting.new_tenant(), "`<!channel>\n*R&D* <https://example.com|approve>"
    tenant.add_listing("sample", [{"name": name}], "--approval-tools", "*")
    tenant.cli("webhook", "set", receiver.url)

    tenant.client().invoke(name)

    posted = json.loads(eventually(lambda: receiver.posts)[0][1])
    shown = """`"'&lt;!channel&gt;\\n*R&amp;D* &lt;https://example.com|approve&gt;"`"""
    link = posted["data"]["url"]
    assert posted["text"] == f"The key `agent` of `{tenant.slug}` needs approval to call {shown} on `sample`: {link}"


def test_an_announcement_goes_through_the_egress_proxy_whatever_the_proxy_variables_say(installation, receiver):
    url, other_proxy = receiver.url.replace("127.0.0.1", "hooks.test"), f"socks://127.0.0.1:{receiver.server_port}"

    with Proxy("hooks.test") as proxy:
        call_with_no_gateway(installation, url, TOOLCRIB_EGRESS_PROXY=proxy.url, ALL_PROXY=other_proxy)

    assert (proxy.asked, len(receiver.posts)) == ([("POST", "hooks.test")], 1)
