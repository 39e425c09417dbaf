"""The ways to show a catalog as MCP tools. A view says what a call means, and never makes one."""

from routerapp.catalog.catalog import Catalog
from routerapp.catalog.options import ViewName, ViewOptions
from routerapp.catalog.views.base import View
from routerapp.catalog.views.flat import FlatView
from routerapp.catalog.views.groups import GroupsView
from routerapp.catalog.views.router import RouterView

__all__ = ["View", "build_view"]

_VIEWS: dict[ViewName, type[View]] = {ViewName.ROUTER: RouterView, ViewName.GROUPS: GroupsView, ViewName.FLAT: FlatView}


def build_view(catalog: Catalog, options: ViewOptions) -> View:
    return _VIEWS[options.view](catalog, options)
