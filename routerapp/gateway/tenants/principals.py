"""The keys, apps and people that may call one tenant."""

import time
from collections.abc import Mapping

from routerapp.catalog.rules import Who
from routerapp.store.roster import NO_STANDING, Roster, Standing, who_is
from routerapp.store.snapshots import AccessToken, Person, Principal


class Principals:
    def __init__(self) -> None:
        self.by_id: dict[str, Principal] = {}
        # Both by the digest of the secret. A token that is issued later is found when it is first sent.
        self._keys: dict[str, Principal] = {}
        self._tokens: dict[str, AccessToken] = {}
        self._tokens_of_app: dict[int, Mapping[str, AccessToken]] = {}
        # The token of each grant that lasts longest, by its principal's generation.
        self._grants: dict[str, AccessToken] = {}
        self._people: dict[int, Standing] = {}

    def update(self, roster: Roster) -> set[str]:
        """Returns the ids of the keys and apps that it had before, and has now replaced or dropped."""
        former = [self._set_key(pk, principal) for pk, principal in roster.keys.items()]
        former += [self._set_tokens(app_pk, tokens) for app_pk, tokens in roster.tokens.items()]
        self._people.update(roster.people)
        return {principal.id for principal in former if principal}

    def has(self, principal_id: str) -> bool:
        """Of a key, an app or a person."""
        user_id = principal_id.removeprefix(Person.PRINCIPAL_PREFIX)
        return principal_id in self.by_id if user_id == principal_id else self._may_call_until(int(user_id)) > 0

    def knows(self, digest: str) -> bool:
        return digest in self._keys or digest in self._tokens

    def with_secret(self, digest: str) -> Principal | None:
        """Of a key, or of an app's access token."""
        if token := self._tokens.get(digest):
            return self.current(token.principal) if token.expires_at > time.time() else None
        principal = self._keys.get(digest)
        return principal and self.current(principal)

    def current(self, principal: Principal) -> Principal | None:
        """The principal with its present settings, or None once it is revoked, rotated or expired, or has left.

        An app outlasts its access token, so that a call which began in time is not cancelled.
        """
        grant = self._grants.get(principal.generation)
        now = grant.principal if grant else self.by_id.get(principal.id)
        now = now or (principal if principal.is_local else None)
        if now is None or now.generation != principal.generation:
            return None
        if now.person and self._may_call_until(now.person.id) <= time.time():
            return None
        return None if now.expired else now

    def awaits_refresh(self, principal: Principal) -> bool:
        """Whether every token that this worker knows of an app's grant has expired."""
        latest = self._grants.get(principal.generation)
        return latest is not None and latest.expires_at <= time.time()

    def who(self, principal: Principal) -> Who:
        return who_is(principal, self._people)

    def _may_call_until(self, user_id: int) -> float:
        return self._people.get(user_id, NO_STANDING).may_call_until

    def _set_key(self, pk: int, principal: Principal | None) -> Principal | None:
        if former := self.by_id.pop(str(pk), None):
            del self._keys[former.generation]
        if principal:
            self.by_id[principal.id] = self._keys[principal.generation] = principal
        return former

    def _set_tokens(self, app_pk: int, tokens: Mapping[str, AccessToken]) -> Principal | None:
        former = None
        for digest, token in self._tokens_of_app.pop(app_pk, {}).items():
            former = token.principal
            del self._tokens[digest]
            self._grants.pop(former.generation, None)
            self.by_id.pop(former.id, None)
        if tokens:
            self._tokens_of_app[app_pk] = tokens
            self._tokens.update(tokens)
        for token in sorted(tokens.values(), key=lambda each: each.expires_at):
            self._grants[token.principal.generation] = token
            self.by_id[token.principal.id] = token.principal
        return former
