"""Results that are too long to pass on: stored, and read in pages or by query."""
