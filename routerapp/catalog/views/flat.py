"""The flat view: every exposed tool as itself, for clients that defer tools on their own."""

from dataclasses import replace
from functools import partial

from routerapp.catalog.search import SearchIndex
from routerapp.catalog.signatures import best_matches, typed_line
from routerapp.catalog.tools import Tool
from routerapp.catalog.views import health
from routerapp.catalog.views.base import BuiltIn, View
from routerapp.catalog.views.lookup import MAX_SUGGESTIONS
from routerapp.catalog.views.outcomes import Outcome, Refusal
from routerapp.core.errors import RpcError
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

    def resolve(self, name: str, arguments: object) -> Outcome:
        outcome = super().resolve(name, arguments)
        if isinstance(outcome, Refusal) and isinstance(outcome.result, RpcError):
            return replace(outcome, suggest=partial(self._suggestions, name))
        return outcome

    @computed_once
    def _index(self) -> SearchIndex:
        return SearchIndex(self._as_themselves.values(), self.options.embedding_model)

    def _suggestions(self, name: str) -> str:
        matches = self._index.search(name, MAX_SUGGESTIONS)
        names = {tool.qualified_name: listed for listed, tool in self._as_themselves.items()}
        lines = (typed_line(tool, self.options.code_mode, names[tool.qualified_name]) for tool in matches.tools)
        return "" if matches.are_weak else best_matches(lines)

    def _own_tools(self) -> dict[str, BuiltIn]:
        return self._connect_tools()

    def _shows_as_itself(self, tool: Tool) -> bool:
        return True
