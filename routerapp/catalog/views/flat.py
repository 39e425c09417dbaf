"""The flat view: every exposed tool as itself, for clients that defer tools on their own."""

from routerapp.catalog.tools import Tool
from routerapp.catalog.views import health
from routerapp.catalog.views.base import BuiltIn, View
from routerapp.core.tasks import computed_once
from routerapp.core.text import one_line, well_formed


class FlatView(View):
    @computed_once
    def instructions(self) -> str:
        """Each server's own, as a direct connection would have given them."""
        sections = [health.notice(self.catalog.servers)]
        for server in self.catalog.servers:
            about = [text for text in (one_line(server.description), server.listing.instructions.strip()) if text]
            if about and (self.catalog.tools_of(server.name) or not server.listing.tools):
                sections.append("\n".join([f"## {server.prefix or server.name}", *about]))
        return well_formed("\n\n".join(filter(None, sections)))

    def _own_tools(self) -> dict[str, BuiltIn]:
        return self._connect_tools()

    def _shows_as_itself(self, tool: Tool) -> bool:
        return True
