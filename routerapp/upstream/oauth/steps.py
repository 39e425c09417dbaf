"""Where our choices differ from the SDK's defaults."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx2
from mcp.client.oauth import (
    Challenge,
    Discovery,
    OAuthError,
    OAuthSteps,
    PendingAuthorization,
    PreRegistrationRequiredError,
    RegisteredClient,
    StepContext,
    Tokens,
)

from routerapp.core import wire
from routerapp.upstream.oauth.registration import SharedClient
from routerapp.upstream.oauth.transport import OAuthTransport
from routerapp.upstream.spec import OAuthSpec

_ENTRA = "login.microsoftonline.com"
_ANY_TENANT = "{tenantid}"
# Google gives a refresh token only when it asks for consent. Entra does not need to ask, and asking stops those
# whose organization consents for them.
_PROMPTS = {"accounts.google.com": "consent", _ENTRA: ""}
# No server has this tool, so nothing runs.
_PROBE = wire.request(0, "tools/call", {"name": "toolcrib-sign-in-probe"})


class Steps(OAuthSteps):
    def __init__(
        self,
        transport: OAuthTransport,
        oauth: OAuthSpec,
        prefer_document: bool,
        shared_client: SharedClient | None = None,
    ) -> None:
        self._shared_client = shared_client
        self._transport = transport
        self._oauth = oauth
        self._prefer_document = prefer_document
        # Google and Zoho need this for a refresh token. Others must ignore it (RFC 6749, 3.1).
        self._auth_params = {"access_type": "offline", **oauth.auth_params}

    async def discover(self, ctx: StepContext, /) -> Discovery:
        """Some servers name their metadata only when they refuse a call. A person makes none before signing in."""
        try:
            return await self._discover(ctx)
        except OAuthError as error:
            may_ask = self._shared_client and error.reason in ("metadata_not_found", "issuer_not_listed")
            challenge = await self._challenge_to_a_call(ctx.server_url) if may_ask else None
            if not (challenge and challenge.resource_metadata_url):
                raise
        discovery = await self._discover(replace(ctx, challenge=challenge))
        return discovery.model_copy(update={"scopes": challenge.scopes or discovery.scopes})

    async def _challenge_to_a_call(self, url: str) -> Challenge | None:
        headers = {"Accept": "application/json, text/event-stream"}
        with suppress(httpx2.HTTPError):
            async with (
                self._transport.client() as client,
                client.stream("POST", url, headers=headers, json=_PROBE) as reply,
            ):
                return Challenge.from_response(reply, url)
        return None

    async def _discover(self, ctx: StepContext) -> Discovery:
        fetched = _Fetched(self._transport)
        # With a grant the SDK refuses metadata that names the server's origin as the resource, as many servers do.
        settings = replace(ctx.settings, grant=None)
        ctx = replace(ctx, settings=settings, http_client_factory=fetched.client)
        try:
            return await super().discover(ctx)
        except OAuthError as error:
            if error.reason == "metadata_not_found":
                raise OAuthError(f"{error}. Tried {fetched}", reason=error.reason) from None
            if error.reason == "resource_mismatch":
                raise OAuthError(
                    f"The server's OAuth metadata describes a different resource, {fetched.resource!a:.200}. "
                    "Check the server's URL. If that resource is this server, set it as --resource",
                    reason=error.reason,
                ) from None
            if error.reason != "issuer_mismatch":
                raise
            refusal = OAuthError(f"{error}. If you trust the provider, set --lenient-issuer", reason=error.reason)
        if not self._oauth.lenient_issuer and _ANY_TENANT not in fetched.issuer:
            raise refusal
        lenient = replace(settings, skip_issuer_metadata_validation=True)
        discovery = await super().discover(replace(ctx, settings=lenient))
        # The issuer stays the one that was looked up, since clients and tokens are kept under it.
        server = discovery.authorization_server.model_copy(update={"published_issuer": fetched.issuer})
        discovery = discovery.model_copy(update={"authorization_server": server})
        if not self._other_issuer(discovery):
            raise refusal
        return discovery

    async def select_scopes(self, ctx: StepContext, discovery: Discovery, /) -> list[str]:
        """The SDK asks for `offline_access` only beside the scopes that the server suggests, not beside given ones."""
        scopes = await super().select_scopes(ctx, discovery)
        if ctx.settings.grant:
            return scopes
        given = self._oauth.scope.split()
        if self._auth_params["access_type"] != "offline":
            return [scope for scope in scopes if scope != "offline_access" or scope in given]
        if given and "offline_access" in discovery.authorization_server.scopes_supported:
            return list(dict.fromkeys([*scopes, "offline_access"]))
        return scopes

    async def start_authorization(
        self,
        ctx: StepContext,
        discovery: Discovery,
        client: RegisteredClient,
        scopes: Sequence[str],
        /,
        **params: str | None,
    ) -> PendingAuthorization:
        host = urlsplit(discovery.authorization_server.authorization_endpoint or "").hostname
        if host == _ENTRA or _ANY_TENANT in self._other_issuer(discovery):  # it supports PKCE without saying so
            ctx = replace(ctx, settings=replace(ctx.settings, assume_pkce_support=True))
        wanted = ({"prompt": _PROMPTS[host]} if host in _PROMPTS else {}) | self._auth_params
        params = {name: value or None for name, value in wanted.items()} | params
        return await super().start_authorization(ctx, discovery, client, scopes, **params)

    async def finish_authorization(
        self, ctx: StepContext, pending: PendingAuthorization, callback_url: str, /, **params: str | None
    ) -> Tokens:
        """The SDK takes only the issuer that was looked up as `iss`, so it is given that for any other we accept."""
        url = urlsplit(callback_url)
        answer = dict(parse_qsl(url.query, keep_blank_values=True))
        other = self._other_issuer(pending.discovery)
        if _is_issuer(answer["iss"], other) if "iss" in answer else self._oauth.lenient_issuer:
            answer["iss"] = pending.discovery.authorization_server.issuer
            callback_url = url._replace(query=urlencode(answer)).geturl()
        return await super().finish_authorization(ctx, pending, callback_url, **params)

    async def get_client(self, ctx: StepContext, discovery: Discovery, scopes: Sequence[str], /) -> RegisteredClient:
        if self._shared_client is None or ctx.settings.client:
            return await self._client(ctx, discovery, scopes)
        register = partial(self._client, replace(ctx, reusable_client=None), discovery, scopes)
        issuer = discovery.authorization_server.issuer
        return await self._shared_client.get(issuer, ctx.settings.redirect_uri or "", scopes, register)

    async def _client(self, ctx: StepContext, discovery: Discovery, scopes: Sequence[str]) -> RegisteredClient:
        if discovery.authorization_server.registration_endpoint and not self._prefer_document:
            ctx = replace(ctx, client_metadata_url=None)
        try:
            return _with_one_method(await super().get_client(ctx, discovery, scopes), discovery)
        except PreRegistrationRequiredError:
            if is_advertised(discovery, ctx.server_url):
                raise
            raise OAuthError("The server publishes no OAuth metadata. It may want an API key in a header") from None

    async def request_tokens(
        self,
        ctx: StepContext,
        discovery: Discovery,
        client: RegisteredClient | None,
        scopes: Sequence[str],
        /,
        **params: str | None,
    ) -> Tokens:
        client = _with_one_method(client, discovery) if client else None
        return await super().request_tokens(ctx, discovery, client, scopes, **params)

    async def refresh(self, ctx: StepContext, tokens: Tokens, /, **params: str | None) -> Tokens:
        try:
            return await super().refresh(ctx, tokens, **params)
        except OAuthError as error:
            if self._shared_client and tokens.client and error.error_code == "invalid_client":
                await self._shared_client.forget(tokens.client)
            raise

    def _other_issuer(self, discovery: Discovery) -> str:
        """What the provider calls itself, if that is not where it was found and we accept it all the same."""
        server = discovery.authorization_server
        published = str(getattr(server, "published_issuer", ""))
        return published if self._oauth.lenient_issuer or _is_issuer(server.issuer, published) else ""


class _Fetched:
    """What discovery fetched. The SDK's errors say neither where it looked nor all that it found."""

    def __init__(self, transport: OAuthTransport) -> None:
        self._transport = transport
        self._tried: dict[str, None] = {}
        self.issuer = self.resource = ""

    def __str__(self) -> str:
        return ", ".join(self._tried)

    def client(self) -> httpx2.AsyncClient:
        client = self._transport.client()
        client.event_hooks["response"].append(self._note)
        return client

    async def _note(self, response: httpx2.Response) -> None:
        if response.request.method != "GET":
            return
        self._tried[f"{response.url.copy_with(query=None)} ({response.status_code})"] = None
        response.headers.pop("Content-Encoding", None)  # a small body could expand to gigabytes
        with suppress(ValueError):
            if isinstance(document := wire.decode(await response.aread()), dict):
                self.issuer = str(document.get("issuer", self.issuer))
                self.resource = str(document.get("resource", self.resource))


