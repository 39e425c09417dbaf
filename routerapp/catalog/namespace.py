"""The names and URIs under which a tenant's prompts and resources are exposed, and how to resolve them."""

import re
from collections.abc import Sequence
from typing import Any

from routerapp.catalog import apps
from routerapp.catalog.definitions import listed_prompt, listed_resource
from routerapp.catalog.names import exposed_names, prefixed
from routerapp.catalog.tools import ServerEntry
from routerapp.core.tasks import computed_once
from routerapp.core.wire import Json

_SCHEME = "toolcrib://"
# A host shows only `ui://` resources, so an app's page keeps that scheme.
_PAGES = f"{apps.SCHEME}toolcrib/"
_TEMPLATE_EXPRESSION = re.compile(r"\{[^{}]*\}")


class Namespace:
    def __init__(self, servers: Sequence[ServerEntry]) -> None:
        self._servers = servers
        self._with_resources = {server.name: server for server in servers if _offers_resources(server)}
        self._prefixes = {server.name: server.prefix for server in servers}
        unprefixed = [server.name for server in servers if not server.prefix]
        # A page must come from its own tool's server, so servers that share a prefix, even none, are told apart.
        self._keeps_pages = unprefixed[0] if len(unprefixed) == 1 else None

    @computed_once
    def prompts(self) -> list[Json]:
        definitions = {(server.name, each["name"]): each for server in self._servers for each in server.listing.prompts}
        return [listed_prompt(definitions[key], name) for name, key in self._prompt_routes.items()]

    @computed_once
    def resources(self) -> list[Json]:
        return self._listed("uri", {server.name: server.listing.resources for server in self._servers})

    @computed_once
    def resource_templates(self) -> list[Json]:
        return self._listed("uriTemplate", {server.name: server.listing.resource_templates for server in self._servers})

    def prompt(self, exposed_name: str) -> tuple[str, str] | None:
        """The server, and its own name for the prompt."""
        return self._prompt_routes.get(exposed_name)

    def resource(self, exposed: str) -> tuple[str, str] | None:
        """The server, and its own form of a URI or a template. The URI need not have been listed."""
        if route := self._page(exposed) or self._resource_routes.get(exposed) or self._page_by_own_uri(exposed):
            return route
        candidates = self._claimants(exposed)
        if len(candidates) > 1:
            candidates.sort(key=lambda candidate: not _has_template_for(*candidate))
        return next(((server.name, uri) for server, uri in candidates), None)

    def expose_uri(self, server: str, uri: str) -> str:
        if uri.startswith(apps.SCHEME) and server != self._keeps_pages:
            return f"{_PAGES}{server}/{uri.removeprefix(apps.SCHEME)}"
        prefix = self._prefixes.get(server, server)
        return f"{_SCHEME}{prefix}/{uri}" if prefix else uri

    def expose_links(self, server: str, result: Json) -> Json:
        """A tool, prompt or read result whose resource URIs can be read back through the gateway."""
        if server not in self._with_resources or server == self._keeps_pages:
            return result
        rewrites = {"content": self._block, "messages": self._message, "contents": self._with_uri}
        changed = {
            field: [rewrite(server, item) for item in result[field]]
            for field, rewrite in rewrites.items()
            if isinstance(result.get(field), list)
        }
        return result | changed

    def _page(self, exposed: str) -> tuple[str, str] | None:
        server, _, rest = exposed.removeprefix(_PAGES).partition("/")
        return (server, apps.SCHEME + rest) if exposed.startswith(_PAGES) and server in self._with_resources else None

    def _page_by_own_uri(self, uri: str) -> tuple[str, str] | None:
        """An app's code knows only its server's own URIs. One works if a single server names it."""
        owners = [name for name, pages in self._pages.items() if uri in pages]
        if self._keeps_pages in owners:
            owners = [self._keeps_pages]
        return (owners[0], uri) if len(owners) == 1 else None

    @computed_once
    def _pages(self) -> dict[str, set[str]]:
        return {name: _pages_of(server) for name, server in self._with_resources.items()}

    def _claimants(self, exposed: str) -> list[tuple[ServerEntry, str]]:
        """The servers with the longest prefix that fits, each with its own form of the URI."""
        fitting = [
            (server, exposed.removeprefix(base))
            for server in self._with_resources.values()
            if exposed.startswith(base := self.expose_uri(server.name, ""))
        ]
        longest = max((len(server.prefix) for server, _ in fitting), default=0)
        return [(server, uri) for server, uri in fitting if len(server.prefix) == longest]

    @computed_once
    def _prompt_routes(self) -> dict[str, tuple[str, str]]:
        return exposed_names(
            {
                (server.name, prompt["name"]): prefixed(server.prefix, prompt["name"])
                for server in self._servers
                for prompt in server.listing.prompts
            }
        )

    @computed_once
    def _resource_routes(self) -> dict[str, tuple[str, str]]:
        """When servers that share a prefix list the same URI, the first has it."""
        routes: dict[str, tuple[str, str]] = {}
        for server in self._servers:
            uris = [resource["uri"] for resource in server.listing.resources]
            for uri in uris + [template["uriTemplate"] for template in server.listing.resource_templates]:
                # A server with no prefix could otherwise list, and so take over, another's URIs.
                if server.prefix or not uri.startswith(_SCHEME) or not self._claimants(uri)[0][0].prefix:
                    routes.setdefault(self.expose_uri(server.name, uri), (server.name, uri))
        return routes

    def _listed(self, field: str, definitions: dict[str, list[Json]]) -> list[Json]:
        return [
            listed_resource(definition, field, uri)
            for server, offered in definitions.items()
            for definition in offered
            if self._resource_routes.get(uri := self.expose_uri(server, definition[field]))
            == (server, definition[field])
        ]

    def _message(self, server: str, message: Any) -> Any:
        if isinstance(message, dict) and "content" in message:
            return {**message, "content": self._block(server, message["content"])}
        return message

    def _block(self, server: str, block: Any) -> Any:
        match block:
            case {"type": "resource_link"}:
                return self._with_uri(server, block)
            case {"type": "resource", "resource": resource}:
                return {**block, "resource": self._with_uri(server, resource)}
        return block

    def _with_uri(self, server: str, item: Any) -> Any:
        if isinstance(item, dict) and isinstance(item.get("uri"), str):
            return {**item, "uri": self.expose_uri(server, item["uri"])}
        return item


def _offers_resources(server: ServerEntry) -> bool:
    listing = server.listing
    return "resources" in listing.capabilities or bool(
        listing.resources or listing.resource_templates or _pages_of(server)
    )


def _pages_of(server: ServerEntry) -> set[str]:
    """A server need not list a page that one of its tools names."""
    listed = {resource["uri"] for resource in server.listing.resources if resource["uri"].startswith(apps.SCHEME)}
    return listed.union(*map(apps.pages_of, server.listing.tools))


def _has_template_for(server: ServerEntry, uri: str) -> bool:
    return any(_fits(template["uriTemplate"], uri) for template in server.listing.resource_templates)


def _fits(template: str, uri: str) -> bool:
    """Whether the template's literal parts appear in order. A regular expression made from it could backtrack."""
    first, *literals = _TEMPLATE_EXPRESSION.split(template)
    if not literals or not uri.startswith(first):
        return uri == template
    position = len(first)
    for literal in literals[:-1]:
        if (position := uri.find(literal, position)) < 0:
            return False
        position += len(literal)
    return uri.endswith(literals[-1], position)
