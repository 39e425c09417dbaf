"""Turns a tenant's OAuth on, lets a new member's app in, and prints an access token that lasts for a day.

python -m benchmarks.speed.consent SLUG
"""

import secrets
import sys
from datetime import UTC, datetime, timedelta

from routerapp.cli.bootstrap import start_django


def main(slug: str) -> None:
    start_django()
    from django.contrib.auth.models import User

    from routerapp.control.access.apps import allow_app
    from routerapp.control.actor import Actor
    from tenants.models import Tenant
    from tenants.models.bearer import digest_of
    from tenants.models.oauth import ACCESS_TOKEN_PREFIX

    Tenant.objects.filter(slug=slug).update(oauth=True)
    member = Tenant.objects.get(slug=slug).memberships.create(user=User.objects.create(username=slug), role="member")
    app = allow_app(Actor.of(member.user, "admin"), member.tenant, "relay", "relay")
    token, now = ACCESS_TOKEN_PREFIX + secrets.token_urlsafe(32), datetime.now(UTC)
    grant = app.grants.create(exchanged_at=now)
    grant.pairs.create(access_digest=digest_of(token), expires_at=now + timedelta(days=1))
    print(token)


if __name__ == "__main__":
    main(sys.argv[1])
