"""What one principal sees of a tenant. The work that grows with its listings is done once, and off the loop."""

import hashlib
from dataclasses import dataclass, replace

from routerapp.catalog.namespace import Namespace
from routerapp.catalog.options import ViewName, ViewOptions
from routerapp.catalog.tools import Catalog, KeyScope, ServerEntry
from routerapp.catalog.views import View, build_view
from routerapp.core import wire
from routerapp.core.tasks import computed_once
from routerapp.store.snapshots import Principal

_MANY_TOOLS = 1000


class Compiled:
    """A view and a namespace, with their search index. Principals with equal entries, options and scope share one."""

    def __init__(self, entries: tuple[ServerEntry, ...], options: ViewOptions, scope: KeyScope) -> None:
        self.entries, self._options, self._scope = entries, options, scope
        self.has_many_tools = sum(len(entry.listing.tools) for entry in entries) > _MANY_TOOLS

    @computed_once
    def view(self) -> View:
        return build_view(Catalog(self.entries, self._scope), self._options)

    @computed_once
    def router(self) -> View:
        return build_view(self.view.catalog, replace(self._options, view=ViewName.ROUTER))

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
