"""Outbound HTTP: which addresses may be reached, through which proxy, and with which certificates."""
