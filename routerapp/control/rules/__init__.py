"""Manages rules: saving them, and trying them on one call or on the audit log."""
