"""Signs in to and out of one server's authorization server, and keeps the tokens."""

from dataclasses import dataclass
from hashlib import sha256

from mcp.client.oauth import (
    AuthorizationRequest,
    Challenge,
    OAuthApp,
    OAuthError,
    OAuthStore,
    OAuthUnavailableError,
    ServerSettings,
    StoreKey,
    UserAuth,
    issuer_hash,
)

from routerapp.core.wire import Json
from routerapp.upstream.oauth.errors import translated
from routerapp.upstream.oauth.registration import SharedClient
from routerapp.upstream.oauth.settings import discovery_settings, given_issuer, server_settings
from routerapp.upstream.oauth.steps import Steps, is_advertised
from routerapp.upstream.oauth.transport import OAuthTransport
from routerapp.upstream.spec import Host, OAuthSpec, ServerSpec

CLIENT_NAME = "toolcrib"

_CHALLENGE = StoreKey(kind="challenge")


@dataclass(frozen=True)
class ClientDocument:
    """Our client metadata document. Unless preferred, it is used only where a client cannot be registered."""

    url: str = ""
    preferred: bool = False

    def content(self, *redirect_uris: str) -> Json:
        return {
            "client_id": self.url,
            "client_name": CLIENT_NAME,
            # One document serves every provider, so the SDK puts this word in place of the issuer's hash.
            "redirect_uris": [uri.format(issuer_hash="cimd") for uri in redirect_uris],
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
            "token_endpoint_auth_method": "none",
        }


@dataclass(frozen=True)
class Provider:
    issuer: str
    redirect_uri: str
    is_advertised: bool
    registers_clients: bool


class OAuthSession:
    """`spec` is expanded, and `store` holds this server's values alone.

    With a `personal` store, the tokens are kept there, and `store` has only the client that the people share.
    """

    def __init__(
        self,
        spec: ServerSpec,
        host: Host,
        store: OAuthStore,
        document: ClientDocument,
        personal: OAuthStore | None = None,
    ) -> None:
        self.url = spec.address
        self._oauth = spec.oauth or OAuthSpec()
        self._user = str(spec.id)
        self._store = personal or store
        self._server_store = store
        self._shared_client = SharedClient(store) if personal else None
        self._document = document
        self._transport = OAuthTransport(spec, host)

    @property
    def is_machine(self) -> bool:
        return self._oauth.grant == "client_credentials"

    async def provider(self, redirect_uri: str) -> Provider:
        """Who a sign-in would go to. It stores nothing."""
        with translated():
            discovery = await self._tokens(discovery_settings(self._oauth)).discover()
        server = discovery.authorization_server
        takes_document = bool(self._document.url) and server.client_id_metadata_document_supported
        return Provider(
            issuer=server.issuer,
            redirect_uri=redirect_uri.replace("{issuer_hash}", issuer_hash(server.issuer)),
            is_advertised=is_advertised(discovery, self.url),
            registers_clients=bool(server.registration_endpoint) or takes_document,
        )

    async def begin(self, redirect_uri: str, browser: str) -> AuthorizationRequest:
        """Only `browser`, a secret of the caller's choice, can finish what this begins."""
        with translated():
            stored = await self._recall(_CHALLENGE)
            challenge = Challenge.model_validate_json(stored) if stored else None
            if challenge and challenge.server_url != self.url:
                challenge = None
            return await (await self.tokens(redirect_uri)).start_authorization(challenge, session_id=browser)

    async def finish(self, callback_url: str, browser: str) -> None:
        with translated():
            await (await self.tokens()).finish_authorization(callback_url, session_id=browser)
            await self._remember(_CHALLENGE, None)

    async def fetch_token(self) -> None:
        """For the client credentials grant: now, whatever is stored and however the last attempt went."""
        with translated():
            await (await self.tokens()).refresh()

    async def revoke(self) -> bool:
        """Delete the tokens, and say whether the provider revoked them too."""
        with translated():
            return await (await self.tokens()).delete_tokens()

    async def remember_challenge(self, challenge: Challenge) -> None:
        """The next sign-in, in whichever process, asks for the scopes that the server wanted here."""
        if challenge.insufficient_scope or await self._recall(_CHALLENGE) is None:
            await self._remember(_CHALLENGE, challenge.model_dump_json())

    async def tokens(self, redirect_uri: str = "") -> UserAuth:
        issuer = await self._issuer_of_client() if self._oauth.client_id else ""
        return self._tokens(server_settings(self._oauth, issuer, redirect_uri))

    async def _issuer_of_client(self) -> str:
        """The first one found is kept, so that the server cannot later send the client's secret elsewhere."""
        key = StoreKey(kind="issuer", id=self._oauth.client_id)
        if issuer := given_issuer(self._oauth) or await self._recall(key):
            return issuer
        discovery = await self._tokens(discovery_settings(self._oauth)).discover()
        await self._remember(key, discovery.authorization_server.issuer)
        return discovery.authorization_server.issuer

    def _tokens(self, settings: ServerSettings) -> UserAuth:
        app = OAuthApp(
            CLIENT_NAME,
            store=self._store,
            client_metadata_url=self._document.url or None,
            server_settings={self.url: settings},
            steps=Steps(self._transport, self._oauth, self._document.preferred, self._shared_client),
            http_client_factory=self._transport.client,
        )
        # A new secret starts afresh, without the old one's token or the wait after its failures.
        secret = sha256(f"{self._oauth.client_auth} {self._oauth.client_secret}".encode()).hexdigest()
        return app.auth(self.url, user_id=self._user, account=secret if self.is_machine else None)

    def _store_of(self, key: StoreKey) -> OAuthStore:
        return self._server_store if key.kind == "issuer" else self._store

    async def _recall(self, key: StoreKey) -> str | None:
        try:
            return await self._store_of(key).get(key)
        except Exception as error:  # as the SDK reports a failing store, whatever that is built on
            raise OAuthUnavailableError("The stored credentials cannot be read") from error

    async def _remember(self, key: StoreKey, value: str | None) -> None:
        old = await self._recall(key)
        try:
            if old != value:
                await self._store_of(key).compare_and_set(key, old, value, None)
        except Exception as error:
            raise OAuthError("The credentials cannot be stored") from error
