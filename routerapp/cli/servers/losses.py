"""Stops before a change that drops something."""

import sys
from collections.abc import Callable

import click

from routerapp.cli.output import warn

confirm_option = click.option("--confirm", is_flag=True, help="Go ahead even if that drops stored secrets.")


def agrees_to_losses(dry_run: Callable[[], list[str]]) -> bool:
    """At a terminal, asks about the losses among the warnings that `dry_run` gives. False if nobody was asked."""
    from routerapp.control.servers.changes import Loss

    losses = [each for each in dry_run() if isinstance(each, Loss)] if sys.stdin.isatty() else []
    warn(losses)
    return bool(losses) and agrees_to_go_ahead()


def agrees_to_go_ahead() -> bool:
    return sys.stdin.isatty() and click.confirm("Go ahead?", abort=True, err=True)