def _is_issuer(issuer: str, published: str) -> bool:
    """Entra publishes one issuer for all its tenants, with `{tenantid}` as a segment of the path."""
    before, placeholder, after = published.partition(f"/{_ANY_TENANT}")
    if not (placeholder and re.match(r"https?://[^/]", before)):
        return bool(published) and issuer == published
    return bool(re.fullmatch(rf"{re.escape(before)}/[\w.-]+{re.escape(after)}", issuer))


def is_advertised(discovery: Discovery, server_url: str) -> bool:
    """With no metadata at all, the SDK answers any 401 by guessing endpoints on the server's own origin."""
    server = discovery.authorization_server
    return bool(server.model_extra) or server.registration_endpoint != str(
        httpx2.URL(server_url).copy_with(userinfo=b"", raw_path=b"/register", fragment=None)
    )


def _with_one_method(client: RegisteredClient, discovery: Discovery) -> RegisteredClient:
    """If unset, the SDK would send the secret one way and then the other, and providers count the failures."""
    if client.token_endpoint_auth_method or not client.client_secret:
        return client
    supported = discovery.authorization_server.token_endpoint_auth_methods_supported
    only_post = "client_secret_post" in supported and "client_secret_basic" not in supported
    method = "client_secret_post" if only_post else "client_secret_basic"
    return client.model_copy(update={"token_endpoint_auth_method": method})
