"""Whose roots the official server-filesystem gets. It asks for them outside any call."""

import pytest

from tests.harness.npm import official_server
from tests.harness.piped import PipedClient
from tests.servers.launch import text_of
from tests.stdio.files import router_file


@pytest.fixture
def folders(tmp_path):
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "note.txt").write_text(f"in {name}")
    return tmp_path / "first", tmp_path / "second"


def offering(folder):
    return {"roots/list": {"roots": [{"uri": folder.as_uri()}]}}


def read(client, folder):
    return text_of(client.invoke("read_text_file", {"path": str(folder / "note.txt")}, server="files"))


def test_a_local_clients_roots_reach_the_server_before_its_first_call(user, folders, era):
    first, second = folders
    user.cli("add", "files", "--", *official_server("filesystem"))
    user.cli("tools", "files")

    client = PipedClient(user, "stdio", era=era, answers=offering(first))

    assert read(client, first) == "in first"
    assert "Access denied" in read(client, second)
    assert client.close() == 0


def test_the_drop_in_relays_its_clients_roots_and_their_changes(user, folders):
    first, second = folders
    command, *args = official_server("filesystem")
    file = router_file(user.folder / "mcp.json", files={"command": command, "args": args})
    client = PipedClient(user, "-c", file, era="handshake", answers=offering(first))
    assert read(client, first) == "in first"

    client.answers = offering(second)
    client.notify("notifications/roots/list_changed")

    assert read(client, second) == "in second"
    assert "Access denied" in read(client, first)
    assert client.close() == 0


@pytest.mark.parametrize("by_option", [True, False])
def test_a_remote_client_cannot_change_what_a_shared_server_serves(tenant, folders, by_option):
    first, second = folders
    options, arguments = (["--root", first], []) if by_option else ([], [first])
    tenant.change("add", "files", *options, "--", *official_server("filesystem", *arguments))
    client = tenant.client("handshake", answers=offering(second))

    client.notify("notifications/roots/list_changed")

    assert read(client, first) == "in first"
    assert ("Access denied" in read(client, second), client.asked) == (True, [])
