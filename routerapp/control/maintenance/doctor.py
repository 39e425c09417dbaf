"""Checks the installation and its servers, and says how to fix what is wrong."""

import asyncio
import shlex
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Literal
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib.auth.models import User
from django.db import connection

from routerapp.catalog.catalog import Catalog
from routerapp.catalog.decision import decide_each
from routerapp.catalog.options import ViewName
from routerapp.catalog.quirks import CURSOR_REMEDY, cursor_warning
from routerapp.catalog.views import build_view
from routerapp.control.actor import Actor
from routerapp.control.servers.exposure import HOME_REMEDY, home_warning, sandbox_warnings
from routerapp.control.servers.inspection import Inspection, OnWait, inspect_servers
from routerapp.control.snippets import entry_name
from routerapp.core.confinement.hosts import LOCALHOST
from routerapp.core.text import counted
from routerapp.store.chain.outbox import health
from routerapp.store.snapshots import entry_of, load_tenant
from routerapp.store.specs import account_link, spec_of, state_of
from routerapp.upstream.errors import SandboxError, SignInNeededError, UpstreamError
from routerapp.upstream.sandbox.bubblewrap import check_bubblewrap
from tenants.fields import check_keys, encrypted_columns
from tenants.keyring import EncryptionKeyError, source
from tenants.models import Identity, Server, Tenant
from tenants.models.people import operators


@dataclass(frozen=True)
class Finding:
    subject: str
    status: Literal["ok", "skipped", "warning", "failed"]
    detail: str
    remedy: str = ""


def check_installation() -> list[Finding]:
    optional = [*_redis(), *_semantic_search(), *_sandbox(), *_code_mode(), *_single_sign_on(), *_operators()]
    return [_home(), _database(), _encryption(), _public_url(), *_record(), *optional]


def check_tenants(actor: Actor, tenants: Sequence[Tenant], on_wait: OnWait) -> Iterator[Finding]:
    readable = []
    for server in (
        Server.objects.filter(tenant__in=tenants)
        .select_related("tenant")
        .defer(*(column.name for column in encrypted_columns() if column.model is Server))
    ):
        if not server.enabled:
            yield Finding(_subject(server), "skipped", "It is disabled.")
        elif problem := _unreadable(server):
            yield problem
        else:
            if server.is_personal:
                yield _personal_finding(server)
            else:
                readable.append(server)
            yield from _confinement(server)
            if warning := home_warning(server):
                yield Finding(_subject(server), "warning", warning, HOME_REMEDY)
            for warning in () if server.sandbox else sandbox_warnings(server):
                yield Finding(_subject(server), "warning", warning, f"Use {_command('set', server)} with --sandbox.")
    for inspection in inspect_servers(actor, readable, on_wait):
        yield from _server_findings(inspection)
    for tenant in tenants:
        yield from _long_names(tenant)


def _home() -> Finding:
    home = settings.TOOLCRIB_HOME
    if stat.S_IMODE(home.stat().st_mode) & 0o077:
        return Finding("home", "warning", f"Other users can open {home}.", f"Run `chmod 700 {shlex.quote(str(home))}`.")
    return Finding("home", "ok", str(home))


def _database() -> Finding:
    if connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            (verdict,) = cursor.execute("PRAGMA quick_check(1)").fetchone()
        if verdict != "ok":
            return Finding("database", "failed", f"It is damaged: {verdict}", "Restore it from a backup.")
    return Finding("database", "ok", f"{connection.display_name}, up to date")


def _encryption() -> Finding:
    try:
        check_keys()
    except EncryptionKeyError as error:
        return Finding("encryption", "failed", str(error), f"Put the key that encrypted the secrets in {source()}.")
    return Finding("encryption", "ok", f"Keys come from {source()}")


def _record() -> Iterator[Finding]:
    try:
        state = health()
    except EncryptionKeyError:  # `_encryption` reports it
        return
    if not state.is_sealing:
        yield Finding("audit log", "failed", "It is not being sealed.", "`toolcrib audit --verify` says why.")
    if state.error:
        detail = f"{state.error} It has yet to take {counted(state.waiting, 'row')}."
        yield Finding("audit sink", "failed", detail, "Check TOOLCRIB_AUDIT_SINK_URL and TOOLCRIB_AUDIT_SINK_HEADERS.")


