"""Maintenance of an installation: checks, backups and key rotation."""
