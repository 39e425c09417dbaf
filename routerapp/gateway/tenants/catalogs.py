"""What one principal sees of a tenant. The work that grows with its listings is done once, and off the loop."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace

from routerapp.catalog.catalog import Catalog
from routerapp.catalog.decision import Scope
from routerapp.catalog.namespace import Namespace
from routerapp.catalog.options import ViewName, ViewOptions
from routerapp.catalog.rules import Who
from routerapp.catalog.tools import ServerEntry
from routerapp.catalog.views import View, build_view
from routerapp.core import mcp_tasks, wire
from routerapp.core.tasks import computed_once
from routerapp.store.snapshots import Principal
from routerapp.upstream.spec import AccountSpec

_MANY_TOOLS = 1000


class Compiled:
    """A view and a namespace, with their search index. Principals with equal entries, options and scope share one."""

    def __init__(self, entries: tuple[ServerEntry, ...], options: ViewOptions, scope: Scope) -> None:
        self.catalog, self._options = Catalog(entries, scope), options
        self.entries = self.catalog.servers
        self.has_many_tools = sum(len(entry.listing.tools) for entry in self.entries) > _MANY_TOOLS
        # Hidden servers too, since other principals' tasks share the tenant's limit on calls in flight.
        self.has_tasks = any(mcp_tasks.is_declared(entry.listing.capabilities) for entry in entries)

    @computed_once
    def view(self) -> View:
        return build_view(self.catalog, self._options)

    @computed_once
    def router(self) -> View:
        return build_view(self.catalog, replace(self._options, view=ViewName.ROUTER))

    @computed_once
    def namespace(self) -> Namespace:
        return Namespace(self.entries)

    @property
    def has_lists(self) -> bool:
        return "_digests" in vars(self)

    async def make_lists(self, tenant: str) -> dict[str, bytes]:
        """Returns a digest of the tools, of the prompts and of the resources. The lists are then quick to read."""
        if self.has_lists:
            return self._digests
        return await wire.fairly(tenant, [vars(entry.listing) for entry in self.entries], lambda: self._digests)

    @computed_once
    def _digests(self) -> dict[str, bytes]:
        view, namespace = self.view, self.namespace
        _ = view.saved_characters  # every listing reads it, on the loop
        lists = {
            "tools": view.tools,
            "prompts": namespace.prompts,
            "resources": [namespace.resources, namespace.resource_templates],
            "introduction": [view.instructions, view.app_tools],
        }
        return {name: hashlib.sha256(wire.encode(listed)).digest() for name, listed in lists.items()}


@dataclass(frozen=True)
class LiveCatalog:
    """The servers that one principal may use, each as it was listed for that principal's account."""

    principal: Principal
    who: Who
    # As whom it calls each server, by the server's name.
    accounts: Mapping[str, AccountSpec]
    # The servers that have no listing for their present settings.
    unlisted: frozenset[str]
    # The personal servers at which its person has no account that works.
    unconnected: frozenset[str]
    # Whether every server is listed and up.
    is_settled: bool
    compiled: Compiled

    @property
    def entries(self) -> tuple[ServerEntry, ...]:
        return self.compiled.entries

    @computed_once
    def view(self) -> View:
        return self.compiled.view

    @property
    def namespace(self) -> Namespace:
        return self.compiled.namespace
