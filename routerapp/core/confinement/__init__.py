"""The values that limit a sandboxed server, which the settings check and the sandbox enforces."""
