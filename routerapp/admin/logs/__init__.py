"""The audit log and the history."""