def _public_url() -> Finding:
    url = urlsplit(settings.TOOLCRIB_PUBLIC_URL)
    if url.scheme == "http" and url.hostname not in LOCALHOST:
        remedy = "Put a TLS proxy in front, and set TOOLCRIB_PUBLIC_URL to its https:// address."
        return Finding("public URL", "warning", f"Keys and passwords travel unencrypted to {url.geturl()}.", remedy)
    return Finding("public URL", "ok", url.geturl())


def _redis() -> Iterator[Finding]:
    if not settings.TOOLCRIB_REDIS_URL:
        return
    if find_spec("channels_redis") is None:
        yield Finding("Redis", "failed", "Its client is not installed.", "Install toolcrib[redis].")
        return
    import redis

    try:
        with redis.Redis.from_url(settings.TOOLCRIB_REDIS_URL, socket_connect_timeout=5, socket_timeout=5) as client:
            client.ping()
        yield Finding("Redis", "ok", "It answers.")
    except redis.RedisError as error:
        yield Finding("Redis", "failed", str(error), "Start it, or correct TOOLCRIB_REDIS_URL.")


def _semantic_search() -> Iterator[Finding]:
    if settings.TOOLCRIB_EMBEDDING_MODEL and find_spec("onnxruntime") is None:
        detail = "TOOLCRIB_EMBEDDING_MODEL is set, but nothing is installed to run it."
        yield Finding("search", "warning", detail, "Install toolcrib[semantic].")


def _sandbox() -> Iterator[Finding]:
    if not Server.objects.filter(sandbox=True, enabled=True, transport=Server.Transport.STDIO).exists():
        return
    try:
        check_bubblewrap()
        yield Finding("sandbox", "ok", "bubblewrap runs.")
    except SandboxError as error:
        yield Finding("sandbox", "failed", "No sandboxed server can start.", str(error))


def _code_mode() -> Iterator[Finding]:
    if Tenant.objects.filter(code_mode=True).exists() and find_spec("pydantic_monty") is None:
        yield Finding("code mode", "failed", "A tenant has it on, and no script can run.", "Install toolcrib[code].")


def _single_sign_on() -> Iterator[Finding]:
    if not settings.TOOLCRIB_OIDC_ISSUER:
        return
    from routerapp.control.access.recheck import overdue
    from routerapp.control.access.sso import identity_provider
    from routerapp.upstream.oauth.openid import ProviderError

    subject = "single sign-on"
    try:
        asyncio.run(identity_provider().check_client(f"{settings.TOOLCRIB_PUBLIC_URL}/login/sso/callback"))
    except ProviderError as error:
        remedy = "Check TOOLCRIB_OIDC_ISSUER. If a private CA signed its certificate, name that in SSL_CERT_FILE."
        if error.code:
            remedy = "Check TOOLCRIB_OIDC_CLIENT_ID, TOOLCRIB_OIDC_CLIENT_SECRET and the client's redirect URI."
        yield Finding(subject, "failed", f"Nobody can log in with it, and leavers are not noticed: {error}.", remedy)
        return
    yield Finding(subject, "ok", f"{settings.TOOLCRIB_OIDC_ISSUER} answers, and does not refuse the client.")
    if not (settings.TOOLCRIB_OIDC_OPERATOR_GROUP or any(Tenant.objects.values_list("sso_groups", flat=True))):
        remedy = "Run `toolcrib tenant set SLUG --sso-group GROUP=member`."
        yield Finding(subject, "warning", "No group has a role.", remedy)
    people = Identity.objects.filter(suspended_at=None, user__is_active=True, user__last_login__isnull=False)
    if count := people.filter(refresh_token=None).count():
        detail = f"It has given no refresh token for {counted(count, 'user')}, who must log in every day."
        yield Finding(subject, "warning", detail, "Allow the client the refresh token grant and offline_access.")
    if names := list(overdue().values_list("user__username", flat=True)):
        detail = f"It has not answered about {counted(len(names), 'user')} for over a day, such as {names[0]}."
        yield Finding(subject, "warning", detail, "Look in the gateway's log for why, and deactivate any who has left.")


def _operators() -> Iterator[Finding]:
    if User.objects.exists() and not operators().exists():
        yield Finding("users", "warning", "No user is an operator.", "Run `toolcrib user add NAME --superuser`.")


