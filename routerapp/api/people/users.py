"""Users and their API tokens, which belong to no tenant."""

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import HttpResponse
from ninja import Router, Status
from pydantic import BaseModel, Field

from routerapp.api.access import ApiRequest, found
from routerapp.api.keys import BearerOut
from routerapp.api.people.members import LeftBehind, RoleName, left_behind, removed
from routerapp.api.schemas import Future, Settings
from routerapp.control.access import tokens, users
from routerapp.control.access.leaving import service_keys_left
from routerapp.control.moments import timestamp
from routerapp.control.representation import token_json, user_json
from routerapp.core.wire import Json, storable
from tenants.models import Token

router = Router(tags=["users"])

_COLUMNS = {"name": "username", "superuser": "is_superuser", "active": "is_active"}


class UserIn(Settings):
    READ_ONLY = frozenset({"tenants", "service_keys"})

    name: str = Field("", description="Required for a new user.")
    superuser: bool = Field(False, description="An operator.")
    active: bool = True
    password: str = Field("", description="Write-only. A user without one cannot sign in to the admin.")


class UserOut(BaseModel):
    name: str
    superuser: bool
    active: bool
    tenants: dict[str, RoleName]


class ChangedUser(UserOut, LeftBehind):
    pass


class LockOut(BaseModel):
    address: str | None = Field(description="Where the failed logins came from.")
    until: str


class TokenIn(Settings):
    name: str = ""
    expires_at: Future | None = Field(None, description="An ISO 8601 date or time, or a span such as 90d.")


class TokenOut(BearerOut):
    user: str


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
    return [user_json(user) for user in _users(request).order_by("username").prefetch_related("memberships__tenant")]


@router.post("/users", response={201: UserOut})
def add_user(request: ApiRequest, body: UserIn) -> Status[Json]:
    """For operators."""
    return Status(201, _saved(request, users.new_user(), body))


@router.get("/users/{name}", response=UserOut)
def get_user(request: ApiRequest, name: str) -> Json:
    """For operators."""
    return user_json(_user(request, name))


@router.patch("/users/{name}", response=ChangedUser, exclude_unset=True)
def change_user(request: ApiRequest, name: str, body: UserIn) -> Json:
    """For operators."""
    user = _user(request, name)
    return _saved(request, user, body) | left_behind(service_keys_left(user))


@router.delete("/users/{name}", response={204: None})
def delete_user(request: ApiRequest, name: str, response: HttpResponse) -> Status[None]:
    """For operators. What the user holds goes too. `Toolcrib-Service-Keys` names the service keys they created."""
    return removed(response, users.remove_user(request.auth, _user(request, name)))


@router.get("/users/{name}/locks", response=list[LockOut])
def list_locks(request: ApiRequest, name: str) -> list[Json]:
    """For operators. The addresses from which the user cannot log in, after too many failures."""
    locks = users.current_locks(_user(request, name).username)
    return [{"address": lock.address, "until": timestamp(lock.until)} for lock in locks]


@router.delete("/users/{name}/locks", response={204: None})
def unlock_user(request: ApiRequest, name: str) -> Status[None]:
    """For operators."""
    users.unlock_user(request.auth, _user(request, name))
    return Status(204, None)


@router.post("/users/{name}/tokens", response={201: TokenWithSecret})
def add_token(request: ApiRequest, name: str, body: TokenIn | None = None) -> Status[Json]:
    """For operators, so that a member's token cannot be traded for one that outlives it."""
    token, secret = tokens.add_token(request.auth, _user(request, name), body.changes if body else {})
    return Status(201, {**token_json(token), "token": secret, "warnings": tokens.token_warnings(token)})


@router.get("/tokens", response=list[TokenOut])
def list_tokens(request: ApiRequest) -> list[Json]:
    """One's own, or everyone's for an operator."""
    return [token_json(token) for token in _tokens(request).select_related("user")]


@router.delete("/tokens/{id}", response={204: None})
def revoke_token(request: ApiRequest, id: str) -> Status[None]:
    tokens.revoke_token(request.auth, found(_tokens(request).filter(public_id=storable(id)).first(), "token"))
    return Status(204, None)


def _users(request: ApiRequest) -> QuerySet[User]:
    request.auth.require_operator("manage users")
    return User.objects.all()


def _user(request: ApiRequest, name: str) -> User:
    return found(_users(request).filter(username=storable(name)).first(), "user")


def _tokens(request: ApiRequest) -> QuerySet[Token]:
    return Token.objects.all() if request.auth.is_operator else Token.objects.filter(user=request.user)


def _saved(request: ApiRequest, user: User, body: UserIn) -> Json:
    try:
        return user_json(users.save_user(request.auth, user, {_COLUMNS.get(k, k): v for k, v in body.changes.items()}))
    except ValidationError as error:
        problems = error.update_error_dict({})
        raise ValidationError({"name" if name == "username" else name: problems[name] for name in problems}) from None
