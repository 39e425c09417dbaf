"""Adds, changes and removes servers, and keeps their secrets from following them to another origin."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError
from django.db import transaction

from routerapp.catalog.filters import unmatched
from routerapp.catalog.listing import Listing, ServerStatus
from routerapp.control.actor import Actor
from routerapp.control.base_url import fill_base_url
from routerapp.control.edits import Changes, Edit, locked
from routerapp.control.records.history import record, removed_settings
from routerapp.control.servers.confining import AS_WRITTEN, Confinement
from routerapp.control.servers.disconnecting import exposure_of, revoke_accounts
from routerapp.control.servers.exposure import reach_warnings
from routerapp.control.servers.from_library import LIBRARY_FIELDS, EntryLink, entry_for
from routerapp.control.servers.renaming import RulesEdit
from routerapp.control.servers.values import BLANK_SECRET, ValuesEdit, is_blank_over, values_of
from routerapp.core.errors import ToolcribError
from routerapp.core.masking import MASK
from routerapp.core.masking.settings import URL_FIELDS, mask_setting, mask_url, restore_arguments
from routerapp.core.setting import Kind
from routerapp.core.text import quoted
from routerapp.core.wire import Json
from routerapp.store.accounts import reset_accounts
from routerapp.store.snapshots import entry_of
from routerapp.store.specs import listing_of, state_of
from tenants.models import LibraryEntry, Server, ServerState
from tenants.models.server_settings import AbstractServer
from tenants.setting import names_of

SERVER_FIELDS = names_of(Server)
_SECRETS = names_of(Server, secret=True)
_GLOBS = names_of(Server, kind=Kind.GLOBS)
# Tokens are issued by one provider, to one client, for one resource.
_SIGN_IN_FIELDS = {"url", "oauth_grant", "client_id", "issuer", "token_url", "resource"}

# What a warning calls a setting. The CLI gives its flag.
Label = Callable[[str], str]


class Loss(str):
    """A warning that a change drops something, which a person is asked about first."""

    __slots__ = ()


class DroppedSecrets(Loss):
    """Unlike a sign-in, they may be impossible to get again."""

    __slots__ = ()


def refuse_dropping_secrets(actor: Actor, warnings: Iterable[str], *, unless: bool) -> None:
    """For a caller who cannot be asked. Call it in the change's transaction."""
    if not unless and (losses := [each for each in warnings if isinstance(each, DroppedSecrets)]):
        consent = "--confirm" if actor.via == "cli" else "?confirm=true"
        raise ToolcribError(f"Nothing was changed. {' '.join(losses)} To go on without them, add {consent}.")


@transaction.atomic
def save_server(actor: Actor, server: Server, changes: Changes, label: Label = str) -> list[str]:
    """Returns warnings. `headers` and `env` are whole mappings, and `MASK` keeps a stored secret.

    `library_entry` makes a new server from that entry, and `inputs` is the whole mapping of its values.
    """
    edit = ServerEdit(actor, server, changes, label=label)
    edit.commit()
    return edit.warnings


def check_server(actor: Actor, server: Server, changes: Changes, label: Label = str) -> list[str]:
    """What `save_server` would raise or warn of."""
    return ServerEdit(actor, server, changes, dry_run=True, label=label).warnings


@transaction.atomic
def remove_server(actor: Actor, server: Server) -> None:
    stored = locked(server)
    actor.require_admin(stored.tenant)
    details = removed_settings(stored, SERVER_FIELDS)
    for values in values_of(stored):
        values.apply({})
        details |= values.details
    if stored.library_entry:
        details["library_entry"] = {"old": stored.library_entry.name, "new": None}
    record(actor, stored.tenant, "remove", "server", stored.name, details)
    revoke_accounts(actor, server=stored)
    stored.delete()


def pattern_warnings(server: Server, tool_names: list[str], label: Label = str) -> list[str]:
    return [
        f"The pattern {pattern!r} in {label(field)} matches none of the tools of {server.name}."
        for field in _GLOBS
        for pattern in unmatched(getattr(server, field) or (), tool_names)
    ]


def override_warnings(server: Server, listing: Listing) -> list[str]:
    entry = replace(entry_of(server), listing=listing)
    problems = {tool: entry.override_problem(tool) for tool in entry.overrides}
    return [f"The override of {quoted(tool)} does not fit. {problem}" for tool, problem in problems.items() if problem]


