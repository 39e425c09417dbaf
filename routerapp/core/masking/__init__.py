"""Keeps secrets out of shown settings, errors and audit rows."""

# In a setting, where sending it back keeps the stored secret.
MASK = "********"
# In an error or an audit row.
REDACTED = "***"
# In a result, where the model must not take it for the value.
REDACTED_SECRET = "[redacted secret]"
