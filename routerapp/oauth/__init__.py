"""The OAuth server that MCP clients log in through: django-oauth-toolkit, with rules of our own."""
