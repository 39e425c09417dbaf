"""SCIM on a gateway whose people are all in one group and one tenant: what requests cost, and how soon they count."""

import argparse
import faulthandler
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks.report import table
from tests.harness.installation import Installation
from tests.harness.tenant import Tenant
from tests.harness.waiting import eventually
from tests.scim.directory import Directory

_REPEATS, _AT_ONCE = 20, 200
_STUCK_SECONDS = 120
_FILL = """
from django.contrib.auth.models import User
from django.utils import timezone
from tenants.models import Identity, Key, Membership, ScimGroup, ScimMember, ScimUser, Tenant
from tenants.revisions import Kind, touch_roster
tenant, group = Tenant.objects.get(slug="{slug}"), ScimGroup.objects.get()
users = User.objects.bulk_create(User(username=f"person-{{each}}", password="!") for each in range({people}))
identities = [Identity(user=each, subject=each.username, groups=["staff"]) for each in users]
Identity.objects.bulk_create(identities)
people = ScimUser.objects.bulk_create(
    ScimUser(identity=each, public_id=each.subject, name_key=each.subject, attributes={{"userName": each.subject}})
    for each in identities
)
ScimMember.objects.bulk_create(ScimMember(group=group, person=each, names=["staff"]) for each in people)
role = {{"tenant": tenant, "role": "member", "from_group": True, "confirmed_at": timezone.now()}}
Membership.objects.bulk_create(Membership(user=each, **role) for each in users)
keys = [Key(tenant=tenant, user=each, name="phone", public_id=f"k{{each.pk}}", digest=each.username) for each in users]
Key.objects.bulk_create(keys)
touch_roster(tenant.pk, Kind.EVERYTHING)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=10_000)
    people = max(parser.parse_args().people, _AT_ONCE)
    print(f"Provisioning {people:,} people, each with a key.", flush=True)
    faulthandler.dump_traceback_later(_STUCK_SECONDS)
    with tempfile.TemporaryDirectory() as folder, Installation(folder) as installation:
        gateway = installation.serve()
        tenant = gateway.new_tenant("--sso-group", "staff=member", "--sso-group", "leads=admin")
        tenant.add_sample()
        tenant.cli("rule", "add", "interns", "--group", "interns", "--effect", "deny")
        directory = Directory(installation.cli("token", "add", "admin", "--only", "scim"), gateway.http)
        staff = directory.add_group("staff")
        installation.cli("manage", "shell", "-c", _FILL.format(slug=tenant.slug, people=people))
        figures = _requests(directory, staff) | _effects(directory, tenant, staff)
        table([f"With {people:,} people", "ms"], ([name, f"{each * 1000:,.0f}"] for name, each in figures.items()))


def _requests(directory: Directory, staff: str) -> dict[str, float]:
    added: list[str] = []
    requests: dict[str, Callable[[int], object]] = {
        "Find a user": lambda each: directory.found("Users", f'userName eq "person-{each}"'),
        "Find the group": lambda _: directory.found("Groups", 'displayName eq "staff"', excludedAttributes="members"),
        "Add a user": lambda each: added.append(directory.add_user(f"new-{each}")),
        "Add a member": lambda each: directory.join(staff, added[each]),
        "Remove a member": lambda each: directory.leave(staff, added[each]),
    }
    medians = {
        name: statistics.median(_seconds(send, each) for each in range(_REPEATS)) for name, send in requests.items()
    }
    return medians | {"Read the group with its members": _seconds(directory.members, staff)}


def _effects(directory: Directory, tenant: Tenant, staff: str) -> dict[str, float]:
    key = tenant.add_key("laptop", "--user", "person-0")

    def is_denied(secret: str = key) -> bool:
        return bool(tenant.client(key=secret).invoke("echo", {"text": "hi"}).get("isError"))

    def join_interns() -> None:
        directory.add_group("interns", "person-0")
        eventually(is_denied)

    def deactivate() -> None:
        directory.set_active("person-0", False)
        headers = {"Authorization": f"Bearer {key}"}
        eventually(lambda: tenant.gateway.http.post(tenant.url, headers=headers).status_code == 401)

    assert not is_denied()
    figures = {"Until a group counts": _seconds(join_interns), "Until a deactivation counts": _seconds(deactivate)}
    slowest, people = 0.0, [f"person-{each}" for each in range(_AT_ONCE)]
    leave = {"op": "remove", "path": "members", "value": [{"value": each} for each in people]}
    changes = {
        f"Add a group of {_AT_ONCE}": partial(directory.add_group, "many", *people),
        "Remove them from one, which ends their keys": partial(directory.patch, f"Groups/{staff}", leave),
        "Add one that gives them a role": partial(directory.add_group, "leads", *people),
    }
    for name, change in changes.items():
        with ThreadPoolExecutor(1) as pool:
            changing = pool.submit(_seconds, change)
            while not changing.done():
                slowest = max(slowest, _seconds(is_denied, tenant.key))
        figures[name] = changing.result()
    return figures | {"Slowest call meanwhile": slowest}


def _seconds(work: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began
