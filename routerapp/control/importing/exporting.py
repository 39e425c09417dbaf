"""Writes a tenant as an `mcpServers` file in which each secret is an input to be filled."""

import re
from itertools import count

from routerapp.control.importing.merging import OAUTH_FIELDS, SECRET_FIELDS, stored_settings, unused_by
from routerapp.control.importing.placeholders import Place, label, map_texts, texts_of
from routerapp.control.importing.reading import PORTABLE_SETTINGS
from routerapp.core.masking import MASK
from routerapp.core.wire import Json
from tenants.models import Server, Tenant
from tenants.setting import masked_setting, settings_of

_FORMAT_VERSION = 1
_NO_SECRET = re.compile(r"((Bearer|Basic|[Tt]oken) )?(\$\{\w+(:-)?\})*")
_AROUND_PERSONAL = re.compile(r"((?<!\$)\$\{personal:\w+\})")


def export_config(tenant: Tenant) -> Json:
    own = {name: getattr(tenant, name) for name in PORTABLE_SETTINGS}
    return {
        "mcpServers": {server.name: _entry(server) for server in tenant.servers.prefetch_related("headers", "env")},
        "toolcrib": {"version": _FORMAT_VERSION, **{_camel_case(name): value for name, value in own.items()}},
    }


def _entry(server: Server) -> Json:
    settings = _without_secrets(server.name, stored_settings(server))
    unused = unused_by(server.transport)
    usual = {name: each.default for name, each in settings_of(Server).items()}
    usual |= {"env": {}, "headers": {}, "host_access": True}
    told = {
        name: value
        for name, value in settings.items()
        if name not in ("name", "transport", *unused) and value != usual[name]
    }
    oauth = {_camel_case(name): told.pop(name) for name in OAUTH_FIELDS if name in told}
    grant = oauth.pop("oauthGrant", "")
    entry = {"type": server.transport, **{_camel_case(name): value for name, value in told.items()}}
    return {**entry, "oauth": {"grantType": grant, **oauth}} if grant or oauth else entry


def _without_secrets(server: str, settings: Json) -> Json:
    shown = texts_of({name: masked_setting(Server, name, value) for name, value in settings.items()})

    def withheld(place: Place, text: str) -> str:
        masked = _mask_around_placeholders(text) if place[0] in SECRET_FIELDS else shown[place]
        name = re.sub("[{}]", "", f"{server}.{label(place)}")
        suffixes = (f".{number}" if number > 1 else "" for number in count(1))
        return re.sub(re.escape(MASK), lambda _: f"${{input:{name}{next(suffixes)}}}", masked)

    return map_texts(settings, withheld)


def _mask_around_placeholders(secret: str) -> str:
    parts = _AROUND_PERSONAL.split(secret)
    return "".join(part if _AROUND_PERSONAL.fullmatch(part) or _NO_SECRET.fullmatch(part) else MASK for part in parts)


def _camel_case(name: str) -> str:
    return re.sub("_(.)", lambda match: match[1].upper(), name)
