"""What a model is told about a server that cannot be called now."""

from collections.abc import Iterable

from routerapp.catalog.listing import ServerStatus
from routerapp.catalog.tools import ServerEntry
from routerapp.core.text import clip, one_line

_MAX_NOTICE_LENGTH = 400


def condition(server: ServerEntry) -> str:
    """A few words that leave out the reason, since a description that changes with it would spoil prompt caches."""
    if server.status == ServerStatus.NEEDS_SIGN_IN:
        return "needs sign-in"
    if server.status == ServerStatus.NEEDS_ACCOUNT:
        return "not connected: a call returns the link" if server.account_link else "only for people"
    if server.status == ServerStatus.STARTING:
        return "starting"
    return "unavailable" if server.status == ServerStatus.UNAVAILABLE or server.never_listed else ""


def advice(server: ServerEntry) -> str:
    if server.status == ServerStatus.NEEDS_SIGN_IN:
        return sign_in_advice(server.name)
    if server.status == ServerStatus.NEEDS_ACCOUNT:
        return account_advice(server.name, server.account_link)
    if server.status == ServerStatus.STARTING:
        return starting_advice(server.name)
    if not condition(server):
        return ""
    reason = clip(one_line(server.reason), _MAX_NOTICE_LENGTH).rstrip(".")
    return f"The server {server.name} is unavailable{reason and ': '}{reason}. Try again later, or tell the user."


def sign_in_advice(name: str) -> str:
    return (
        f"The server {name} needs sign-in. "
        f"Ask the user to sign in from the gateway's admin, or with `toolcrib login {name}`."
    )


def account_advice(name: str, link: str) -> str:
    """A caller that is not a person has no link."""
    if not link:
        return (
            f"The server {name} is personal: each person calls it with their own account, and this caller is not a "
            "person. Use a personal key, or log in with OAuth."
        )
    return (
        f"The server {name} needs the user's own account. "
        f"Ask the user to open {link} and connect, then repeat the call."
    )


def scope_advice(name: str, link: str) -> str:
    return (
        f"The user's account at {name} is connected, but this call needs more permissions than they granted. "
        f"Ask the user to open {link} and reconnect, then repeat the call."
    )


def starting_advice(name: str) -> str:
    return (
        f"The server {name} is still starting, perhaps because it is being downloaded. "
        "Nothing was sent to it. Try again in a minute."
    )


def notice(servers: Iterable[ServerEntry]) -> str:
    """It leaves out a server that only waits for the person's account, since a call is how they get the link."""
    blocked = (each for each in servers if not (each.status == ServerStatus.NEEDS_ACCOUNT and each.account_link))
    troubled = ", ".join(f"{server.name} ({words})" for server in blocked if (words := condition(server)))
    return troubled and clip(f"Servers that cannot be called now: {troubled}.", _MAX_NOTICE_LENGTH)
