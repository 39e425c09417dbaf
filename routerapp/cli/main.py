"""The `toolcrib` command."""

import click

from routerapp import __version__
from routerapp.cli import maintenance
from routerapp.cli.base import Group, shared_options
from routerapp.cli.file_tenant import check_command_takes_file
from routerapp.cli.hosting import serve
from routerapp.cli.servers import accounts, config_files, library, overrides, pins, sign_in, tools
from routerapp.cli.servers import commands as servers
from routerapp.cli.stdio import command as stdio
from routerapp.cli.stdio.drop_in import serve_file
from routerapp.cli.tenants import approvals, apps, audit, connect, keys, rules, tokens, usage, users
from routerapp.cli.tenants import commands as tenants


@click.group(
    cls=Group,
    invoke_without_command=True,
    params=shared_options(),
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, "-V", "--version", message="toolcrib %(version)s")
@click.pass_context
def main(ctx: click.Context) -> None:
    """A multi-tenant MCP gateway.

    -t, -c and -v may come before or after the command. Data goes to stdout, and everything else to stderr. The exit
    status is 0 when done, 1 on failure and 2 for wrong usage.
    """
    check_command_takes_file(ctx.invoked_subcommand)
    if ctx.invoked_subcommand is None:
        serve_file(ctx)


# `--help` lists them in this order.
for command in (
    serve.serve,
    stdio.stdio,
    servers.add,
    servers.set_server,
    servers.list_servers,
    servers.get,
    servers.remove,
    servers.enable,
    servers.disable,
    tools.tools,
    tools.search,
    tools.call,
    overrides.override,
    sign_in.login,
    sign_in.logout,
    accounts.account,
    library.library,
    config_files.import_file,
    config_files.export,
    tenants.tenant,
    keys.key,
    apps.app,
    users.user,
    tokens.token,
    rules.group,
    rules.rule,
    approvals.approvals,
    approvals.webhook,
    pins.pins,
    audit.audit,
    audit.history,
    usage.usage,
    connect.connect,
    maintenance.doctor,
    maintenance.backup,
    sign_in.rotate_secrets,
    maintenance.manage,
):
    main.add_command(command)
