"""Users and their API tokens, which belong to no tenant."""

from typing import Literal

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import HttpResponse
from ninja import Router
from pydantic import BaseModel, Field

from routerapp.api.access import ApiRequest, found
from routerapp.api.keys import BearerOut
from routerapp.api.people.members import CONFIRM_HELP, LeftBehind, RoleName, left_behind, name_left_behind
from routerapp.api.schemas import Future, Settings
from routerapp.control.access import tokens, users
from routerapp.control.access.leaving import service_keys_left
from routerapp.control.representation import token_json, user_json, users_json
from routerapp.core.timestamps import timestamp
from routerapp.core.wire import Json, storable
from tenants.models import Token

router = Router(tags=["users"])

Only = Literal["scim", "metrics"]

_COLUMNS = {"name": "username", "superuser": "is_superuser", "active": "is_active"}


class UserIn(Settings):
    READ_ONLY = frozenset({"tenants", "suspended", "second_factor", "service_keys"})

    name: str = Field("", description="Required for a new user.")
    superuser: bool = Field(False, description="An operator.")
    active: bool = True
    password: str = Field("", description="Write-only. A new one ends the user's sessions and API tokens.")
    revoke_keys: bool = Field(False, description="Write-only. Revokes the user's personal keys, apps and API tokens.")
    reset_second_factor: bool = Field(
        False, description="Write-only. Lets the user enrol anew, and ends their sessions."
    )
    confirm: bool = Field(False, description=CONFIRM_HELP)


class UserOut(BaseModel):
    name: str
    superuser: bool
    active: bool
    suspended: bool = Field(description="By the identity provider, until the user's next single sign-on.")
    second_factor: bool = Field(description="Whether the user has enrolled an authenticator app.")
    tenants: dict[str, RoleName]


class ChangedUser(UserOut, LeftBehind):
    pass


class LockOut(BaseModel):
    address: str | None = Field(description="Where the failed logins came from.")
    until: str


class TokenIn(Settings):
    name: str = ""
    expires_at: Future | None = Field(None, description="An ISO 8601 date or time, or a span such as 90d.")
    only: Only | None = Field(None, description="The token then opens /scim/v2/ or /metrics, and nothing else.")


class TokenOut(BearerOut):
    user: str
    only: Only | None


class TokenWithSecret(TokenOut):
    token: str = Field(description="The secret. It cannot be shown again.")
    warnings: list[str] = Field(description="Why the token opens nothing, if it does not.")


@router.get("/me", response=UserOut)
def get_me(request: ApiRequest) -> Json:
    """The user whom the token acts as."""
    return user_json(request.user)


@router.get("/users", response=list[UserOut])
def list_users(request: ApiRequest) -> list[Json]:
    """For operators."""
    return users_json(_users(request))


@router.post("/users", response={201: UserOut})
def add_user(request: ApiRequest, body: UserIn) -> Json:
    """For operators."""
    return _saved(request, users.new_user(), body)


@router.get("/users/{name}", response=UserOut)
def get_user(request: ApiRequest, name: str) -> Json:
    """For operators."""
    return user_json(user_of(request, name))


@router.patch("/users/{name}", response=ChangedUser, exclude_unset=True)
def change_user(request: ApiRequest, name: str, body: UserIn) -> Json:
    """For operators."""
    user = user_of(request, name)
    return _saved(request, user, body) | left_behind(service_keys_left(user))


@router.delete("/users/{name}", response={204: None})
def delete_user(request: ApiRequest, name: str, response: HttpResponse) -> None:
    """For operators. What the user holds goes too. `Toolcrib-Service-Keys` names the service keys they saw."""
    name_left_behind(response, users.remove_user(request.auth, user_of(request, name)))


@router.get("/users/{name}/locks", response=list[LockOut])
def list_locks(request: ApiRequest, name: str) -> list[Json]:
    """For operators. The addresses from which the user cannot log in, after too many failures."""
    locks = users.current_locks(user_of(request, name).username)
    return [{"address": lock.address, "until": timestamp(lock.until)} for lock in locks]


@router.delete("/users/{name}/locks", response={204: None})
def unlock_user(request: ApiRequest, name: str) -> None:
    """For operators."""
    users.unlock_user(request.auth, user_of(request, name))


@router.post("/users/{name}/tokens", response={201: TokenWithSecret})
def add_token(request: ApiRequest, name: str, body: TokenIn | None = None) -> Json:
    """For operators, so that a member's token cannot be traded for one that outlives it."""
    token, secret = tokens.add_token(request.auth, user_of(request, name), body.changes if body else {})
    return {**token_json(token), "token": secret, "warnings": tokens.token_warnings(token)}


@router.get("/tokens", response=list[TokenOut])
def list_tokens(request: ApiRequest) -> list[Json]:
    """One's own, or everyone's for an operator."""
    return [token_json(token) for token in _tokens(request).select_related("user")]


@router.delete("/tokens/{id}", response={204: None})
def revoke_token(request: ApiRequest, id: str) -> None:
    tokens.revoke_token(request.auth, found(_tokens(request).filter(public_id=storable(id)).first(), "token"))


def _users(request: ApiRequest) -> QuerySet[User]:
    request.auth.require_operator("manage users")
    return User.objects.all()


def user_of(request: ApiRequest, name: str) -> User:
    return found(_users(request).filter(username=storable(name)).first(), "user")


def _tokens(request: ApiRequest) -> QuerySet[Token]:
    return Token.objects.all() if request.auth.is_operator else Token.objects.filter(user=request.user)


def _saved(request: ApiRequest, user: User, body: UserIn) -> Json:
    try:
        return user_json(users.save_user(request.auth, user, {_COLUMNS.get(k, k): v for k, v in body.changes.items()}))
    except ValidationError as error:
        problems = error.update_error_dict({})
        raise ValidationError({"name" if name == "username" else name: problems[name] for name in problems}) from None
