"""Posts sealed rows to the operator's sink, until it has taken them."""

import asyncio
import logging

from django.conf import settings

from routerapp.store.chain import outbox
from routerapp.store.specs import this_host
from routerapp.store.thread import StoreThread

logger = logging.getLogger(__name__)

_PATIENCE_SECONDS = 10


async def deliver(thread: StoreThread, patience: float = _PATIENCE_SECONDS) -> bool:
    """Sends one parcel, and says whether the sink took it."""
    if (parcel := await thread.run(outbox.take_parcel)) is None:
        return False
    try:
        error = await _post(b"".join(parcel.lines), patience) if parcel.lines else ""
    except asyncio.CancelledError:
        await thread.run(outbox.release)
        raise
    if error:
        logger.warning("The audit sink failed, and its rows are kept. %s", error)
        await thread.run(outbox.record_failure, error)
    else:
        await thread.run(outbox.record_delivery, parcel)
    return not error


async def _post(body: bytes, patience: float) -> str:
    # A gateway with only stdio servers and no sink never loads an HTTP client.
    from routerapp.upstream.network.as_httpx import post

    headers = {"content-type": "application/x-ndjson"} | settings.TOOLCRIB_AUDIT_SINK_HEADERS
    return await post(this_host(), settings.TOOLCRIB_AUDIT_SINK_URL, body, headers, patience, host_access=True)