class ServerEdit:
    """A change that has passed every check and is not saved yet. Only a dry run may be outside a transaction.

    A change to a library entry passes `entry`, as it will be stored, and `more_details` for the tenant's history.
    """

    def __init__(
        self,
        actor: Actor,
        server: Server,
        changes: Changes,
        *,
        dry_run: bool = False,
        label: Label = str,
        entry: LibraryEntry | None = None,
        more_details: Json | None = None,
    ) -> None:
        self._actor, self._label, self._more_details = actor, label, more_details or {}
        self._edit = Edit(server, SERVER_FIELDS, dry_run=dry_run)
        self.draft = self._edit.draft
        actor.require_admin(self.draft.tenant)
        self._values = values_of(self.draft)
        self.warnings: list[str] = []

        entry = entry or entry_for(self.draft, changes, dry_run=dry_run)
        self._link = EntryLink(actor, self.draft, entry) if entry else None
        own = {name: value for name, value in changes.items() if name not in LIBRARY_FIELDS}
        applied = self._link.resolved(changes) if self._link else own
        apply_settings(self._edit, self._values, applied)
        self.is_new = self._edit.is_new
        confinement = Confinement(self._edit, self._values[1], applied)
        if not self._link:
            self._check_rights()
            if actor.is_operator:
                self.warnings += fill_base_url(self.draft, self._edit.before["url"])
                confinement.grant_named_paths()
        self.has_granted = confinement.has_granted
        self.warnings += confinement.warnings
        self.origin_changed = changes_origin(self._edit, self._values[0])
        if self.origin_changed and not self._link:
            self.warnings += drop_secrets(self.draft, self._values, changes, label)
        self._signs_out = self.origin_changed or bool(set(self._edit.changed) & _SIGN_IN_FIELDS)
        self._signs_out |= bool(self._link and self._link.changes_url)
        self._follow_accounts()
        self._warn_of_sign_out()
        self._edit.validate()
        if self.is_new or not self._link:
            confinement.refuse_what_cannot_run(on_this_host=True)
        self._rules = self._follow_rename()
        self._warn_of_patterns()
        if actor.is_operator and not self._link:
            self.warnings += reach_warnings(self.draft, self._edit.changed, label)

    @property
    def details(self) -> Json:
        linked = self._link.details if self._link else {}
        return self._edit.details | self._values[0].details | self._values[1].details | linked | self._more_details

    def commit(self) -> None:
        if self._ends_accounts:
            revoke_accounts(self._actor, server=self.draft)
        if self._becomes_personal:
            self._keep_only_a_sample()
        self._edit.commit(self._actor, self.draft.tenant, "server", self.draft.name, self.details)
        for values in self._values:
            values.save(self.draft)
        if self._link:
            self._link.commit()
        if self._rules:
            self._rules.commit()
        if self._signs_out:
            self.draft.credentials.all().delete()
        if self._ends_accounts or ("isolation" in self._edit.changed and not self._is_personal):
            reset_accounts(Server.objects.get(pk=self.draft.pk))
        self._edit.row.refresh_from_db()

    def _check_rights(self) -> None:
        changed = set(self._edit.changed)
        if "host_access" in changed:
            self._actor.require_operator("grant or withdraw host access")
        reconnects = changed & set(names_of(Server, connection=True)) or any(values.details for values in self._values)
        if self.draft.host_access and reconnects:
            self._actor.require_operator("change how a server with host access connects")

    def _follow_rename(self) -> RulesEdit | None:
        if self._edit.is_new or "name" not in self._edit.changed:
            return None
        rules = RulesEdit(self._actor, self.draft.tenant, self._edit.before["name"], self.draft.name)
        self.warnings += rules.warnings
        return rules

    def _follow_accounts(self) -> None:
        headers, env = self._values
        old = exposure_of(self._edit.before, headers.before, env.before)
        new = exposure_of(vars(self.draft), headers.after, env.after)
        self._is_personal, self._becomes_personal = bool(new), bool(new) and not old and not self.is_new
        moves = old != new or (bool(old) and self.origin_changed) or (self.draft.personal and self._signs_out)
        # An input may name the service's address.
        moves |= bool(old and self._link and self._link.changed_inputs)
        self._ends_accounts = moves and not self.is_new
        self._signs_out |= self._becomes_personal
        if self._ends_accounts and (count := self.draft.accounts.connected().count()):
            people = "1 person" if count == 1 else f"{count} people"
            warning = (
                f"This change disconnects {people} from {self.draft.name}, so that no credential goes to a place "
                "that its owner has not seen. They must connect again, and keep their pasted values and their files."
            )
            self.warnings.append(Loss(warning))

    def _keep_only_a_sample(self) -> None:
        """The rest was learned with the tenant's credential."""
        sample = vars(listing_of(self.draft).as_sample()) if state_of(self.draft).listing else None
        ServerState.objects.filter(server=self.draft).update(
            listing=sample, digest="", status=ServerStatus.UNKNOWN.value, reason="", stderr_tail=""
        )

    def _warn_of_sign_out(self) -> None:
        by_a_person = self._edit.before["oauth_grant"] == Server.Grant.AUTHORIZATION_CODE
        if self._signs_out and by_a_person and self.draft.credentials.filter(kind="tokens", account=None).exists():
            reason = "its tokens are for the former URL and client. Sign in again."
            if self._becomes_personal:
                reason = "each person now connects an account of their own."
            self.warnings.append(Loss(f"This change signs {self.draft.name} out, because {reason}"))

    def _warn_of_patterns(self) -> None:
        listing = state_of(self.draft).listing
        if listing and not self.origin_changed and set(self._edit.changed) & set(_GLOBS):
            self.warnings += pattern_warnings(self.draft, [tool["name"] for tool in listing["tools"]], self._label)
        is_overridden_anew = "overrides" in self._edit.changed or "library_entry.overrides" in self._more_details
        if listing and not self.origin_changed and is_overridden_anew:
            self.warnings += override_warnings(self.draft, listing_of(self.draft))


