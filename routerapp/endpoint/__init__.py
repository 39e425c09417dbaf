"""The MCP endpoint: Streamable HTTP as a plain ASGI app."""
