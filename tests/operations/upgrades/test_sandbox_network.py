"""Servers that were sandboxed when `network` meant the host's network still have it."""

import json

import pytest

from routerapp.control.importing.reading import read_config
from tests.operations.release import RELEASES, rows_of
from tests.operations.upgrades.test_releases import empty_home, unpack  # noqa: F401


@pytest.mark.parametrize(("network", "expected"), [("true", True), ("false", False)])
def test_stored_servers_and_entries_keep_their_network(empty_home, network, expected):  # noqa: F811
    sandboxed = f"""
    UPDATE public.tenants_server SET sandbox = true, network = {network} WHERE name = 'own';
    UPDATE public.tenants_libraryentry SET sandbox = true, network = {network};
    """
    is_sqlite = not empty_home.env["TOOLCRIB_DATABASE_URL"]
    unpack(RELEASES / "0.2.0", empty_home, sandboxed.replace("public.", "") if is_sqlite else sandboxed)

    rows = [row["fields"] for row in rows_of(empty_home) if "host_network" in row["fields"]]

    found = {row["name"]: (row["network"], row["host_network"]) for row in rows}
    kept, unconfined = (expected, expected), (True, False)
    assert found == {"own": kept, "vetted": kept, "sample": unconfined, "crm": unconfined}


@pytest.mark.parametrize(("version", "expected"), [(1, {"boxed", "vetted"}), (2, set())])
def test_an_export_of_format_1_keeps_its_network(version, expected):
    file = json.loads((RELEASES / "0.2.0/export.json").read_text())
    sample, vetted = file["mcpServers"]["sample"], file["library"]["vetted"]
    file["mcpServers"] |= {"boxed": sample | {"sandbox": True}, "cut": sample | {"sandbox": True, "network": False}}
    file["library"]["unconfined"] = dict(vetted)
    del vetted["sandbox"]
    file["toolcrib"]["version"] = version

    read = read_config(json.dumps(file))

    assert {each.name for each in (*read.servers, *read.library) if each.usual.get("host_network")} == expected
