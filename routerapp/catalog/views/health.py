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
    if server.status == ServerStatus.STARTING:
        return "starting"
    return "unavailable" if server.status == ServerStatus.UNAVAILABLE or server.never_listed else ""


def advice(server: ServerEntry) -> str:
    if server.status == ServerStatus.NEEDS_SIGN_IN:
        return sign_in_advice(server.name)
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


def starting_advice(name: str) -> str:
    return (
        f"The server {name} is still starting, perhaps because it is being downloaded. "
        "Nothing was sent to it. Try again in a minute."
    )


def notice(servers: Iterable[ServerEntry]) -> str:
    troubled = ", ".join(f"{server.name} ({words})" for server in servers if (words := condition(server)))
    return troubled and clip(f"Servers that cannot be called now: {troubled}.", _MAX_NOTICE_LENGTH)
