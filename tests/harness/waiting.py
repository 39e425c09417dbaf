"""Waits for what another process will do. The timeout is long because it is only there to end a failing test."""

import time

PATIENCE_SECONDS = 60


def eventually(probe, seconds=PATIENCE_SECONDS):
    """The probe's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, f"Still {value!r} after {seconds} s."
        time.sleep(0.05)
    return value
