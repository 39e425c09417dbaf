"""`python -m benchmarks.crowd PEOPLE URL` fills the installation in the environment, in a process of its own."""

import json
import sys

from routerapp.cli.bootstrap import start_django

start_django()

from benchmarks.crowd.filling import fill  # noqa: E402

print(json.dumps(fill(int(sys.argv[1]), sys.argv[2])))
