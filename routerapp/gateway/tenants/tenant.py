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
from routerapp.store.snapshots import Principal, TenantSnapshot
from routerapp.upstream.spec import ServerSpec


class Offer:
    """What a tenant offers. It outlasts an edit that changes none of it, and so do its validators and search index."""

    def __init__(self, snapshot: TenantSnapshot) -> None:
        self.entries = snapshot.entries
        self.options = snapshot.options
        self._views: dict[tuple[ViewName | None, KeyScope], View] = {}

    def view_for(self, principal: Principal) -> View:
        choice = (principal.view, principal.scope)
        if (view := self._views.get(choice)) is None:
            options = replace(self.options, view=principal.view or self.options.view)
            view = self._views[choice] = build_view(Catalog(self.entries, principal.scope), options)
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
        self._principals = {principal.id: principal for principal in snapshot.keys.values()}
        self.unlisted = {name: spec for name, spec in snapshot.specs.items() if spec.detected_era is None}
        # The process that found a server to be starting may have been killed since.
        to_retry = (ServerStatus.UNAVAILABLE, ServerStatus.STARTING)
        down = {entry.name for entry in snapshot.entries if entry.status in to_retry}
        self.unavailable = [spec for name, spec in snapshot.specs.items() if name in down and spec.detected_era]
        if (snapshot.entries, snapshot.options) != (self.offer.entries, self.offer.options):
            self.offer = Offer(snapshot)

    def key_for(self, digest: str) -> Principal | None:
        principal = self.snapshot.keys.get(digest)
        return principal and self.current(principal)

    def local_principal(self, name: str, view: ViewName | None = None) -> Principal:
        """For a caller whose rights were checked elsewhere: a command, or a signed-in admin."""
        principal = Principal(f"local:{name}", name, view=view)
        self.local_owners.add(principal.id)
        return principal

    def current(self, principal: Principal) -> Principal | None:
        """The principal with its present settings, or None once it is revoked, rotated or expired."""
        now = self._principals.get(principal.id) or (principal if principal.is_local else None)
        return None if self.removed or now is None or now.generation != principal.generation or now.expired else now

    def resource(self, exposed_uri: str) -> tuple[ServerSpec, str]:
        if (route := self.offer.namespace.resource(exposed_uri)) is None:
            raise RpcError(INVALID_PARAMS, "Resource not found", {"uri": exposed_uri})
        return self.snapshot.specs[route[0]], route[1]

    def prompt(self, exposed_name: str) -> tuple[ServerSpec, str]:
        if (route := self.offer.namespace.prompt(exposed_name)) is None:
            raise RpcError(INVALID_PARAMS, f"Unknown prompt: {exposed_name[:100]!r}")
        return self.snapshot.specs[route[0]], route[1]
