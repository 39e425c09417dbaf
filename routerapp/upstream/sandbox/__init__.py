"""Confines a stdio server with bubblewrap. docs/guides/sandbox.md says what the server sees."""
