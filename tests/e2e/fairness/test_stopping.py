"""A gateway that stops while calls are running."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.client import RpcError
from tests.harness.waiting import eventually

SHORT_DRAIN = """
from routerapp.core import limits
limits.DRAIN_SECONDS = 1
from routerapp.cli.main import main
main()
"""


@pytest.mark.parametrize("server", ["daphne", "uvicorn"])
def test_a_call_that_outlasts_the_drain_is_told_why_and_recorded(installation, server):
    gateway = installation.serve("--server", server, command=[sys.executable, "-c", SHORT_DRAIN])
    tenant = gateway.new_tenant()
    tenant.add_sample()

    with ThreadPoolExecutor() as threads:
        call = threads.submit(tenant.client().invoke, "sleep", {"seconds": 100})
        eventually(tenant.received)
        assert gateway.stop() == 0
        with pytest.raises(RpcError, match="The gateway stopped before this request finished"):
            call.result()

    assert tenant.last_call()["status"] == "cancelled"
    assert "Traceback" not in gateway.log
