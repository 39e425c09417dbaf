"""Puts the access token on a connection's requests. It is kept in memory until it expires or is rejected."""

import time

import httpx2
from mcp.client.oauth import AuthorizationRequiredError, Challenge, OAuthError, Tokens, UserAuth

from routerapp.upstream.network.http_client import Response, Send
from routerapp.upstream.oauth.errors import translated
from routerapp.upstream.oauth.session import OAuthSession

# The token in memory, a newer one that another worker stored, and one that was issued for this request.
_MAX_ATTEMPTS = 3


class TokenAuth:
    def __init__(self, session: OAuthSession) -> None:
        self._session = session
        self._stored: UserAuth | None = None
        self._tokens: Tokens | None = None
        self._loaded = False
        self._accepted: Tokens | None = None

    async def __call__(self, send: Send) -> Response:
        started = time.time()
        if not self._loaded or (self._tokens and self._tokens.expires_soon):
            with translated():
                await self._load()
        attempt = 0
        while True:
            sent, attempt = self._tokens, attempt + 1
            response = await send(f"Bearer {sent.access_token}" if sent else "")
            if (challenge := self._challenge_in(response)) is None:
                self._accepted = sent
                return response
            response.release()
            was_new = attempt > 1 and sent is not None and sent.issued_at >= started
            with translated():
                if was_new or attempt == _MAX_ATTEMPTS:
                    raise await self._still_rejected(challenge)
                await self._replace(sent, challenge)

    def _challenge_in(self, response: Response) -> Challenge | None:
        if response.ok:
            return None
        as_httpx = httpx2.Response(response.status, headers=list(response.raw_headers))
        return Challenge.from_response(as_httpx, self._session.url)

    async def _load(self) -> None:
        stored = await self._open()
        try:
            await stored.get_access_token()
        except AuthorizationRequiredError as error:
            if error.reason != "no_tokens":  # with none, the server's own challenge says what it needs
                raise
        self._tokens, self._loaded = await stored.get_tokens(), True

    async def _replace(self, sent: Tokens | None, challenge: Challenge) -> None:
        stored = await self._open()
        try:
            await stored.get_access_token(rejected_token=sent.access_token if sent else None, challenge=challenge)
        except OAuthError as error:
            # The SDK stops renewing after three rejections in a row, even if each token had worked for a while.
            gave_up = error.reason in ("token_rejected", "new_token_rejected")
            if not (gave_up and sent and sent == self._accepted):
                if isinstance(error, AuthorizationRequiredError):
                    await self._session.remember_challenge(challenge)
                raise
            self._accepted = None
            await stored.refresh()
        self._tokens = await stored.get_tokens()

    async def _still_rejected(self, challenge: Challenge) -> OAuthError:
        if self._session.is_machine:
            return OAuthError("The server rejected a new access token. Check the client's scope and rights")
        await self._session.remember_challenge(challenge)
        reason = "insufficient_scope" if challenge.insufficient_scope else "token_rejected"
        return AuthorizationRequiredError("The server rejected a new access token", reason=reason)

    async def _open(self) -> UserAuth:
        if self._stored is None:
            stored = await self._session.tokens()
            self._stored = self._stored or stored  # requests that start together must share its locks
        return self._stored
