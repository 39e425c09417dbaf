"""Starts Django for a command. Nothing imports Django before this runs, so `--help` stays quick."""

import gc
import os
import sys
from importlib import import_module
from pathlib import Path

import click


def start_django() -> None:
    """Load our settings, and create or migrate the database."""
    bind_our_packages()
    gc.set_threshold(50_000)  # imports make many objects and no garbage

    import django
    from django.core.exceptions import ImproperlyConfigured
    from django.db import DatabaseError

    try:
        django.setup()
        from routerapp.store.installation import prepare

        prepare()
    except ImproperlyConfigured as error:
        raise click.ClickException(str(error)) from None
    except DatabaseError as error:
        raise click.ClickException(f"The database cannot be used: {error}") from None


def bind_our_packages() -> None:
    # MCP clients start us inside people's projects, which may have a `config` package and settings of their own.
    os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"
    sys.path.insert(0, str(Path(__file__).resolve().parents[2]))
    for package in ("config", "tenants"):
        import_module(package)
    del sys.path[0]
