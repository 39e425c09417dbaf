"""Whatever is declared with `setting` reaches the places that are made from it."""

import json

import pytest
from django.contrib import admin
from django.contrib.admin.utils import flatten_fieldsets

import routerapp.admin  # noqa: F401  (registers the pages)
from routerapp.api.keys import KeyIn
from routerapp.api.servers import ServerSettings
from routerapp.api.tenants import TenantIn
from routerapp.control.actor import Actor
from routerapp.control.importing import export_config, read_config
from routerapp.control.representation import server_json
from routerapp.control.servers.changes import ServerEdit, remove_server
from routerapp.core.masking.settings import URL_FIELDS
from routerapp.core.setting import Kind
from tenants.models import Change, Key, Server, Tenant
from tenants.setting import names_of, settings_of

_SAMPLES = {
    **{Kind.TEXT: "text", Kind.PEM: "-----BEGIN", Kind.URL: "https://example.com/a", Kind.FOLDER: "/srv"},
    **{Kind.INTEGER: 7, Kind.PORT: 7, Kind.NUMBER: 7.5, Kind.PAIRS: {"a": "b=c"}, Kind.ROLES: {"cn=a,dc=b": "member"}},
    **{Kind.TEXTS: ["a"], Kind.GLOBS: ["a*"], Kind.FOLDERS: ["/srv"], Kind.WORDS: ["a"]},
    Kind.OVERRIDES: {"a": {"name": "b", "fixed": {"c": 0.5}}},
}


def other_than_default(setting):
    if setting.kind is Kind.CHOICE:
        return next(choice for choice in setting.choices if choice != setting.default)
    return not setting.default if setting.kind is Kind.SWITCH else _SAMPLES[setting.kind]


@pytest.mark.parametrize(("model", "schema"), [(Server, ServerSettings), (Tenant, TenantIn), (Key, KeyIn)])
def test_every_editable_field_is_a_setting_in_the_api_and_the_admin(model, schema):
    editable = {field.name for field in model._meta.fields if field.editable and not field.is_relation} - {"id"}

    assert editable == set(names_of(model))
    assert editable <= set(schema.model_json_schema()["properties"])
    assert editable <= set(flatten_fieldsets(admin.site.get_model_admin(model).fieldsets))


def test_every_url_is_masked_as_one():
    assert set(names_of(Server, kind=Kind.URL)) == set(URL_FIELDS)


@pytest.mark.django_db
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_every_setting_of_a_server_is_exported_and_read_again(transport):
    used = [each for each in settings_of(Server).values() if each.is_used_by(transport) and not each.secret]
    values = {each.name: other_than_default(each) for each in used} | {"transport": transport, "host_access": False}
    server = Server.objects.create(tenant=Tenant.objects.create(slug="team"), **values)

    [read] = read_config(json.dumps(export_config(server.tenant))).servers

    assert {name: {"name": read.name, **read.settings}.get(name) for name in values} == values


@pytest.mark.django_db
@pytest.mark.parametrize("name", names_of(Server, secret=True))
def test_a_secret_is_not_shown_exported_or_recorded(name):
    server = Server.objects.create(
        tenant=Tenant.objects.create(slug="team"), name="wiki", url="https://example.com", **{name: "hunter2"}
    )

    texts = [json.dumps(server_json(server)), json.dumps(export_config(server.tenant))]
    texts.append(json.dumps(ServerEdit(Actor.cli(), server, {name: None}).details))
    remove_server(Actor.cli(), server)
    texts.append(json.dumps(Change.objects.get(action="remove").details))

    assert ["hunter2" in text for text in texts] == [False] * 4
    assert all(name in text for text in texts)
