"""An MCP App. As the extension advises, only a client that declares it is told of the pages and the app's tools."""

import offers
from core import PREFIX, Server

HTML = "text/html;profile=mcp-app"
PAGE = "ui://weather/page.html"
TOOLS = [
    {"name": "forecast", "_meta": {"ui": {"resourceUri": PAGE}, "ui/resourceUri": PAGE}},
    {"name": "refresh", "description": "Refresh the forecast.", "_meta": {"ui": {"visibility": ["app"]}}},
    {"name": "explain", "_meta": {"ui": {"visibility": ["model"]}}},
]


def is_host(exchange):
    declared = exchange.meta[PREFIX + "clientCapabilities"] if exchange.stateless else exchange.peer.capabilities
    return HTML in declared.get("extensions", {}).get(PREFIX + "ui", {}).get("mimeTypes", [])


def list_tools(exchange):
    return offers.page(exchange, "tools", TOOLS if is_host(exchange) else [{"name": "forecast"}])


def read(exchange):
    if exchange.params["uri"] != PAGE:
        return offers.read(exchange)
    page = {"uri": PAGE, "mimeType": HTML, "text": f"<p>{exchange.server.options.name}</p>"}
    return offers.cacheable(exchange, {"contents": [page]})


class AppServer(Server):
    methods = offers.METHODS | {"tools/list": list_tools, "resources/read": read}

    def initialize(self, exchange):
        exchange.peer.capabilities = exchange.params["capabilities"]
        return super().initialize(exchange)

    def call(self, exchange):
        text = f"{exchange.params['name']} of {self.options.name}"
        return {"content": [{"type": "text", "text": text}], "structuredContent": {"host": is_host(exchange)}}
