"""The gateway as a client of the OpenID provider at which people log in."""

import asyncio
import base64
import hashlib
import math
import re
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote_plus

import httpx2
import jwt

from routerapp.core import wire
from routerapp.core.errors import ToolcribError
from routerapp.core.wire import Json
from routerapp.upstream.errors import UpstreamError
from routerapp.upstream.network.as_httpx import open_client
from routerapp.upstream.spec import Host

CLOCK_SKEW_SECONDS = 60
_REQUEST_SECONDS = 10
_METADATA_SECONDS = 300
_FRESH_KEYS_SECONDS = 10
# These are about the person. Any other error is the provider's or ours, such as a client secret that has expired.
_REFUSALS = (
    *("invalid_grant", "invalid_token", "access_denied"),
    *("interaction_required", "login_required", "consent_required"),
    "invalid_request",  # Dex's word for a refresh token that no longer works
)
_BAD_CLIENT = ("invalid_client", "unauthorized_client")


class ProviderError(ToolcribError):
    """The provider could not be used. The text never quotes its reply, which may hold tokens."""

    def __init__(self, cause: str, code: str = "") -> None:
        super().__init__(cause)
        self.code = code

    @property
    def is_refusal(self) -> bool:
        return self.code in _REFUSALS


@dataclass(frozen=True)
class Tokens:
    access_token: str = field(repr=False)
    refresh_token: str = field(repr=False)
    id_token: str = field(repr=False)


