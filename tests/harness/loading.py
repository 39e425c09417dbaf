"""A tenant as a worker would hold it, in the test's own process."""

from routerapp.gateway.tenants.live import LiveTenant
from routerapp.store.roster import Revisions, load_changes


def live_tenant(slug="acme"):
    return LiveTenant(*load_changes(slug, Revisions()))


def catch_up(live):
    """Returns what had to be loaded."""
    changes = load_changes(live.snapshot.slug, live.revisions)
    live.update(*changes)
    return changes
