"""Runs `toolcrib` commands, one for each line of input, so that a test does not start Django for every one."""

import json
import sys

from click.testing import CliRunner

from routerapp.cli import bootstrap
from routerapp.cli.main import main


def serve(stay_connected):
    bootstrap.start_django()
    bootstrap.start_django = lambda: None
    from django.db import connection

    for line in sys.stdin:
        arguments, typed = json.loads(line)
        result = CliRunner().invoke(main, arguments, input=typed, catch_exceptions=False, prog_name="toolcrib")
        if not stay_connected:
            connection.close()
        print(json.dumps([result.exit_code, result.stdout, result.stderr]), flush=True)


if __name__ == "__main__":
    serve("--stay-connected" in sys.argv)