class OpenIdProvider:
    def __init__(self, url: str, client_id: str, client_secret: str, host: Host) -> None:
        self._url, self._client_id, self._client_secret, self._host = url, client_id, client_secret, host
        self._metadata: Json = {}
        self._metadata_until = 0.0
        self._keys: Json = {}
        self._keys_at = -math.inf

    async def metadata(self, fresh: bool = False) -> Json:
        if fresh or self._metadata_until < time.monotonic():
            found = await self._request("GET", f"{self._url}/.well-known/openid-configuration")
            for name in ("issuer", "authorization_endpoint", "token_endpoint"):
                if not isinstance(found.get(name), str):
                    raise ProviderError(f"its metadata has no {name}")
            # OpenID Connect Discovery 4.3. People are stored under this name, and SCIM looks for them under ours.
            if found["issuer"].rstrip("/") != self._url:
                raise ProviderError(f"its metadata names another issuer, {found['issuer'][:200]!r}")
            self._metadata, self._metadata_until = found, time.monotonic() + _METADATA_SECONDS
        return self._metadata

    async def signing_keys(self, fresh: bool = False) -> Json:
        """Its JSON Web Key Set. `fresh` is for an unknown key ID, which anyone can send, so that is spaced out too."""
        if time.monotonic() - self._keys_at > (_FRESH_KEYS_SECONDS if fresh else _METADATA_SECONDS):
            self._keys = await self._request("GET", (await self.metadata()).get("jwks_uri"))
            self._keys_at = time.monotonic()
        return self._keys

    async def authorization_url(self, verifier: str, offline: bool, **parameters: str) -> str:
        metadata = await self.metadata(fresh=True)
        # Okta sends groups only for that scope. Entra and Google refuse a scope that they do not list.
        wanted = ["groups", "offline_access"] if offline else ["groups"]
        listed = [scope for scope in wanted if scope in wire.as_list(metadata.get("scopes_supported"))]
        challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).rstrip(b"=")
        query = parameters | {
            "client_id": self._client_id,
            "response_type": "code",
            "scope": " ".join(["openid", "profile", "email", *listed]),
            "code_challenge": challenge.decode(),
            "code_challenge_method": "S256",
        }
        if offline:
            query["access_type"] = "offline"  # Google's form of offline_access
        return str(self._address(metadata["authorization_endpoint"]).copy_merge_params(query))

    async def offers_refresh(self) -> bool:
        return "refresh_token" in wire.as_list((await self.metadata()).get("grant_types_supported"))

    async def check_client(self, redirect_uri: str) -> None:
        """Redeems a code that was never issued. A provider that knows this client refuses only the code."""
        try:
            await self.exchange("none", "none" * 11, redirect_uri)
        except ProviderError as error:
            if not error.is_refusal:
                raise

    async def exchange(self, code: str, verifier: str, redirect_uri: str) -> Tokens:
        return await self._grant("authorization_code", code=code, code_verifier=verifier, redirect_uri=redirect_uri)

    async def refresh(self, refresh_token: str) -> Tokens:
        return await self._grant("refresh_token", refresh_token=refresh_token)

    async def id_claims(self, tokens: Tokens) -> Json:
        """The token came straight from the provider, so TLS stands in for its signature (OpenID Connect 3.1.3.7)."""
        checks: Any = {"verify_signature": False, "verify_iss": True, "verify_aud": True, "verify_exp": True}
        checks["require"] = ["sub", "exp"]
        issuer = (await self.metadata())["issuer"]
        try:
            claims = jwt.decode(
                tokens.id_token, options=checks, issuer=issuer, audience=self._client_id, leeway=CLOCK_SKEW_SECONDS
            )
        except jwt.PyJWTError as error:
            raise ProviderError(f"its ID token is not valid: {type(error).__name__}") from None
        if claims.get("azp", self._client_id) != self._client_id:
            raise ProviderError("its ID token is for another client")
        return claims

    async def userinfo(self, tokens: Tokens) -> Json:
        url = (await self.metadata()).get("userinfo_endpoint")
        if not url:
            return {}
        claims = await self._request("GET", url, f"Bearer {tokens.access_token}")
        if "sub" not in claims:
            raise ProviderError("its userinfo names nobody")
        return claims

    async def _grant(self, grant_type: str, **form: str) -> Tokens:
        reply = await self._post_as_client(form | {"grant_type": grant_type})
        access, refresh, identity = (str(reply.get(f"{kind}_token") or "") for kind in ("access", "refresh", "id"))
        if not access:
            raise ProviderError("it sent no access token")
        return Tokens(access, refresh, identity)

    async def _post_as_client(self, form: dict[str, str]) -> Json:
        """Basic is the default. Metadata does not say which of the listed methods this client was registered with."""
        metadata = await self.metadata()
        url, methods = metadata["token_endpoint"], wire.as_list(metadata.get("token_endpoint_auth_methods_supported"))
        takes_body = "client_secret_post" in methods
        if "client_secret_basic" in methods or not takes_body:
            pair = f"{quote_plus(self._client_id)}:{quote_plus(self._client_secret)}"
            try:
                return await self._request("POST", url, f"Basic {base64.b64encode(pair.encode()).decode()}", form)
            except ProviderError as error:
                if not (takes_body and error.code in _BAD_CLIENT):
                    raise
        client = {"client_id": self._client_id, "client_secret": self._client_secret}
        return await self._request("POST", url, form=form | client)

    def _address(self, url: object) -> httpx2.URL:
        if isinstance(url, str) and url.startswith(("https://", f"{self._url.partition(':')[0]}://")):
            with suppress(httpx2.InvalidURL):
                return httpx2.URL(url)
        raise ProviderError("its metadata lacks an address, or has one without https")

    async def _request(self, method: str, url: object, authorization: str = "", form: Json | None = None) -> Json:
        address = self._address(url)
        headers = {"accept": "application/json"} | ({"authorization": authorization} if authorization else {})
        try:
            # The operator chose this address, so it may be a private one.
            async with (
                asyncio.timeout(_REQUEST_SECONDS),
                open_client(self._host, host_access=True, timeout=None) as client,
            ):
                response = await client.request(method, address, headers=headers, data=form)
        except UpstreamError as error:
            raise ProviderError(str(error).rstrip(".")) from None
        except (TimeoutError, httpx2.HTTPError) as error:
            raise ProviderError(type(error).__name__) from None
        return _reply_of(response)


def error_code(value: object) -> str:
    """Empty unless it looks like one of OAuth's, and so is safe to show and to log."""
    return value if isinstance(value, str) and re.fullmatch(r"\w{1,40}", value, re.ASCII) else ""


def _reply_of(response: httpx2.Response) -> Json:
    try:
        reply = wire.decode(response.content)
    except ValueError:
        reply = None
    if not response.is_success:
        code = _code_of(response, wire.as_object(reply))
        raise ProviderError(code or f"it answered with status {response.status_code}", code)
    if not isinstance(reply, dict):
        raise ProviderError("it answered with no JSON object")
    return reply


def _code_of(response: httpx2.Response, reply: Json) -> str:
    if response.status_code not in (400, 401, 403):
        return ""
    # Userinfo need give its error only in this header (RFC 6750).
    challenge = re.search(r'\berror="?(\w+)', response.headers.get("www-authenticate", ""))
    code = error_code(reply.get("error")) or error_code(challenge and challenge[1])
    # Auth0's answer to a wrong client secret, which must not pass for a refusal of every person.
    return "invalid_client" if (response.status_code, code) == (401, "access_denied") else code
