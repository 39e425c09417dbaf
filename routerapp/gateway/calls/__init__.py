"""One call's way to its server: admission, the audit row, forwarding, and further rounds."""
