"""Moves a row's settings away from their defaults. They come from its model, so a new setting is covered."""

from contextlib import suppress

from django.core.exceptions import ValidationError

from routerapp.control.actor import Actor
from routerapp.core.setting import Kind
from tenants.setting import settings_of
from tests.control.test_server_settings import SETTINGS

# A setting takes the first that is valid for it, and for the rest of its row.
_VALUES = {
    Kind.TEXT: ["other", "api://other", "5/minute", "3G"],
    Kind.URL: ["https://example.com/other"],
    Kind.FOLDER: ["/srv/other"],
    Kind.INTEGER: [777, 7],
    Kind.NUMBER: [7.5],
    Kind.PORT: [7777],
    Kind.TEXTS: [["other.example"]],
    Kind.GLOBS: [["other_*"]],
    Kind.FOLDERS: [["/srv/other"]],
    Kind.PAIRS: [{"other": "a=b"}],
    Kind.ROLES: [{"cn=other": "member"}],
    Kind.GROUPS: [{"other": ["tool"]}],
    Kind.OVERRIDES: [{"other": {"fixed": {"a": 1}}}],
}
_CLIENT_CERTIFICATE = {name: SETTINGS[name] for name in ("client_cert", "client_key")}


def change_at_random(row, save, chance, leave):
    """Changes all that it can, in a random order, since some settings exclude others. Returns their names."""
    settings = [each for name, each in settings_of(type(row)).items() if name not in leave]
    changed = set()
    for setting in chance.sample(settings, len(settings)):
        for changes in _changes_of(setting, getattr(row, setting.name), chance):
            with suppress(ValidationError):
                save(Actor.cli(), row, changes)
                changed |= changes.keys()
                break
    return changed


def _changes_of(setting, now, chance):
    if setting.name in _CLIENT_CERTIFICATE:
        return [_CLIENT_CERTIFICATE]
    if setting.kind is Kind.PEM:
        values = [SETTINGS["ca_cert"]]
    elif setting.kind is Kind.SWITCH:
        values = [not now]
    elif setting.choices:
        others = [each for each in chance.sample(setting.choices, len(setting.choices)) if each != now]
        values = [[each] for each in others] if setting.kind.is_list else others
    else:
        values = _VALUES[setting.kind]
    return [{setting.name: value} for value in values]
