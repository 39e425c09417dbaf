import pytest

from routerapp.control.library import save_entry
from routerapp.control.servers.changes import save_server
from tenants.models import LibraryEntry, Server
from tests.admin.teams import OPERATOR, SECRET, set_tools, tool


@pytest.fixture
def entry(db):
    added = LibraryEntry()
    settings = {
        "name": "notes",
        "command": "notes-server",
        "args": ["--book=${input:BOOK}"],
        "env": {"TOKEN": "${input:TOKEN}", "LICENCE": SECRET},
        "read_paths": ["/srv/notes"],
        "network": False,
        "disabled_tools": ["erase"],
        "inputs": {"BOOK": {"help": "Which book.", "secret": False}, "TOKEN": {"help": "The team's token."}},
    }
    save_entry(OPERATOR, added, settings)
    return added


@pytest.fixture
def use(entry):
    """Makes a team's server from the entry."""

    def make(team):
        server, inputs = Server(tenant=team.tenant), {"BOOK": f"{team.slug}-book", "TOKEN": SECRET}
        save_server(OPERATOR, server, {"name": f"{team.slug}-notes", "library_entry": entry.name, "inputs": inputs})
        set_tools(server, [tool(name) for name in ("read", "write", "erase")])
        return server

    return make
