"""`rotate-secrets`, and commands that lack the right key."""

import subprocess
import sys

import pytest
from cryptography.fernet import Fernet

from tests.harness.installation import TOOLCRIB
from tests.harness.login import log_in_to
from tests.harness.waiting import eventually
from tests.servers.launch import http_server, text_of

pytest_plugins = ["tests.harness.oauth"]

# The command, killed as it is about to write its 250th secret: one batch is committed, and the next is under way.
KILLED_MIDWAY = """
import itertools, os, signal
from routerapp.cli import bootstrap
from routerapp.cli.main import main
bootstrap.start_django()
from tenants.fields import EncryptedColumn
replace, writes = EncryptedColumn.replace, itertools.count(1)
EncryptedColumn.replace = lambda *a: os.kill(os.getpid(), signal.SIGKILL) if next(writes) == 250 else replace(*a)
main(["rotate-secrets"])
"""


def key_file(installation):
    return installation.home / "encryption.keys"


def keep_only_the_newest_key(installation):
    """In one step, since a running gateway may read the file at any moment."""
    draft = installation.folder / "newest.key"
    draft.write_text(key_file(installation).read_text().split()[0])
    draft.replace(key_file(installation))


def test_a_running_gateway_serves_and_refreshes_through_a_rotation(installation, provider, protected):
    tenant = installation.serve().new_tenant()
    client = tenant.client()
    tenant.cli("add", "crm", protected.url)
    log_in_to(tenant)

    def call_with_a_new_token():
        provider.access_tokens.clear()
        assert text_of(client.invoke("whoami", server="crm")).endswith(": read")

    with http_server("--token", "static-secret") as web:
        tenant.cli("add", "web", "--header", "Authorization: Bearer static-secret", web.url)
        rotation = installation.start([*TOOLCRIB, "rotate-secrets"], stderr=subprocess.PIPE)
        eventually(lambda: call_with_a_new_token() or rotation.poll() is not None)
        assert (rotation.returncode, "with the new first key" in rotation.stderr.read()) == (0, True)

        keep_only_the_newest_key(installation)
        tenant.change("set", "web", "--call-timeout", 60)
        call_with_a_new_token()
        assert text_of(client.invoke("echo", {"text": "hi"}, server="web")) == "hi"
    assert "Traceback" not in tenant.gateway.log


def test_a_rotation_that_is_killed_loses_nothing_and_can_be_run_again(installation):
    values = {f"NAME_{number}": f"secret {number}" for number in range(300)}
    installation.cli("add", "local", *(f"--env={name}={value}" for name, value in values.items()), "--", "true")

    assert installation.start([sys.executable, "-c", KILLED_MIDWAY]).wait() == -9

    assert installation.json("get", "local", "--reveal")["env"] == values
    installation.cli("rotate-secrets")
    keep_only_the_newest_key(installation)
    assert installation.json("get", "local", "--reveal")["env"] == values


@pytest.mark.parametrize(
    ("content", "complaint"),
    [(None, "encryption key is missing"), (Fernet.generate_key(), "No encryption key in"), (b"x", "not an encryption")],
    ids=["missing", "wrong", "malformed"],
)
def test_without_the_right_key_a_command_says_so_and_overwrites_nothing(installation, protected, content, complaint):
    installation.cli("add", "crm", "--header", "X-Key: first", protected.url)
    keys = key_file(installation)
    right = keys.read_bytes()
    keys.write_bytes(content) if content else keys.unlink()

    commands = [["rotate-secrets"], ["login", "crm", "--no-browser"], ["logout", "crm"], ["get", "crm", "--reveal"]]
    commands += [["set", "crm", "--header", "X-Key: second"], ["add", "new", "--env", "A=b", "--", "true"]]
    failures = [installation.attempt(*command) for command in commands] + [installation.run("serve", "--port", 0)]

    for failed in failures:
        assert (failed.returncode, complaint in failed.stderr) == (1, True), failed
        assert "Traceback" not in failed.stderr
    assert (keys.read_bytes() if keys.exists() else None) == content
    keys.write_bytes(right)
    assert [server["name"] for server in installation.json("list")] == ["crm"]
    assert installation.json("get", "crm", "--reveal")["headers"] == {"X-Key": "first"}
