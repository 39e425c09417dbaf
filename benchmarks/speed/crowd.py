"""Adds tenants whose one stdio server has been listed before, and prints each one's slug and key.

python -m benchmarks.speed.crowd TENANTS TOOLS-EACH
"""

import sys

from benchmarks.speed.echo import TOOLS
from benchmarks.speed.processes import ECHO
from routerapp.cli.bootstrap import start_django


def main(tenants: int, tools_each: int) -> None:
    start_django()
    from django.db import transaction

    from routerapp.catalog.listing import Listing
    from routerapp.control.access.keys import add_key
    from routerapp.control.actor import Actor
    from routerapp.store.specs import spec_of
    from routerapp.store.states import record_listing
    from tenants.models import Tenant

    with transaction.atomic():
        for number in range(tenants):
            tenant = Tenant.objects.create(slug=f"crowd-{number}")
            server = tenant.servers.create(
                name="echo", transport="stdio", command=ECHO[0], args=ECHO[1:], host_access=True
            )
            tools = [TOOLS[0] | {"name": f"tool_{number}_{index}"} for index in range(tools_each)]
            record_listing(spec_of(server), Listing(tools), "stateless", "stdio")
            print(tenant.slug, add_key(Actor.cli(), tenant, {"name": "relay"})[1])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
