"""Waits for what another process will do. The timeout is long because it is only there to end a failing test."""

import time

PATIENCE_SECONDS = 120
# A request that begins this long after a change must meet it, however busy the machine is.
PROMISED_SECONDS = 2


def eventually(probe, seconds=PATIENCE_SECONDS):
    """The probe's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, f"Still {value!r} after {seconds} s."
        time.sleep(0.05)
    return value
