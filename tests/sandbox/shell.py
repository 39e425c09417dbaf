"""What tests of sandboxed servers share."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from routerapp.upstream.errors import SandboxError
from routerapp.upstream.sandbox.bubblewrap import check_bubblewrap

SHELL_SERVER = str(Path(__file__).parents[1] / "servers/shell_server.py")
SHELL_COMMAND = [sys.executable, "-S", SHELL_SERVER]


def need(program):
    """Skips the test without it, except in CI."""
    if not (found := shutil.which(program)):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"This test needs {program}.")
    return found


def need_bubblewrap():
    """Skips the test without it, except in CI."""
    try:
        check_bubblewrap()
    except SandboxError as error:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(error))
