"""Shell lines that take too much. Each has a hard bound of its own, and then waits to be stopped."""

import sys


def python(code):
    return f'{sys.executable} -Sc "import os, time\n{code}\ntime.sleep(20)"'


GROWS = python("kept = [b'x' * 2**20 for _ in range(256)]")
FORKS = "for n in $(seq 700); do sleep 20 & done; wait"


def fills(path, megabytes):
    return f"head -c {megabytes}M /dev/zero > {path}"
