"""Looking after an installation: checks, backups and key rotation."""
