"""The checks that every request passes: Host, Origin and key. Django's own do not run on this route."""

import logging
from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import urlsplit

from django.conf import settings
from django.http.request import split_domain_port, validate_host

from routerapp.core.errors import ToolcribError
from routerapp.endpoint.asgi import HttpError
from routerapp.gateway.runtime import Gateway
from routerapp.gateway.tenants.directory import LiveTenant
from routerapp.store.snapshots import Principal

logger = logging.getLogger(__name__)

_CHALLENGE = [(b"www-authenticate", b'Bearer realm="toolcrib"')]


def check_host_and_origin(headers: Mapping[str, str]) -> None:
    host, origin = headers.get("host", ""), headers.get("origin")
    if not _is_our_host(host):
        raise HttpError(403, "This Host is not allowed. TOOLCRIB_PUBLIC_URL sets the address that clients use.")
    if origin is not None and not _is_allowed_origin(origin.lower(), host):
        raise HttpError(403, "This Origin is not allowed. TOOLCRIB_ALLOWED_ORIGINS lists the pages that may call.")


async def authenticate(gateway: Gateway, slug: str, headers: Mapping[str, str]) -> tuple[LiveTenant, Principal]:
    scheme, _, secret = headers.get("authorization", "").partition(" ")
    try:
        found = await gateway.directory.authenticate(slug, secret.strip()) if scheme.lower() == "bearer" else None
    except ToolcribError as error:
        logger.error("A key cannot be checked: %s", error)
        raise HttpError(503, "The gateway cannot check keys at the moment. Its log says why.") from None
    if found is None:
        # One answer for every cause, so that it tells nobody which tenants and keys exist.
        raise HttpError(401, "Send a valid key for this tenant, as Authorization: Bearer KEY.", _CHALLENGE)
    gateway.usage.mention(found[1])
    return found


@lru_cache(maxsize=64)
def _is_our_host(host: str) -> bool:
    return validate_host(split_domain_port(host)[0], settings.ALLOWED_HOSTS)


def _is_allowed_origin(origin: str, host: str) -> bool:
    return origin in settings.TOOLCRIB_ALLOWED_ORIGINS or _is_our_origin(origin, host)


def _is_our_origin(origin: str, host: str) -> bool:
    """The public URL, or the port that was asked for under another of our names, as localhost is for 127.0.0.1."""
    scheme, _, authority = origin.partition("://")
    same_port = split_domain_port(authority)[1] == split_domain_port(host)[1]
    public = settings.TOOLCRIB_PUBLIC_URL
    return origin == public or (scheme == urlsplit(public).scheme and same_port and _is_our_host(authority))
