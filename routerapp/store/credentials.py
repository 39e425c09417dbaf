"""Keeps each server's OAuth state in its Credential rows, and builds what signs in with them."""

from datetime import timedelta
from typing import TYPE_CHECKING

from channels.db import database_sync_to_async
from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from routerapp.store.specs import this_host
from routerapp.upstream.errors import AccountNeededError, UpstreamError
from routerapp.upstream.spec import ServerSpec
from tenants.models import Account, Credential, Server

if TYPE_CHECKING:
    from mcp.client.oauth import OAuthStore, StoreKey

    from routerapp.upstream.network.http_client import Auth
    from routerapp.upstream.oauth.session import OAuthSession

DOCUMENT_PATH = "/oauth/client-metadata.json"


def auth_for(spec: ServerSpec) -> "Auth | None":
    """For one connection to a server, from its expanded spec. The database is first read by the first request."""
    if spec.oauth is None:
        return None
    from routerapp.upstream.oauth.auth import TokenAuth

    return TokenAuth(oauth_session_of(spec))


def oauth_session_of(spec: ServerSpec, copy: "OAuthStore | None" = None) -> "OAuthSession":
    """A `copy` of a person's rows and the server's is used in place of the database."""
    from routerapp.upstream.oauth.session import ClientDocument, OAuthSession

    # A provider must fetch the document, and most gateways are out of its reach unless the operator says otherwise.
    document = ClientDocument(document_url(), preferred=bool(settings.TOOLCRIB_CLIENT_METADATA_URL))
    if spec.lacks_account:
        raise AccountNeededError
    if copy is not None:
        return OAuthSession(spec, this_host(), copy, document, copy)
    own = CredentialStore(spec.id, spec.owner.account_id) if spec.owner else None
    return OAuthSession(spec, this_host(), CredentialStore(spec.id), document, own)


def lacks_scope(account: Account) -> bool:
    """Whether the server has asked for more scopes since the account's last sign-in."""
    if (stored := account.credentials.filter(kind="challenge").first()) is None:
        return False
    from mcp.client.oauth import Challenge

    return Challenge.model_validate_json(stored.value).insufficient_scope


def document_url() -> str:
    """Empty if there is none, since a client ID of this kind must be HTTPS."""
    own = settings.TOOLCRIB_PUBLIC_URL + DOCUMENT_PATH
    return settings.TOOLCRIB_CLIENT_METADATA_URL or (own if own.startswith("https://") else "")


class CredentialStore:
    """The SDK's `OAuthStore`, confined to one account. It works on any event loop, off the thread that views share."""

    def __init__(self, server_id: int, account_id: int | None = None) -> None:
        """With no `account_id`, it is the tenant's account."""
        self._server_id, self._account_id = server_id, account_id

    async def get(self, key: "StoreKey", /) -> str | None:
        value: str | None = await database_sync_to_async(self._get, thread_sensitive=False)(key)
        return value

    async def compare_and_set(
        self, key: "StoreKey", expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        return bool(await database_sync_to_async(self._swap, thread_sensitive=False)(key, expected, value, ttl))

    @property
    def _rows(self) -> QuerySet[Credential]:
        return Credential.objects.filter(server=self._server_id, account=self._account_id)

    def _get(self, key: "StoreKey") -> str | None:
        live = self._rows.exclude(expires_at__lte=timezone.now())
        return live.filter(key=str(key)).values_list("value", flat=True).first()

    @transaction.atomic
    def _swap(self, key: "StoreKey", expected: str | None, value: str | None, ttl: int | None) -> bool:
        # Ciphertext cannot be compared in SQL, so writers lock the server's row.
        if not Server.objects.select_for_update().filter(pk=self._server_id).values_list("pk"):
            raise UpstreamError("The server has been removed.")
        if self._get(key) != expected:
            return False
        self._rows.filter(expires_at__lte=timezone.now()).delete()
        if value is None:
            self._rows.filter(key=str(key)).delete()
        else:
            expires_at = timezone.now() + timedelta(seconds=ttl) if ttl else None
            fields = {"kind": key.kind, "value": value, "expires_at": expires_at}
            owner = {"server_id": self._server_id, "account_id": self._account_id}
            self._rows.update_or_create(key=str(key), defaults=fields | owner)
        return True
