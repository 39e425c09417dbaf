"""Commands that sign a server in and out, and rotate the encryption key."""

import secrets
import subprocess
import sys
import threading
import webbrowser
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import click

from routerapp.cli.base import command, find_server, hint, operator
from routerapp.cli.output import note, warn
from routerapp.core.errors import ToolcribError
from routerapp.core.text import counted

if TYPE_CHECKING:
    from tenants.models import Server


@command()
@click.argument("name")
@click.option("-p", "--port", type=click.IntRange(0, 65_535), help="For the callback; 0 is any free one.")
@click.option("--no-browser", is_flag=True, help="Only print the address to open.")
@click.option("--timeout", type=click.IntRange(1), metavar="SECONDS", help="How long to wait.  [default: 120]")
@click.option("--reset-client", is_flag=True, help="First forget the registered client and its provider.")
def login(name: str, port: int | None, no_browser: bool, timeout: int | None, reset_client: bool) -> None:
    """Sign in to a server with OAuth.

    TOOLCRIB_BROWSER names a command to open the address with, in place of the default browser.
    """
    from routerapp.control.servers import sign_in

    server = find_server(name)
    if reset_client:
        sign_in.sign_out(operator(), server, reset_client=True)
    if server.oauth_grant == "client_credentials":
        sign_in.fetch_token(operator(), server)
    else:
        _in_browser(server, port, not no_browser, timeout)
    _report(server)


@command()
@click.argument("name")
def logout(name: str) -> None:
    """Remove a server's OAuth tokens, and ask its provider to revoke them."""
    from routerapp.control.servers.sign_in import sign_out

    revoked = sign_out(operator(), find_server(name))
    note(f"Signed out of {name}." + (" The provider has revoked the tokens." if revoked else ""))


@command("rotate-secrets")
@click.option("--discard-unreadable", is_flag=True, help="Erase the secrets whose key is lost, instead of stopping.")
def rotate_secrets(discard_unreadable: bool) -> None:
    """Encrypt every stored secret again, with a new key. It is safe to interrupt.

    If TOOLCRIB_ENCRYPTION_KEYS is set, its first key is the new one.
    """
    from routerapp.control.maintenance import rotation
    from tenants import keyring

    done = rotation.rotate_secrets(operator(), discard_unreadable)
    if done.discarded:
        warn([f"Erased {counted(done.discarded, 'unreadable secret')}. Enter them again, and sign in again."])
    if done.disabled:
        warn([f"Disabled until you set their URL or arguments again: {', '.join(done.disabled)}."])
    rewritten = counted(done.rewritten, "secret")
    note(f"Re-encrypted {rewritten} with the {'new first' if done.made_key else 'first'} key in {keyring.source()}.")
    note("The keys after it are needed only to read earlier backups.")


def offer_sign_in(server: "Server") -> None:
    """For a server that has just been added."""
    from routerapp.control.servers.sign_in import offers_sign_in
    from routerapp.store.specs import account_link

    if server.is_personal:
        note(f"Each person connects at {account_link(server.tenant.slug, server.name)}")
    if not (need := offers_sign_in(server)):
        return
    again = hint(f"login {server.name}")
    if need == "optional":
        note(f"{server.name} uses OAuth, but lists its tools without it. If its calls need a sign-in, use {again}.")
        return
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        note(f"{server.name} uses OAuth. Sign in with {again}.")
        return
    try:
        _in_browser(server, None, True, None)
    except ToolcribError as error:
        warn([f"{error} The server has been added, and {again} tries again."])
    else:
        _report(server)


def _in_browser(server: "Server", port: int | None, open_browser: bool, timeout: int | None) -> None:
    from django.conf import settings

    from routerapp.cli.servers.loopback import Loopback
    from routerapp.control.servers import sign_in

    stored = sign_in.stored_redirect_uri(server) or sign_in.LOOPBACK_REDIRECT_URI
    this_process = secrets.token_urlsafe()
    with Loopback(stored, (server.callback_port or _port_in(stored)) if port is None else port) as loopback:
        request = sign_in.begin(operator(), server, loopback.redirect_uri, this_process)
        loopback.state = request.state
        note(f"To sign in to {server.name}, open this address:")
        note(request.url)
        if sys.stdin.isatty():
            note("If the browser is on another machine, paste here the address that it ends at.")
            loopback.accept_pasted()
        if open_browser:
            _open(request.url, settings.TOOLCRIB_BROWSER)
        callback_url = loopback.wait(timeout or settings.TOOLCRIB_LOGIN_SECONDS)
    sign_in.finish(operator(), server, callback_url, this_process)


def _port_in(redirect_uri: str) -> int:
    try:
        return urlsplit(redirect_uri).port or 0
    except ValueError:
        raise ToolcribError("The server's redirect URI is not a valid URL.") from None


def _open(url: str, browser: list[str]) -> None:
    if not browser:
        # A text-mode browser keeps this call waiting until it is closed.
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        return
    try:
        subprocess.Popen([*browser, url], stdin=subprocess.DEVNULL, stdout=sys.__stderr__)
    except OSError as error:
        warn([f"The browser {browser[0]} cannot be started ({error.strerror}). Open the address yourself."])


def _report(server: "Server") -> None:
    from routerapp.store.specs import state_of

    state = state_of(server)
    if not server.enabled:
        note(f"Signed in to {server.name}, which is disabled.")
    elif state.status == "ok":
        note(f"Signed in to {server.name}. Tools: {state.tool_count}.")
    else:
        raise ToolcribError(f"A token for {server.name} is stored, but its tools cannot be listed. {state.reason}")
