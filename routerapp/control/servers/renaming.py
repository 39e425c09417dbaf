"""Carries the rules that name a server over to its new name."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.core.exceptions import ValidationError

from routerapp.catalog.renaming import MeaningChangesError, Rename
from routerapp.control.access.apps import check_app, save_app
from routerapp.control.access.keys import check_key, save_key
from routerapp.control.actor import Actor
from routerapp.control.edits import Edit
from routerapp.core.wire import Json
from routerapp.store.specs import listing_of
from tenants.models import App, Key, Tenant


class RulesEdit:
    """The changes to keys, apps and groups that keep what each means. The caller has locked the tenant's row."""

    def __init__(self, actor: Actor, tenant: Tenant, old: str, new: str) -> None:
        self._actor, self._tenant = actor, tenant
        servers = tenant.servers.select_related("state")
        self._rename = Rename(
            old, new, {each.name: [tool["name"] for tool in listing_of(each).tools] for each in servers}
        )
        self._keys = {key: changes for key in tenant.keys.filter(revoked_at=None) if (changes := self._changes_to(key))}
        # A revoked app keeps its rules, for when its person lets it in again.
        self._apps = {app: changes for app in tenant.apps.all() if (changes := self._changes_to(app))}
        with self._refusing("the tenant's groups"):
            self._groups = self._rename.of_groups(tenant.groups)

    @property
    def warnings(self) -> list[str]:
        holders = [*map(_named, self._keys), *map(_named, self._apps)]
        holders += ["the tenant's groups"] if self._groups != self._tenant.groups else []
        return [f"The rules of {', '.join(holders)} now name {self._rename.new}."] if holders else []

    def commit(self) -> None:
        for key, changes in self._keys.items():
            save_key(self._actor, key, changes)
        for app, changes in self._apps.items():
            save_app(self._actor, app, changes)
        if self._groups != self._tenant.groups:
            edit = Edit(self._tenant, ["groups"])
            edit.apply({"groups": self._groups})
            edit.commit(self._actor, edit.draft, "tenant", edit.draft.slug)

    def _changes_to(self, row: Key | App) -> Json:
        changes = {}
        with self._refusing(_named(row)):
            for field in ("allowed_tools", "disabled_tools"):
                if (patterns := getattr(row, field)) and (renamed := self._rename.of_patterns(patterns)) != patterns:
                    changes[field] = renamed
            if changes and isinstance(row, Key):
                check_key(self._actor, row, changes)
            elif changes and isinstance(row, App):
                check_app(self._actor, row, changes)
        return changes

    @contextmanager
    def _refusing(self, holder: str) -> Iterator[None]:
        try:
            yield
        except MeaningChangesError as error:
            problem = f"In {holder}, the rule {error}."
        except ValidationError as error:
            problem = f"The rules of {holder} cannot be rewritten. {' '.join(error.messages)}"
        else:
            return
        raise ValidationError({"name": f"{problem} Change that first, or choose another name."})


def _named(row: Key | App) -> str:
    return f"the key {row}" if isinstance(row, Key) else f"the app {row.public_id}"
