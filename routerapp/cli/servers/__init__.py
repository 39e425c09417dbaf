"""Commands about a tenant's servers and their tools."""
