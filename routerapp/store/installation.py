"""Brings the database up to date, once, however many processes start together."""

import fcntl
import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager

from django.apps import apps
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder

from tenants.models import Tenant

DEFAULT_TENANT = "default"
_ADVISORY_LOCK = 0x746F6F6C


def prepare() -> None:
    with start_up_lock():
        if _is_current():
            return
        executor = MigrationExecutor(connection)
        _refuse_newer(executor.loader)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            is_new = ("tenants", "0001_initial") not in executor.loader.applied_migrations
            call_command("migrate", verbosity=0, skip_checks=True)
            if is_new:
                Tenant.objects.get_or_create(slug=DEFAULT_TENANT)


def _is_current() -> bool:
    """Judged by the migrations' names. Loading them would import libraries that most commands do not need."""
    labels = [config.label for config in apps.get_app_configs()]
    on_disk = {
        (config.label, module.name)
        for config in apps.get_app_configs()
        for module in pkgutil.iter_modules([f"{config.path}/migrations"])
    }
    return on_disk == {key for key in MigrationRecorder(connection).applied_migrations() if key[0] in labels}


def _refuse_newer(loader: MigrationLoader) -> None:
    for app, name in loader.applied_migrations.keys() - loader.disk_migrations.keys():
        if app == "tenants":
            raise ImproperlyConfigured(
                f"A newer toolcrib has migrated this database (to {name}). Upgrade, or restore an earlier backup."
            )


@contextmanager
def start_up_lock() -> Iterator[None]:
    if connection.vendor != "postgresql":
        with (settings.TOOLCRIB_HOME / "start-up.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
        return
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s)", [_ADVISORY_LOCK])
        try:
            yield
        finally:
            cursor.execute("SELECT pg_advisory_unlock(%s)", [_ADVISORY_LOCK])
