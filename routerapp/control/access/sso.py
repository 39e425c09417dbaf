"""Turns what an OpenID provider says about someone into a user and their roles."""

from dataclasses import dataclass

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from routerapp.control.access.leaving import end_access
from routerapp.control.access.members import remove_member, update_staff
from routerapp.control.access.users import new_user, save_user
from routerapp.control.actor import Actor
from routerapp.control.edits import Edit, hold_operators, locked
from routerapp.core.wire import Json, storable
from tenants.models import Identity, Membership, Tenant
from tenants.models.base import Role
from tenants.revisions import hold_tenant

_ACTOR = Actor("single sign-on", "sso")
# Of several roles in one tenant, the first of these is given.
_PRECEDENCE = (Role.ADMIN, Role.MEMBER, Role.VIEWER)


@dataclass(frozen=True)
class Claims:
    """The caller has checked the ID token. Some providers put the groups only there, and others only in userinfo."""

    id_token: Json
    userinfo: Json

    def text(self, name: str) -> str:
        value = self.id_token.get(name) or self.userinfo.get(name)
        return storable(value) if isinstance(value, str) else ""

    def groups(self) -> set[str]:
        """A single string, such as Google's `hd`, is one group."""
        name = settings.TOOLCRIB_OIDC_GROUPS_CLAIM
        values = [source[name] for source in (self.id_token, self.userinfo) if source.get(name) is not None]
        if not values and (name in self.id_token.get("_claim_names", ()) or self.id_token.get("hasgroups")):
            raise ValidationError(
                "You are in so many groups that the identity provider left them out (group overage). "
                "Ask its administrator to send only the groups that are assigned to this application."
            )
        lists = (value if isinstance(value, list) else [value] for value in values)
        return {group for groups in lists for group in groups if isinstance(group, str)}


def sign_on(claims: Claims) -> User:
    """The user to log in, with the roles that their groups give now. A ValidationError tells the person why not."""
    subject = claims.id_token.get("sub")
    if not subject or not isinstance(subject, str) or claims.userinfo.get("sub", subject) != subject:
        raise ValidationError("The identity provider did not say clearly who you are.")
    # Committed first, so that a lost group counts although the log-in is then refused.
    user = _apply(claims)
    if user is None or not (user.is_superuser or user.memberships.exists()):
        raise ValidationError(
            f"You are known to the identity provider as {_username(claims)}, but none of your groups has access here. "
            "Ask an admin to add you to one that has."
        )
    return user


@transaction.atomic
def _apply(claims: Claims) -> User | None:
    groups = claims.groups()
    roles, is_operator = _roles_of(groups), settings.TOOLCRIB_OIDC_OPERATOR_GROUP in groups - {""}
    hold_operators()
    names = {"issuer": claims.text("iss"), "subject": claims.text("sub")}
    identity = Identity.objects.filter(**names).first()
    if identity is None:
        if not (roles or is_operator):
            return None
        identity = Identity.objects.create(**names, user=_add_user(claims))
    user = locked(identity.user)
    if not user.is_active:
        raise ValidationError("This user has been deactivated. Ask an operator to make it active again.")
    # An operator keeps their keys whatever their roles. So that right is given before roles change, and taken after.
    if is_operator and not user.is_superuser:
        _set_operator(identity, user, True)
    concerned = {*roles, *user.memberships.values_list("tenant", flat=True)}
    for tenant in Tenant.objects.filter(pk__in=concerned).order_by("pk"):
        _set_role(user, tenant, roles.get(tenant.pk))
    if identity.operator_from_group and not is_operator:
        _set_operator(identity, user, False)
    user.refresh_from_db()
    return user


def _roles_of(groups: set[str]) -> dict[int, str]:
    roles = {}
    for tenant_id, mapping in Tenant.objects.values_list("pk", "sso_groups"):
        if given := [role for group, role in mapping.items() if group in groups]:
            roles[tenant_id] = min(given, key=_PRECEDENCE.index)
    return roles


def _username(claims: Claims) -> str:
    name = claims.text("preferred_username") or claims.text("email") or claims.text("sub")
    # An email address may hold an apostrophe, and a user name may not.
    return User.normalize_username(name).replace("'", "")


def _add_user(claims: Claims) -> User:
    """Never an existing user: at many providers people choose their own name and address."""
    name, email = _username(claims), claims.text("email")
    for field, value in (("username", name), ("email", email)):
        if value and User.objects.filter(**{f"{field}__iexact": value}).exists():
            raise ValidationError(
                f"Another user here already has the {field} {value}, and single sign-on never takes a user over. "
                f"Log in with that user's password, or ask an operator to change that user's {field}."
            )
    details = {"email": email, "first_name": claims.text("given_name"), "last_name": claims.text("family_name")}
    try:
        return save_user(_ACTOR, new_user(), {"username": name, **details})
    except ValidationError as error:
        problems = " ".join(f"{field}: {' '.join(texts)}" for field, texts in error.message_dict.items())
        raise ValidationError(f"No user can be made from what the identity provider sent. {problems}") from None


def _set_operator(identity: Identity, user: User, is_operator: bool) -> None:
    save_user(_ACTOR, user, {"is_superuser": is_operator})
    identity.operator_from_group = is_operator
    identity.save()


def _set_role(user: User, tenant: Tenant, role: str | None) -> None:
    """A membership that was made by hand is left as it is."""
    hold_tenant(pk=tenant.pk)
    member = tenant.memberships.filter(user=user).first()
    if member and not member.from_group:
        return
    if role is None:
        if member:
            remove_member(_ACTOR, member)
        return
    member = member or Membership(tenant=tenant, user=user, from_group=True)
    edit = Edit(member, ["role"])
    edit.apply({"role": role})
    edit.commit(_ACTOR, tenant, "member", user.username, {"role": {"old": None, "new": role}} if edit.is_new else None)
    member.confirmed_at = timezone.now()
    member.save()
    update_staff(user)
    end_access(_ACTOR, user, tenant)
