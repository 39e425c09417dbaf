"""The fixed limits that docs/settings.md publishes."""

MIB = 1024 * 1024

MAX_BODY_BYTES = 16 * MIB
MAX_UPSTREAM_MESSAGE_BYTES = 64 * MIB
MAX_NESTING = 128
MAX_TOOLS_PER_SERVER = 10_000
MAX_LISTING_BYTES = 64 * MIB
MAX_DOCUMENT_BYTES = 16 * MIB
MAX_SUBSCRIPTIONS = 1000
# For one client, beside the one message that is being sent.
MAX_UNSENT_BYTES = 8 * MIB
# Of one key or app, in one worker.
MAX_STREAMS = 256
MAX_AUDITED_ARGUMENT_BYTES = 8 * 1024
MAX_SCRIPT_BYTES = 64 * 1024
MAX_SCRIPT_CPU_SECONDS = 5
MAX_SCRIPT_MEMORY_BYTES = 128 * MIB
MAX_SCRIPT_SECONDS = 300
MAX_SCRIPT_CALLS = 200
MAX_SCRIPT_CALLS_AT_ONCE = 8
MAX_SCRIPT_PRINTED = MIB
MAX_SANDBOX_PROCESSES = 512
MAX_SANDBOX_THREADS = 2048
# How long calls in flight may take to finish after SIGTERM, and then to be cancelled and answered.
DRAIN_SECONDS = 25
CANCEL_SECONDS = 5

BODY_TOO_LARGE = f"the message is larger than the limit of {MAX_BODY_BYTES // MIB} MiB"
TOO_MANY_SUBSCRIPTIONS = f"That would pass the limit of {MAX_SUBSCRIPTIONS:,} resource subscriptions for one client."