def apply_settings(edit: Edit[Any], values: list[ValuesEdit], changes: Changes) -> None:
    """To a server or a library entry. Each mask becomes the stored secret that it stands for."""
    edit.apply({name: value for name, value in changes.items() if name not in ("headers", "env", AS_WRITTEN)})
    for each in values:
        if each.field in changes:
            each.apply(changes[each.field])
    draft = edit.draft
    _restore_masked(draft, edit.before)
    if edit.is_new and "transport" not in changes and draft.command and not draft.url:
        draft.transport = Server.Transport.STDIO.value
    if edit.is_new and "transport" not in changes and draft.openapi:
        draft.transport = Server.Transport.OPENAPI.value
    if "client_id" in edit.changed and draft.client_id and not draft.oauth_grant:
        draft.oauth_grant = Server.Grant.AUTHORIZATION_CODE.value


def _restore_masked(draft: AbstractServer, before: Json) -> None:
    for name in _SECRETS:
        if is_blank_over(getattr(draft, name), before[name]):
            raise ValidationError({name: BLANK_SECRET})
        if getattr(draft, name) == MASK:
            setattr(draft, name, before[name] or MASK)
    for name in URL_FIELDS:
        if getattr(draft, name) in (mask_setting(name, before[name]), mask_url(before[name])):
            setattr(draft, name, before[name])
    draft.args = restore_arguments(draft.args, before["args"])
    maskable = (*_SECRETS, "args", *URL_FIELDS)
    if left := [name for name in maskable if MASK in str(getattr(draft, name))]:
        raise ValidationError(dict.fromkeys(left, f"{MASK} stands for no stored secret here. Enter the secret."))


def drop_secrets(draft: AbstractServer, values: list[ValuesEdit], changes: Changes, label: Label) -> list[str]:
    """Those that `changes` did not enter again. Returns a warning if there were any."""
    dropped = [f"{each.field}.{name}" for each in values for name in each.drop_kept()]
    for name in _SECRETS:
        if getattr(draft, name) and changes.get(name, MASK) == MASK:
            setattr(draft, name, "")
            dropped.append(name)
    if "client_key" in dropped:
        draft.client_cert = ""
        dropped.append("client_cert")
    names = ", ".join(map(label, dropped))
    warning = f"The new origin of {draft.name} drops these secrets: {names}. Enter them again if it still needs them."
    return [DroppedSecrets(warning)] if dropped else []


def changes_origin(edit: Edit[Any], headers: ValuesEdit) -> bool:
    return not edit.is_new and origins_of(edit.before, headers.before) != origins_of(vars(edit.draft), headers.after)


def origins_of(settings: dict[str, Any], headers: dict[str, str]) -> list[object]:
    """Everywhere that the server's secrets are sent."""
    if settings["transport"] == Server.Transport.STDIO:
        return []
    # Behind a shared proxy or CDN, it is the Host header that picks the site.
    sites = [value for name, value in headers.items() if name.lower() == "host"]
    return [*sites, *map(_origin, (settings["url"] or settings["openapi"], settings["token_url"], settings["issuer"]))]


def _origin(text: str) -> object:
    try:
        url = urlsplit(text)
        if url.hostname and "${" not in url.netloc:
            return url.scheme, url.hostname, url.port or (443 if url.scheme == "https" else 80)
        return (url.scheme, url.netloc) if url.netloc else text
    except ValueError:
        return text
