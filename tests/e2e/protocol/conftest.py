from contextlib import ExitStack

import pytest

from tests.harness.client import ERAS
from tests.servers.launch import http_server

UPSTREAMS = ["stdio-handshake", "stdio-stateless", "http-handshake", "http-stateless", "sse-handshake"]


@pytest.fixture
def connect(tenant):
    """Adds the sample server to the tenant, over a transport and in an era."""
    with ExitStack() as stack:

        def add(transport, era):
            if transport == "stdio":
                tenant.add_sample(sample=["--era", era])
                return
            options = ["--transport", transport, "--era", era, "--record", tenant.record_of()]
            tenant.change("add", "sample", stack.enter_context(http_server(*options)).url)

        yield add


@pytest.fixture(params=UPSTREAMS)
def any_upstream(request, connect):
    connect(*request.param.split("-"))


@pytest.fixture(params=ERAS, ids="to-{}".format)
def upstream_era(request):
    return request.param
