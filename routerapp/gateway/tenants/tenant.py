"""A tenant as this worker serves it: its latest snapshot, and the views made from that."""

from dataclasses import replace
from functools import cached_property

from mcp_types.jsonrpc import INVALID_PARAMS

from routerapp.catalog.listing import ServerStatus
from routerapp.catalog.namespace import Namespace
from routerapp.catalog.options import ViewName
from routerapp.catalog.tools import Catalog, KeyScope
from routerapp.catalog.views import View, build_view
from routerapp.core.errors import RpcError
from routerapp.store.snapshots import KeySnapshot, TenantSnapshot
from routerapp.upstream.spec import ServerSpec


class Offer:
    """What a tenant offers. It outlasts an edit that changes none of it, and so do its validators and search index."""

    def __init__(self, snapshot: TenantSnapshot) -> None:
        self.entries = snapshot.entries
        self.options = snapshot.options
        self._views: dict[tuple[ViewName | None, KeyScope], View] = {}

    def view_for(self, key: KeySnapshot) -> View:
        choice = (key.view, key.scope)
        if (view := self._views.get(choice)) is None:
            options = replace(self.options, view=key.view or self.options.view)
            view = self._views[choice] = build_view(Catalog(self.entries, key.scope), options)
        return view

    @cached_property
    def namespace(self) -> Namespace:
        return Namespace(self.entries)


class LiveTenant:
    def __init__(self, snapshot: TenantSnapshot) -> None:
        self.offer = Offer(snapshot)
        self.removed = False
        self.local_owners: set[str] = set()
        self.update(snapshot)

    def update(self, snapshot: TenantSnapshot) -> None:
        self.snapshot = snapshot
        self.unlisted = {name: spec for name, spec in snapshot.specs.items() if spec.detected_era is None}
        # The process that found a server to be starting may have been killed since.
        to_retry = (ServerStatus.UNAVAILABLE, ServerStatus.STARTING)
        down = {entry.name for entry in snapshot.entries if entry.status in to_retry}
        self.unavailable = [spec for name, spec in snapshot.specs.items() if name in down and spec.detected_era]
        if (snapshot.entries, snapshot.options) != (self.offer.entries, self.offer.options):
            self.offer = Offer(snapshot)

    def key_for(self, digest: str) -> KeySnapshot | None:
        key = self.snapshot.keys.get(digest)
        return None if key is None or key.expired or self.removed else key

    def local_key(self, name: str, view: ViewName | None = None) -> KeySnapshot:
        """For a caller whose rights were checked elsewhere: a command, or a signed-in admin."""
        key = KeySnapshot(name=name, view=view)
        self.local_owners.add(key.owner)
        return key

    def current(self, key: KeySnapshot) -> KeySnapshot | None:
        """The key as it is now, or None once it opens nothing."""
        if key.id is None:
            return None if self.removed else key
        return self.key_for(key.digest)

    def resource(self, exposed_uri: str) -> tuple[ServerSpec, str]:
        if (route := self.offer.namespace.resource(exposed_uri)) is None:
            raise RpcError(INVALID_PARAMS, "Resource not found", {"uri": exposed_uri})
        return self.snapshot.specs[route[0]], route[1]

    def prompt(self, exposed_name: str) -> tuple[ServerSpec, str]:
        if (route := self.offer.namespace.prompt(exposed_name)) is None:
            raise RpcError(INVALID_PARAMS, f"Unknown prompt: {exposed_name[:100]!r}")
        return self.snapshot.specs[route[0]], route[1]
