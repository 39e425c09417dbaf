"""Who makes a change, through which interface, and what they may do."""

import getpass
import os
from dataclasses import dataclass
from typing import Literal

from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied

from routerapp.core.wire import storable
from tenants.models import Tenant
from tenants.models.base import is_operator

Via = Literal["cli", "api", "admin", "web", "sso"]


@dataclass(frozen=True)
class Actor:
    name: str
    via: Via
    user: User | None = None

    @classmethod
    def cli(cls) -> "Actor":
        try:
            return cls(storable(getpass.getuser()), "cli")
        except (KeyError, OSError):  # a container may run as a user id that has no name
            return cls(f"uid {os.getuid()}", "cli")

    @classmethod
    def of(cls, user: User, via: Via) -> "Actor":
        return cls(user.get_username(), via, user)

    @property
    def is_operator(self) -> bool:
        if self.user is None:
            return self.via in ("cli", "sso")
        return is_operator(self.user)

    def is_in_person(self, user_id: int | None) -> bool:
        """Whether this is that user on their own pages. An agent may hold a token or a shell, but not their browser."""
        return self.via == "web" and self.user is not None and self.user.pk == user_id

    def require_operator(self, what: str) -> None:
        """`what` completes "Only an operator may ..."."""
        if not self.is_operator:
            raise PermissionDenied(f"Only an operator may {what}.")

    def manages(self, tenant: Tenant) -> bool:
        if self.is_operator:
            return True
        return self.user is not None and Tenant.objects.managed_by(self.user).filter(pk=tenant.pk).exists()

    def require_admin(self, tenant: Tenant) -> None:
        if not self.manages(tenant):
            raise PermissionDenied(f"Only an admin of {tenant.slug} may do this.")
