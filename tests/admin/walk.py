"""Every URL, found in the URL conf, so that a new page is tested without being listed anywhere."""

import re
from itertools import product

from django.contrib import admin
from django.contrib.auth.models import User
from django.contrib.contenttypes.models import ContentType
from django.urls import URLResolver, get_resolver, reverse
from django.utils.http import urlencode

from routerapp.admin.rules.place import place_query
from routerapp.catalog.options import ViewName
from tenants.models import LibraryEntry, Token

_VALUES = {"format": ["csv", "jsonl"], "view": list(ViewName), "app_label": ["tenants", "auth"]}


def routes(patterns=None):
    """The name and parameters of each route. Those without a name only redirect, or answer 404."""
    for pattern in patterns or get_resolver().namespace_dict["admin"][1].url_patterns:
        if isinstance(pattern, URLResolver):
            yield from routes(pattern.url_patterns)
        elif pattern.name and pattern.name != "logout":
            yield pattern.name, list(pattern.pattern.regex.groupindex)


def urls_about(team):
    """Each route, with each of the team's rows that fits it."""
    for name, parameters in routes():
        for values in product(*(_values(team, name, parameter) for parameter in parameters)):
            yield reverse(f"admin:{name}", kwargs=dict(zip(parameters, values, strict=True))) + _query(team, name)


def other_urls_about(person, tenant):
    """Each route but the admin's own, naming what is the person's. tests/api walks the API."""
    values = {"key_id": person.key.pk, "app_id": person.app.pk, "slug": tenant.slug}
    values["approval_id"] = person.held.pk
    values |= dict.fromkeys(["issuer_hash", "secret", "server", "resource"], "guess")
    for route in _other_routes(get_resolver().url_patterns):
        template = re.sub(r"<(?:\w+:)?(\w+)>", r"{\1}", route)
        yield f"/{template.format_map(values)}?tenant={tenant.slug}"


def _other_routes(patterns):
    for pattern in patterns:
        if not isinstance(pattern, URLResolver):
            yield from [str(pattern.pattern)] if pattern.name != "logout" else []
        elif pattern.namespace not in ("admin", "api"):
            yield from (f"{pattern.pattern}{route}" for route in _other_routes(pattern.url_patterns))


def autocomplete_urls(term=""):
    """One for each foreign key of a model that has pages."""
    for model in admin.site._registry:
        for field in model._meta.fields:
            if field.is_relation:
                source = {"app_label": model._meta.app_label, "model_name": model._meta.model_name}
                yield f"{reverse('admin:autocomplete')}?{urlencode({**source, 'field_name': field.name, 'term': term})}"


def rows_of(team, model):
    if model is User:
        return User.objects.filter(memberships__tenant=team.tenant)
    if model is LibraryEntry:
        return model.objects.all()
    if model is Token:
        return team.admin.tokens.all()
    return model.objects.visible_to(team.admin)


def text_of(response):
    body = b"".join(response.streaming_content) if response.streaming else response.content
    return "\n".join([body.decode(), *response.headers.values(), response.cookies.output()])


def _values(team, route, parameter):
    if parameter in _VALUES:
        return _VALUES[parameter]
    if route == "view_on_site":
        is_type = parameter == "content_type_id"
        return [ContentType.objects.get_for_model(team.tenant).pk if is_type else team.tenant.pk]
    (model,) = [model for model in admin.site._registry if route.startswith(f"{_prefix(model)}_")]
    ids = list(rows_of(team, model).order_by("pk").values_list("pk", flat=True)[:2])
    assert ids, f"add_team makes no {model.__name__}, so {route} would go untested."
    return ids


def _prefix(model):
    return model._meta.label_lower.replace(".", "_")


def _query(team, route):
    if route.startswith("tenants_rule_") and route != "tenants_rule_changelist":
        return "?" + place_query(team.tenant, template="blank")
    if route not in ("tenants_server_try", "tenants_server_override"):
        return ""
    team.local.refresh_from_db()
    return "?" + urlencode({"tool": team.local.state.listing["tools"][0]["name"]})
