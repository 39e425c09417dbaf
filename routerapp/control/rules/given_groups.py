"""The groups that a tenant gave its members and service keys by hand, as a part of its export."""

from django.core.exceptions import ValidationError

from routerapp.control.access.keys import save_key
from routerapp.control.access.members import set_groups
from routerapp.control.actor import Actor
from routerapp.control.edits import Edit, reported_under
from routerapp.core.wire import Json
from tenants.models import Key, Membership, Tenant

# Each section of a file maps the names of one kind of caller to their groups.
GROUP_SECTIONS = {"member_groups": "member", "key_groups": "service key"}


def given_groups(tenant: Tenant) -> Json:
    """With no empty section, since pruning by one would take every group away."""
    sections = {
        section: {name: row.groups for name, row in _callers(tenant, section).items() if row.groups}
        for section in GROUP_SECTIONS
    }
    return {section: groups for section, groups in sections.items() if groups}


def give_groups(actor: Actor, tenant: Tenant, sections: Json, notes: list[str], *, dry_run: bool, prune: bool) -> Json:
    """Returns each changed caller's `old` and `new` groups. It adds no member and no key.

    With `prune`, a section takes the groups of those whom it leaves out. The caller has locked the tenant's row.
    """
    edits: dict[str, Edit[Membership | Key]] = {}
    problems: dict[str, list[str]] = {}
    for section, listed in sections.items():
        kind, callers = GROUP_SECTIONS[section], _callers(tenant, section)
        for name, groups in ((dict.fromkeys(callers) if prune else {}) | listed).items():
            if name not in callers:
                notes.append(f"There is no {kind} {name}, so the file's groups for that name were left out.")
            elif callers[name].groups != ([] if groups is None else groups):
                with reported_under(f"{kind} {name}", problems):
                    edit = edits[f"{kind} {name}"] = Edit(callers[name], ["groups"], dry_run=dry_run)
                    edit.apply({"groups": groups})
                    edit.validate()
    if problems:
        raise ValidationError(problems)
    for edit in () if dry_run else edits.values():
        if isinstance(edit.row, Key):
            save_key(actor, edit.row, {"groups": edit.draft.groups})
        else:
            set_groups(actor, edit.row, edit.draft.groups)
    return {caller: edit.details["groups"] for caller, edit in edits.items() if edit.changed}


def _callers(tenant: Tenant, section: str) -> dict[str, Membership | Key]:
    if section == "key_groups":
        return {key.name: key for key in tenant.keys.filter(user=None, revoked_at=None).order_by("name")}
    members = tenant.memberships.select_related("user").order_by("user__username")
    return {member.user.username: member for member in members}
