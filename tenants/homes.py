"""Where sandboxed servers' homes are kept. Each goes with its server or account, however that was removed."""

import logging
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models.signals import post_delete
from django.dispatch import receiver

from routerapp.core.personal import home_name
from tenants.models import Account, Server

logger = logging.getLogger(__name__)


def homes_of(server: Server) -> Path | None:
    """The time is in the name because an id comes again after a database is restored or replaced."""
    return all_homes() / f"{server.pk}-{server.created_at:%Y%m%d%H%M%S%f}" if server.created_at else None


def kept_folders() -> list[Path]:
    """All that servers have stored. A name that starts with a dot is the sandbox's own record."""
    return sorted(all_homes().glob("[!.]*/[!.]*"))


@receiver(post_delete, sender=Account)
def remove_account_home(instance: Account, **_: Any) -> None:
    names = (home_name(instance.principal_id), home_name(instance.principal_id, instance.pk))
    patterns = [f"{instance.server_id}-*/{name}" for name in names]
    transaction.on_commit(lambda: _remove(home for pattern in patterns for home in all_homes().glob(pattern)))


@receiver(post_delete, sender=Server)
def _remove_server_homes(instance: Server, **_: Any) -> None:
    if homes := homes_of(instance):
        transaction.on_commit(lambda: _remove([homes]))


def all_homes() -> Path:
    return Path(settings.TOOLCRIB_HOME) / "sandboxes"


def _remove(folders: Iterable[Path]) -> None:
    """shutil.rmtree fails on read-only folders, which Go's cache has, and on very deep ones."""
    for folder in filter(Path.exists, folders):
        subprocess.run(["/bin/chmod", "-R", "u+rwX", folder], capture_output=True, check=False)
        if subprocess.run(["/bin/rm", "-rf", folder], capture_output=True, check=False).returncode:
            logger.warning("The sandbox home %s could not be removed. Delete it by hand.", folder)
