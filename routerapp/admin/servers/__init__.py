"""A server's pages."""
