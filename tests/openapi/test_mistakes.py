"""A document's address, typed into the wrong field."""

import pytest

from routerapp.upstream.errors import UpstreamError
from routerapp.upstream.probe import probe
from routerapp.upstream.spec import Host, ServerSpec
from tests.openapi.documents import document

pytestmark = pytest.mark.anyio


def tried(transport, **settings):
    return probe(ServerSpec(1, "acme", "shop", "1", transport, host_access=True, **settings), Host())


async def test_as_an_mcp_servers_url(shop):
    for path, status, is_document in [
        ("/api.yaml", 200, True),
        ("/v3/api-docs", 405, True),
        ("/openapi/mcp", 405, False),
    ]:
        with pytest.raises(UpstreamError) as refusal:
            await tried("http", url=shop.answer(path, {}, status))
        assert ("--openapi" in str(refusal.value)) == is_document


async def test_as_the_base_url(shop):
    file, folder = (shop.answer(path, document({})) for path in ("/v3/api-docs", "/rest/"))
    with pytest.raises(UpstreamError, match="the document's own address"):
        await tried("openapi", openapi=file, url=file)
    assert (await tried("openapi", openapi=folder, url=folder)).transport == "openapi"
