"""Adds, revokes and checks the tokens that open the REST API as their user."""

from datetime import timedelta

from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone

from routerapp.control.actor import Actor
from routerapp.control.edits import Changes, Edit, locked
from routerapp.control.records.history import record
from tenants.models import Token
from tenants.models.base import is_operator
from tenants.models.bearer import digest_of

TOKEN_FIELDS = ("name", "expires_at", "only")
_PATHS: dict[str, str] = {Token.Only.SCIM: "/scim/v2/", Token.Only.METRICS: "/metrics"}
_LAST_USED_PRECISION = timedelta(minutes=1)


@transaction.atomic
def add_token(actor: Actor, user: User, changes: Changes) -> tuple[Token, str]:
    """The token and its secret, which is not stored. Without a `name` it goes by its public id."""
    _require_owner(actor, user)
    token = Token(user=user)
    secret = token.generate_secret()
    edit = Edit(token, TOKEN_FIELDS)
    edit.apply({**changes, "name": changes.get("name") or token.public_id})
    edit.validate()
    edit.commit(actor, None, "token", edit.draft.name, {"user": {"old": None, "new": user.username}})
    return token, secret


@transaction.atomic
def revoke_token(actor: Actor, token: Token) -> None:
    stored = locked(token)
    _require_owner(actor, stored.user)
    if stored.revoked_at is None:
        _mark_revoked(actor, stored)
    token.refresh_from_db()


def end_tokens(actor: Actor, user: User) -> None:
    """The caller has checked the actor's rights."""
    for token in user.tokens.filter(revoked_at=None):
        _mark_revoked(actor, token)


def token_warnings(token: Token) -> list[str]:
    """Shown with a new secret: why the token will not work."""
    warnings = []
    if token.status == "expired":
        warnings.append(f"The token {token} has already expired, so it opens nothing. Add one with a later expiry.")
    if not token.user.is_active:
        remedy = f"toolcrib user set {token.user} --active"
        warnings.append(f"{token.user} is inactive, so the token opens nothing until `{remedy}`.")
    elif token.only and not is_operator(token.user):
        warnings.append(f"The token does not open {_PATHS[token.only]}, because {token.user} is not an operator.")
    return warnings


def user_of_token(secret: str, opening: Token.Only | None = None) -> User | None:
    """Whom the token acts as. None if it is unknown, expired, revoked or for something else, or its user inactive."""
    # With the identity, so that asking whether the user is an operator needs no further query.
    token = (
        Token.objects.select_related("user__identity").filter(digest=digest_of(secret), user__is_active=True).first()
    )
    if token is None or token.status != "active" or token.only not in ("", opening):
        return None
    now = timezone.now()
    if token.last_used_at is None or now - token.last_used_at > _LAST_USED_PRECISION:
        Token.objects.filter(pk=token.pk).update(last_used_at=now)
    return token.user


def metrics_reader(secret: str) -> User | None:
    return user_of_token(secret, Token.Only.METRICS)


def _mark_revoked(actor: Actor, token: Token) -> None:
    token.revoked_at = timezone.now()
    token.save(update_fields=["revoked_at"])
    record(actor, None, "revoke", "token", token.name, {"user": {"old": token.user.username, "new": None}}, row=token)


def _require_owner(actor: Actor, user: User) -> None:
    if actor.user != user:
        actor.require_operator("manage another user's tokens")
