"""How a client becomes known: by registering (RFC 7591), or by naming a metadata document as its ID."""

import asyncio
import secrets
from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

import httpx2
from asgiref.sync import async_to_sync
from django.conf import settings
from django.core.cache import cache
from django.urls import reverse
from django.utils import timezone
from oauth2_provider import cimd
from oauth2_provider.models import Application

from routerapp.core import wire
from routerapp.core.confinement.hosts import LOCALHOST
from routerapp.core.text import clip
from routerapp.core.wire import Json
from routerapp.store.specs import this_host
from routerapp.upstream.errors import AddressRefusedError, UpstreamError
from routerapp.upstream.network.as_httpx import open_client
from tenants.models import App
from tenants.models.bearer import digest_of

GRANT_TYPES = ["authorization_code", "refresh_token"]
AUTH_METHODS = ["none", "client_secret_post", "client_secret_basic"]
MAX_METADATA_BYTES = 16 * 1024

_FETCH_SECONDS = 5
_UNUSED_CLIENT_LIFE = timedelta(days=1)


class MetadataError(cimd.CIMDError):  # type: ignore[misc]
    def __init__(self, description: str, code: str = "invalid_client_metadata") -> None:
        super().__init__(description)
        self.code = code


def is_safe_redirect(uri: object) -> bool:
    # Browsers read a backslash as a slash, and so would go to another host than the consent page shows.
    if not isinstance(uri, str) or not uri.isascii() or not uri.isprintable() or set(uri) & set(" \\#*"):
        return False
    try:
        parts = urlsplit(uri)
        if "@" in parts.netloc or parts.port == 0:
            return False
    except ValueError:
        return False
    if parts.scheme == "http":
        return parts.hostname in LOCALHOST
    return bool(parts.hostname) if parts.scheme == "https" else parts.scheme in settings.TOOLCRIB_REDIRECT_SCHEMES


def register(metadata: Json) -> Json:
    """Returns what was registered, which may be less than was asked for."""
    accepted = _accepted(metadata)
    method = metadata.get("token_endpoint_auth_method") or "none"
    if method not in AUTH_METHODS:
        _require_public(metadata)
        method = "none"
    secret = "" if method == "none" else secrets.token_urlsafe(32)
    client = Application.objects.create(
        name=accepted["client_name"],
        redirect_uris=" ".join(accepted["redirect_uris"]),
        client_type=Application.CLIENT_CONFIDENTIAL if secret else Application.CLIENT_PUBLIC,
        authorization_grant_type=Application.GRANT_AUTHORIZATION_CODE,
        registration_source=Application.RegistrationSource.DCR,
        # A password hash would let anyone spend the gateway's CPU, and adds nothing to 256 random bits.
        client_secret=digest_of(secret),
        hash_client_secret=False,
    )
    return accepted | {
        "client_id": client.client_id,
        "client_id_issued_at": int(client.created.timestamp()),
        "token_endpoint_auth_method": method,
        **({"client_secret": secret, "client_secret_expires_at": 0} if secret else {}),
    }


def prune_clients() -> None:
    unused = Application.objects.exclude(client_id__in=App.objects.values("client_id"))
    unused.filter(updated__lt=timezone.now() - _UNUSED_CLIENT_LIFE).delete()


class FetchOnlyForConsent:
    """Consent needs a log-in or the provider's ID-JAG, so a stranger cannot make the gateway fetch a URL."""

    def has_permission(self, request: Any, client_id: str) -> bool:
        # oauthlib reads a missing attribute from the form, which the caller fills.
        is_vouched = vars(request).get("vouched_client_id") == client_id
        return is_vouched or bool(urlsplit(request.uri).path == reverse("oauth:authorize"))


class DocumentFetcher:
    """The toolkit's own ignores our network rules, and its checks refuse the documents of most real clients."""

    def fetch(self, client_id: str) -> tuple[Json, int]:
        """The metadata, and for how many seconds it holds."""
        try:
            cimd._validate_client_id_url(client_id)
            document, cache_control = async_to_sync(_download)(client_id)
            if document.get("client_id") != client_id:
                raise MetadataError("Its client_id is not its own URL.")
            _require_public(document)
            return _accepted(document) | {"client_id": client_id}, cimd._effective_max_age(cache_control)
        except cimd.CIMDError as error:
            cache.set(_problem_key(client_id), str(error))  # the toolkit only logs it
            raise


def document_problem(client_id: str) -> str:
    """Why this client's document was last refused, if it was."""
    return str(cache.get(_problem_key(client_id), ""))


def parse_metadata(body: bytes) -> Json:
    if len(body) > MAX_METADATA_BYTES:
        raise MetadataError(f"The metadata is larger than {MAX_METADATA_BYTES} bytes.")
    try:
        metadata = wire.decode(body)
    except ValueError:
        metadata = None
    if not isinstance(metadata, dict):
        raise MetadataError("The metadata is not a JSON object.")
    return metadata


async def _download(url: str) -> tuple[Json, str]:
    headers = {"accept": "application/json", "accept-encoding": "identity"}
    try:
        async with (
            asyncio.timeout(_FETCH_SECONDS),
            open_client(this_host(), host_access=False, timeout=None) as client,
            client.stream("GET", url, headers=headers) as response,
        ):
            if response.status_code != 200:
                raise MetadataError(f"Its URL answered with status {response.status_code}.")
            body = b""
            async for chunk in response.aiter_raw():
                body += chunk
                if len(body) > MAX_METADATA_BYTES:
                    break
            return parse_metadata(body), response.headers.get("cache-control", "")
    except AddressRefusedError:
        raise MetadataError(
            "Its address is private. An operator can add the network to TOOLCRIB_ALLOWED_NETWORKS."
        ) from None
    except (UpstreamError, TimeoutError, httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise MetadataError(
            f"It could not be fetched ({type(error).__name__}). If this gateway cannot reach the internet, an operator "
            "can set TOOLCRIB_CLIENT_DOCUMENTS=false, so that clients register themselves."
        ) from None


def _accepted(metadata: Json) -> Json:
    """The part that we support. Clients list grants and redirects that are meant for other servers too."""
    if "authorization_code" not in wire.as_list(metadata.get("grant_types") or GRANT_TYPES):
        raise MetadataError("grant_types must include authorization_code.")
    redirects = [uri for uri in wire.as_list(metadata.get("redirect_uris")) if is_safe_redirect(uri)]
    if not redirects:
        raise MetadataError(
            "redirect_uris must list an https URL, or an http one on loopback. "
            "An operator can allow an app's own scheme with TOOLCRIB_REDIRECT_SCHEMES.",
            "invalid_redirect_uri",
        )
    name = metadata.get("client_name") or ""
    if not isinstance(name, str):
        raise MetadataError("client_name must be text.")
    # It is shown to people and written to the audit log, so nothing invisible stays in it.
    name = " ".join("".join(each if each.isprintable() else " " for each in name).split())
    return {
        "client_name": clip(name, 80) or "Unnamed client",
        "redirect_uris": redirects,
        "grant_types": GRANT_TYPES,
        "response_types": ["code"],
    }


def _require_public(metadata: Json) -> None:
    offered = wire.as_list(metadata.get("token_endpoint_auth_methods_supported"))
    if "none" not in [metadata.get("token_endpoint_auth_method", "none"), *offered]:
        raise MetadataError("Its token_endpoint_auth_method is not supported. Use none.")


def _problem_key(client_id: str) -> str:
    return f"oauth.document.{digest_of(client_id)}"
