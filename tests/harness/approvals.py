"""Asks for an approval as a gateway would, in the test's own database."""

from routerapp.store.approvals import Request, use_or_file
from routerapp.store.snapshots import Person, Principal
from tenants.models import Approval


def ask(key, server, tool, arguments, **more):
    caller = Principal(str(key.pk), key.name, key_pk=key.pk, person=key.user and Person(key.user.pk, key.user.username))
    request = Request(key.tenant_id, caller, "tests", server.pk, tool, arguments, **more)
    return Approval.objects.get(pk=use_or_file(request).id)
