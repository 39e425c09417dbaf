"""The tenant behind `toolcrib -c FILE`: one for each file, which holds what the file says and nothing else."""

import hashlib
import os
import re
from dataclasses import replace
from pathlib import Path

from django.db import transaction
from django.db.models import F

from routerapp.catalog.listing import ServerStatus
from routerapp.control.actor import Actor
from routerapp.control.importing.applying import ImportReport, import_config
from routerapp.control.importing.document import ParsedConfig
from routerapp.control.importing.reading import PORTABLE_SETTINGS
from routerapp.control.importing.upgrading import as_in_a_client
from routerapp.control.tenants import save_tenant
from routerapp.core.wire import storable
from routerapp.store.installation import start_up_lock
from tenants.models import ServerState, Tenant

_NAME_LENGTH = 100


def slug_for(file: Path) -> str:
    """The same for every spelling of the file's path, so that its sign-ins and audit log are found again."""
    real = file.resolve()
    stem = "-".join(re.findall("[a-z0-9]+", real.stem.lower()))[:24]
    return f"file-{stem}-{hashlib.sha256(os.fsencode(real)).hexdigest()[:8]}"


def mirror_file(actor: Actor, file: Path, parsed: ParsedConfig) -> tuple[Tenant, ImportReport]:
    """An unchanged file writes nothing, so the other processes that serve it keep their connections."""
    slug = slug_for(file)
    settings = dict.fromkeys(PORTABLE_SETTINGS) | parsed.tenant_settings
    left_out = ["The library was left out. `toolcrib import` adds its entries."] if parsed.library else []
    servers = [as_in_a_client(server) for server in parsed.servers]
    notes, rules = [*parsed.notes, *left_out], parsed.rules or []
    whole = replace(parsed, servers=servers, tenant_settings=settings, library=None, notes=notes, rules=rules)
    with start_up_lock(), transaction.atomic():
        tenant = Tenant.objects.filter(slug=slug).first() or save_tenant(
            actor, Tenant(), {"slug": slug, "name": storable(str(file.resolve()))[-_NAME_LENGTH:]}
        )
        return tenant, import_config(actor, tenant, whole, prune=True)


def forget_outdated_states(tenant: Tenant) -> None:
    """People mend a file and restart their client, so a server that was edited or never listed counts as new."""
    states = ServerState.objects.filter(server__tenant=tenant)
    states.exclude(listed_revision=F("server__revision")).update(status=ServerStatus.UNKNOWN.value, reason="")
