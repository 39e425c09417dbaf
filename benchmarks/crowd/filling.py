"""Fills an empty installation with one large tenant. Import it once Django has started."""

import json
from collections.abc import Sequence

from django.contrib.auth.models import User
from django.db import connection, transaction
from django.urls import resolve
from django.utils import timezone

from routerapp.control.access.tokens import add_token
from routerapp.control.access.users import add_user
from routerapp.core.wire import Json
from routerapp.store.accounts import principal_id_of
from tenants.models import Account, App, Grant, Identity, Key, Membership, Server, StoredListing, TokenPair
from tenants.models.bearer import digest_of
from tests.admin.teams import OPERATOR, Team, add_server, add_team, logged_in
from tests.admin.walk import urls_about

_API_LISTS = ("", "/servers", "/servers/crm", "/servers/crm/accounts", "/keys", "/apps", "/members")


def fill(people: int, server_url: str) -> Json:
    """Each person has a key, an app with a token, and a connected account at the personal server `crm`."""
    with transaction.atomic():
        team = add_team("crowd")
        team.tenant.oauth = True
        team.tenant.save()
        crm = add_server(team.tenant, "crm", url=server_url, headers={"Authorization": "Bearer ${personal:TOKEN}"})
        users = User.objects.bulk_create(User(username=f"person-{each}", password="!") for each in range(people))
        _add_people(team, users)
        _add_accounts(crm, users)
    if connection.vendor == "postgresql":
        connection.cursor().execute("VACUUM ANALYZE")
    root = add_user(OPERATOR, {"username": "root", "is_superuser": True})
    viewers = {"operator": root, "admin": team.admin, "member": users[0]}
    cookies = {role: {name: c.value for name, c in logged_in(user).cookies.items()} for role, user in viewers.items()}
    return {"cookies": cookies, "pages": _pages(team, crm), "token": add_token(OPERATOR, root, {})[1]}


def _add_people(team: Team, users: Sequence[User]) -> None:
    tenant, now = team.tenant, timezone.now()
    Identity.objects.bulk_create(Identity(user=each, subject=each.username, groups=["staff"]) for each in users)
    Membership.objects.bulk_create(Membership(tenant=tenant, user=each, role="member") for each in users)
    Key.objects.bulk_create(
        Key(tenant=tenant, user=each, name="laptop", public_id=f"tck_{each.pk}", digest=digest_of(each.username))
        for each in users
    )
    apps = App.objects.bulk_create(App(tenant=tenant, user=each, client_id="notes") for each in users)
    grants = Grant.objects.bulk_create(Grant(app=each, code_digest=each.public_id) for each in apps)
    TokenPair.objects.bulk_create(
        TokenPair(grant=each, access_digest=each.pk, refresh_digest=each.pk, expires_at=now) for each in grants
    )


def _add_accounts(crm: Server, users: Sequence[User]) -> None:
    listing = StoredListing.objects.create(server=crm, digest=crm.state.digest, content=crm.state.listing)
    connected = {"connected_at": timezone.now(), "status": "ok", "listing": listing, "listed_revision": crm.revision}
    Account.objects.bulk_create(
        Account(
            tenant=crm.tenant,
            server=crm,
            user=each,
            principal_id=principal_id_of(each),
            pasted=json.dumps({"TOKEN": f"token-of-{each}"}),
            **connected,
        )
        for each in users
    )


def _pages(team: Team, crm: Server) -> dict[str, str]:
    pages = {resolve(url.partition("?")[0]).view_name.removeprefix("admin:"): url for url in urls_about(team)}
    of_a_server = {name: url for name, url in pages.items() if f"/server/{team.local.pk}/" in url}
    pages |= {
        f"{name}, personal": url.replace(f"/{team.local.pk}/", f"/{crm.pk}/") for name, url in of_a_server.items()
    }
    others = ["/me/", "/api/v1/users", *(f"/api/v1/tenants/{team.slug}{path}" for path in _API_LISTS)]
    return pages | {url: url for url in others}
