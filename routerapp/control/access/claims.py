"""What an OpenID provider says about someone."""

import re
from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError

from routerapp.core.wire import Json, storable

_LONGEST_NAME = 150
_USERNAME = re.compile(rf"[\w.@+-]{{1,{_LONGEST_NAME}}}")


@dataclass(frozen=True)
class Claims:
    """The caller has checked the ID token. Some providers put the groups only there, and others only in userinfo."""

    id_token: Json
    userinfo: Json

    def text(self, name: str) -> str:
        value = _claim(self.id_token, name) or _claim(self.userinfo, name)
        return storable(value) if isinstance(value, str) else ""

    def subject(self) -> str:
        subject = self.text("sub")
        if not subject or any(source.get("sub", subject) != subject for source in (self.id_token, self.userinfo)):
            raise ValidationError("The identity provider did not say clearly who you are.")
        return subject

    def verified_email(self) -> str:
        """At many providers anyone can type in any address."""
        for source in (self.id_token, self.userinfo):
            # Cognito sends the flag as a string.
            if isinstance(source.get("email"), str) and source.get("email_verified") in (True, "true"):
                return storable(source["email"])
        return ""

    def username(self) -> str:
        """The first name that a user may have. Failing that, the first with hyphens for its spaces and punctuation."""
        given = [self.text(settings.TOOLCRIB_OIDC_USERNAME_CLAIM), self.text("preferred_username")]
        names = [*(name for name in given if not self._is_unverified_email(name)), self.verified_email()]
        # An email address may hold an apostrophe, and a user name may not.
        names = [User.normalize_username(name).replace("'", "") for name in names]
        mended = [re.sub(r"[^\w.@+\x80-\U0010ffff-]+", "-", name).strip("-") for name in names]
        subject = re.sub(r"[^\w.@+-]", "-", User.normalize_username(self.subject()))[:_LONGEST_NAME]
        return next(filter(_USERNAME.fullmatch, [*names, *mended]), subject)

    def groups(self) -> set[str] | None:
        """None if the claim is missing. A single string, such as Google's `hd`, is one group."""
        name = settings.TOOLCRIB_OIDC_GROUPS_CLAIM
        values = [value for source in (self.id_token, self.userinfo) if (value := _claim(source, name)) is not None]
        if not values and (name in self.id_token.get("_claim_names", ()) or self.id_token.get("hasgroups")):
            raise ValidationError(
                "You are in so many groups that the identity provider left them out (group overage). "
                "Ask its administrator to send only the groups that are assigned to this application."
            )
        lists = (value if isinstance(value, list) else [value] for value in values)
        return {group for groups in lists for group in groups if isinstance(group, str)} if values else None

    def _is_unverified_email(self, name: str) -> bool:
        """Only if the provider says so. Entra's names are addresses that its admins assign, and it sends no flag."""
        flags = [source.get("email_verified") for source in (self.id_token, self.userinfo)]
        is_denied = not self.verified_email() and any(flag in (False, "false") for flag in flags)
        return is_denied and name.lower() == self.text("email").lower()


def _claim(source: Any, name: str) -> Any:
    """Dots lead into objects, as in Keycloak's `realm_access.roles`. Auth0's names are URLs, so a whole name wins."""
    if not isinstance(source, dict):
        return None
    outer, dot, inner = name.partition(".")
    return source.get(name) if name in source or not dot else _claim(source.get(outer), inner)
