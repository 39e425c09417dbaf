"""The fixed limits that docs/settings.md publishes."""

MIB = 1024 * 1024

MAX_BODY_BYTES = 16 * MIB
MAX_UPSTREAM_MESSAGE_BYTES = 64 * MIB
MAX_NESTING = 128
MAX_TOOLS_PER_SERVER = 10_000
MAX_SUBSCRIPTIONS = 1000
MAX_AUDITED_ARGUMENT_BYTES = 8 * 1024
# How long calls in flight may take to finish after SIGTERM.
DRAIN_SECONDS = 25

BODY_TOO_LARGE = f"the message is larger than the limit of {MAX_BODY_BYTES // MIB} MiB"
TOO_MANY_SUBSCRIPTIONS = f"That would pass the limit of {MAX_SUBSCRIPTIONS:,} resource subscriptions for one client."
