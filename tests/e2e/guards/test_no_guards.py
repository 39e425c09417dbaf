from routerapp.control.actor import Actor
from routerapp.control.servers.changes import save_server
from routerapp.gateway import runtime
from routerapp.gateway.oneoff import call_tool
from tenants.models import Server, Tenant
from tests.servers.launch import stdio_command, text_of


class NoGuards:
    def __init__(self, gateway):
        pass

    async def close(self):
        pass


def test_a_call_with_no_guard_configured_never_reaches_the_guards(transactional_db, monkeypatch):
    """They alone hold the database reads, the tasks and the Redis connection that a guard needs."""
    monkeypatch.setattr(runtime, "Guards", NoGuards)
    tenant = Tenant.objects.create(slug="plain")
    command, *args = stdio_command()
    save_server(
        Actor.cli(), Server(tenant=tenant), {"name": "s", "command": command, "args": args, "host_access": True}
    )

    assert text_of(call_tool(tenant.pk, "cli", "tests", "s", "echo", {"text": "hi"})) == "hi"
