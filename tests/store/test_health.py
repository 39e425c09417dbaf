from django.contrib.auth.models import User

from routerapp.catalog.listing import Listing
from routerapp.control.actor import Actor
from routerapp.control.webhooks import set_webhook
from routerapp.store.health import servers_up
from routerapp.store.snapshots import Person
from routerapp.store.specs import spec_of
from routerapp.store.states import record_failure, record_listing
from routerapp.upstream.errors import SignInNeededError, StillStartingError, UpstreamError
from tenants.models import Membership, Server, Tenant


def test_only_a_change_in_the_server_itself_is_an_event(db):
    tenant = Tenant.objects.create(slug="acme")
    set_webhook(Actor.cli(), tenant, "http://127.0.0.1:9/hook")
    server = Server.objects.create(tenant=tenant, name="crm", url="http://127.0.0.1:9/mcp")
    users = [User.objects.create(username=name) for name in ("ann", "bob")]
    members = [Membership.objects.create(tenant=tenant, user=user, role="member") for user in users]
    ann, bob = (f"{Person.PRINCIPAL_PREFIX}{member.user_id}" for member in members)
    spec, broken = spec_of(server), UpstreamError("It exited.")

    def after(principal_id, error=None):
        if error:
            record_failure(spec, error, principal_id)
        else:
            record_listing(spec, Listing(), "handshake", "http", principal_id)
        ((_, _, is_up),) = servers_up(10)
        return is_up, ["up" if event.is_up else "down" for event in server.events.order_by("time")]

    assert after("", broken) == (False, [])
    assert after("") == after(ann) == (True, [])
    assert after(bob, broken) == (True, []), "it still works for ann"
    assert after(ann, SignInNeededError("Sign in.")) == after(ann, StillStartingError("Wait.")) == (True, [])
    assert after(ann, broken) == after(bob, broken) == (False, ["down"])
    assert after(bob) == after(ann) == (True, ["down", "up"])