def _unreadable(server: Server) -> Finding | None:
    try:
        spec_of(server)
    except EncryptionKeyError as error:
        return Finding(
            _subject(server), "failed", str(error), "Restore the key, or remove the server and add it again."
        )
    return None


def _confinement(server: Server) -> Iterator[Finding]:
    if server.transport != Server.Transport.STDIO:
        return
    change = f"Use {_command('set', server)} with"
    if server.library_entry:
        change = f"Use `toolcrib library set {server.library_entry}` with"
    if not server.sandbox:
        detail = "It is unconfined, so it can read every tenant's secrets."
        yield Finding(_subject(server), "warning", detail, f"{change} --sandbox.")
    elif server.has_host_network:
        detail = "It has the host's network, loopback included."
        yield Finding(_subject(server), "warning", detail, f"{change} --no-host-network or --allow-host.")


def _personal_finding(server: Server) -> Finding:
    """Nobody's account is borrowed to reach it."""
    detail = f"It is personal, with {counted(server.accounts.connected().count(), 'account')}."
    if state_of(server).listing is not None:
        return Finding(_subject(server), "ok", detail)
    remedy = f"Have an admin connect at {account_link(server.tenant.slug, server.name)}"
    return Finding(_subject(server), "warning", f"{detail} People see no tools until they connect.", remedy)


def _server_findings(inspection: Inspection) -> Iterator[Finding]:
    server, subject = inspection.server, _subject(inspection.server)
    if error := inspection.error:
        last_words = f" Its last line on stderr: {tail.splitlines()[-1]}" if (tail := error.stderr_tail.strip()) else ""
        yield Finding(subject, "failed", f"{error}{last_words}", _remedy(server, error))
        return
    entry = entry_of(server)
    tools = entry.all_tools
    exposed = [tools[name] for name, decision in decide_each(entry).items() if not decision.is_hidden]
    yield Finding(subject, "ok", f"{counted(len(tools), 'tool')}, {len(exposed)} exposed")
    for warning in inspection.warnings:
        yield Finding(subject, "warning", warning, f"Compare it with {_command('tools', server)}.")
    for tool in (tool for tool in exposed if tool.problem):
        detail = f"Calls to {tool.name} are forwarded unvalidated. {tool.problem}"
        yield Finding(subject, "warning", detail, "Tell the server's authors, or hide it with --disabled-tools.")


def _long_names(tenant: Tenant) -> Iterator[Finding]:
    """In each view that the tenant or one of its keys uses."""
    try:
        snapshot = load_tenant(tenant.pk)
    except EncryptionKeyError:
        return  # reported for its server
    catalog, options = Catalog(snapshot.entries), snapshot.options
    of_keys = tenant.keys.filter(revoked_at=None).order_by().values_list("view", flat=True).distinct()
    for view in sorted({options.view, *map(ViewName, filter(None, of_keys))}):
        if warning := cursor_warning(entry_name(tenant.slug), build_view(catalog, replace(options, view=view)).tools):
            yield Finding(f"{tenant.slug}, {view} view", "warning", warning, CURSOR_REMEDY)


def _remedy(server: Server, error: UpstreamError) -> str:
    if isinstance(error, SignInNeededError):
        return f"Run {_command('login', server)}, or give it credentials with {_command('set', server)}."
    if isinstance(error, SandboxError):
        return f"It never runs without its sandbox. {_command('set', server)} changes its sandbox settings."
    if server.transport == Server.Transport.STDIO and server.sandbox:
        return (
            f"It is sandboxed, so it may lack a path, a variable or the network. {_command('get', server)} shows "
            f"what it has, and {_command('set', server)} changes that."
        )
    if server.transport == Server.Transport.STDIO:
        return (
            f"Run its command by hand ({_command('get', server)} shows it), "
            f"then correct the command, -e or --connect-timeout with {_command('set', server)}."
        )
    return f"Check that it is up and that {_command('get', server)} is right. {_command('set', server)} changes it."


def _subject(server: Server) -> str:
    return f"{server.tenant.slug}/{server.name}"


def _command(verb: str, server: Server) -> str:
    return f"`toolcrib -t {server.tenant.slug} {verb} {server.name}`"
