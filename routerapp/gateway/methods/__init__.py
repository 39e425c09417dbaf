"""The MCP requests that we answer. `dispatch.py` lists them for each era."""
