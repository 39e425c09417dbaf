"""The real settings, on a home folder that is thrown away."""

import atexit
import gc
import os
import shutil
import tempfile

# At the default, a third of the time to import the libraries goes on collecting.
gc.set_threshold(50_000)

for name in [name for name in os.environ if name.startswith("TOOLCRIB_")]:
    del os.environ[name]

os.environ["TOOLCRIB_HOME"] = tempfile.mkdtemp(prefix="toolcrib-tests-")
# Tests add servers by made-up URLs, which `toolcrib add` would otherwise contact.
os.environ["TOOLCRIB_PROBE_SECONDS"] = "0"
atexit.register(shutil.rmtree, os.environ["TOOLCRIB_HOME"], ignore_errors=True)
if url := os.environ.get("TEST_POSTGRES_URL"):
    os.environ["TOOLCRIB_DATABASE_URL"] = url

from config.settings import *  # noqa: E402, F403

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
# Gateways serve the static files. Here it would cost each client a scan of them, and each request an event loop.
MIDDLEWARE = [name for name in MIDDLEWARE if not name.startswith("servestatic.")]  # noqa: F405
