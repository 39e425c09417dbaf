from routerapp.control.actor import Actor
from routerapp.control.servers.changes import save_server
from routerapp.gateway.guards.approvals import Approvals
from routerapp.gateway.guards.in_flight import InFlight
from routerapp.gateway.guards.rates import Rates
from routerapp.gateway.oneoff import call_tool
from routerapp.gateway.results.paging import LargeResults
from tenants.models import Server, Tenant
from tests.servers.launch import stdio_command, text_of


def test_a_call_with_no_guard_configured_never_reaches_the_guards(transactional_db, monkeypatch):
    """They alone hold the database reads, the tasks and the Redis connection that a guard needs."""
    for guard, step in ((Rates, "limit"), (InFlight, "limit"), (Approvals, "_ask"), (LargeResults, "page")):
        monkeypatch.setattr(guard, step, None)
    tenant = Tenant.objects.create(slug="plain")
    command, *args = stdio_command()
    settings = {"name": "s", "command": command, "args": args, "host_access": True, "sandbox": False}
    save_server(Actor.cli(), Server(tenant=tenant), settings)

    assert text_of(call_tool(tenant.slug, "cli", "tests", "s", "echo", {"text": "hi"})) == "hi"
