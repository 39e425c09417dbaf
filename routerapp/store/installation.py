"""Brings the database up to date, once, however many processes start together."""

import fcntl
import logging
import pkgutil
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from django.apps import apps
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.db import OperationalError, connection
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder

from tenants.models import Tenant

logger = logging.getLogger(__name__)

DEFAULT_TENANT = "default"
_ADVISORY_LOCK = 0x746F6F6C
_LOCK_POLL_SECONDS = 0.05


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
            elif connection.vendor == "sqlite":
                _erase_free_pages()


def _erase_free_pages() -> None:
    """They still hold the plain text of what a migration has encrypted or masked."""
    try:
        with connection.cursor() as cursor:
            cursor.execute("VACUUM")
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    except OperationalError as error:
        logger.warning("The database is upgraded, but its file may hold old values until you VACUUM it: %s", error)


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
    # A transaction of its own holds the lock. A pooler may give each statement outside one to another session.
    with closing(connection.copy()) as holder, holder.cursor() as cursor:
        holder.set_autocommit(False)
        # Waiting inside PostgreSQL would take one of the pooler's sessions, which the holder may need for its work.
        while not cursor.execute("SELECT pg_try_advisory_xact_lock(%s)", [_ADVISORY_LOCK]).fetchone()[0]:
            holder.rollback()
            time.sleep(_LOCK_POLL_SECONDS)
        cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        try:
            yield
        finally:
            holder.rollback()
