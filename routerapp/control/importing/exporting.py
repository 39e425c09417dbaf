"""Writes a tenant and the library as an `mcpServers` file in which each secret is an input to be filled."""

import re
from collections.abc import Sequence
from itertools import count

from routerapp.control.importing.fields import camel_case, given
from routerapp.control.importing.merging import (
    OAUTH_FIELDS,
    SECRET_FIELDS,
    stored_entry_settings,
    stored_settings,
    unused_by,
)
from routerapp.control.importing.placeholders import WITHHELD, Place, label, map_texts, texts_of
from routerapp.control.importing.reading import PORTABLE_SETTINGS
from routerapp.control.importing.upgrading import FORMAT_VERSION
from routerapp.control.representation import rule_settings
from routerapp.control.rules.given_groups import given_groups
from routerapp.control.servers.from_library import shown_inputs
from routerapp.core.masking import MASK
from routerapp.core.wire import Json
from routerapp.upstream.variables import escape
from tenants.models import LibraryEntry, Rule, Server, Tenant
from tenants.models.library import UNDECLARED_INPUT
from tenants.setting import masked_setting, settings_of

_NO_SECRET = re.compile(r"((Bearer|Basic|[Tt]oken) )?(\$\{(\w+(:-)?|file:/[^${}]+)\})*")
_AROUND_PERSONAL = re.compile(r"((?<!\$)\$\{personal:\w+\})")
_AROUND_PERSONAL_OR_INPUT = re.compile(r"((?<!\$)\$\{(?:personal|input):\w+\})")


def export_config(tenant: Tenant) -> Json:
    exported, library = exported_tenant(tenant, PORTABLE_SETTINGS), exported_library()
    return {
        "mcpServers": exported["mcpServers"],
        **({"library": library} if library else {}),
        "toolcrib": {"version": FORMAT_VERSION, **exported["toolcrib"]},
    }


def exported_tenant(tenant: Tenant, settings: Sequence[str], input_prefix: str = "") -> Json:
    own = {name: getattr(tenant, name) for name in settings}
    own["rules"] = exported_rules(tenant)
    own |= given_groups(tenant)
    servers = tenant.servers.prefetch_related("headers", "env", "library_entry")
    return {
        "mcpServers": {server.name: _server(server, input_prefix + server.name) for server in servers},
        "toolcrib": {camel_case(name): value for name, value in own.items()},
    }


def exported_library() -> Json:
    return {entry.name: _library_entry(entry) for entry in LibraryEntry.objects.all()}


def exported_rules(tenant: Tenant | None) -> Json:
    return {rule.name: _rule(rule) for rule in Rule.objects.filter(tenant=tenant)}


def _rule(rule: Rule) -> Json:
    return {camel_case(name): value for name, value in rule_settings(rule).items() if value and name != "name"}


def _server(server: Server, input_name: str) -> Json:
    settings = stored_settings(server)
    if server.library_entry:
        shown = shown_inputs(server.library_entry, server.inputs)
        settings["inputs"] = {
            name: f"${{input:{input_name}.inputs.{name}}}" if value == MASK or WITHHELD.search(value) else escape(value)
            for name, value in shown.items()
        }
        isolation = settings.pop("isolation")
        narrowed = {"isolation": isolation} if isolation != server.library_entry.isolation else {}
        return _written(Server, settings) | narrowed
    return _written(Server, _without_secrets(input_name, settings, _AROUND_PERSONAL))


def _library_entry(entry: LibraryEntry) -> Json:
    settings = _without_secrets(f"library.{entry.name}", stored_entry_settings(entry), _AROUND_PERSONAL_OR_INPUT)
    inputs = {
        name: {key: value for key, value in declared.items() if value != UNDECLARED_INPUT[key]}
        for name, declared in entry.inputs.items()
    }
    return _written(LibraryEntry, settings | {"inputs": inputs})


def _written(model: type[Server | LibraryEntry], settings: Json) -> Json:
    """Only what differs from the defaults."""
    transport = settings.get("transport")
    unused = unused_by(transport) if transport else []
    usual = {name: each.default for name, each in settings_of(model).items()}
    usual |= {"env": {}, "headers": {}, "inputs": {}, "host_access": True, "library_entry": None}
    told = {
        name: value
        for name, value in settings.items()
        if name not in ("name", "transport", *unused) and value != usual[name]
    }
    oauth = {camel_case(name): told.pop(name) for name in OAUTH_FIELDS if name in told and name != "personal"}
    grant = oauth.pop("oauthGrant", "")
    entry = {**given(type=transport), **{camel_case(name): value for name, value in told.items()}}
    return {**entry, "oauth": {"grantType": grant, **oauth}} if grant or oauth else entry


def _without_secrets(server: str, settings: Json, placeholder: re.Pattern[str]) -> Json:
    shown = texts_of({name: masked_setting(Server, name, value) for name, value in settings.items()})

    def withheld(place: Place, text: str) -> str:
        masked = _mask_around(placeholder, text) if place[0] in SECRET_FIELDS else shown[place]
        # Text that only looks like an input would be filled with the secret of another tenant, or of the library.
        masked = WITHHELD.sub(lambda match: match[0] if placeholder.fullmatch(match[0]) else MASK, masked)
        name = re.sub("[{}]", "", f"{server}.{label(place)}")
        suffixes = (f".{number}" if number > 1 else "" for number in count(1))
        return re.sub(re.escape(MASK), lambda _: f"${{input:{name}{next(suffixes)}}}", masked)

    return map_texts(settings, withheld)


def _mask_around(placeholder: re.Pattern[str], secret: str) -> str:
    parts = placeholder.split(secret)
    return "".join(part if placeholder.fullmatch(part) or _NO_SECRET.fullmatch(part) else MASK for part in parts)
