"""`toolcrib`, counting each function's calls in every thread. On SIGUSR1 it writes the counts so far to a file."""

import json
import signal
import sys
import threading
from collections import Counter
from pathlib import Path

counts = Counter()


def count(frame, event, argument):
    if event == "call":
        counts[frame.f_code.co_filename, frame.f_code.co_qualname] += 1


def report(*signalled):
    draft = Path("counts.tmp")
    draft.write_text(json.dumps(list(counts.copy().items())))
    draft.rename("counts.json")


def start_counting(*signalled):
    sys.setprofile(count)


if __name__ == "__main__":
    from routerapp.cli.main import main

    threading.setprofile(count)
    # The main thread starts on SIGUSR2, since counting its imports would take long.
    signal.signal(signal.SIGUSR2, start_counting)
    signal.signal(signal.SIGUSR1, report)
    main()
