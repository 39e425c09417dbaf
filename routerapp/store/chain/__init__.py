"""The hash chain: sealing rows into it, queueing them for the sink, and deleting those that have expired."""
