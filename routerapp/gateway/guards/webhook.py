"""Announces a new approval to its tenant's webhook, signed as Standard Webhooks lays down."""

import asyncio
import base64
import hmac
import html
import logging
import time

from routerapp.core import wire
from routerapp.core.tasks import Background
from routerapp.core.text import clip, label
from routerapp.store.approvals import Announcement, claim_announcement, due_announcements, record_delivery
from routerapp.store.specs import this_host
from routerapp.store.thread import StoreThread
from routerapp.upstream.errors import AddressRefusedError, UpstreamError

logger = logging.getLogger(__name__)

_MAX_NAME_LENGTH = 200
_PATIENCE_SECONDS = 10
_PATIENCE_AT_STOP_SECONDS = 3


class Announcer:
    def __init__(self, background: Background, thread: StoreThread) -> None:
        self._background = background
        self._thread = thread
        self._deliveries: set[asyncio.Task[None]] = set()

    def announce(self, approval_id: str) -> None:
        delivery = self._background.start(self._deliver(approval_id))
        self._deliveries.add(delivery)
        delivery.add_done_callback(self._deliveries.discard)

    async def settle(self) -> None:
        """`toolcrib call` stops as soon as it has its answer."""
        if self._deliveries:
            await asyncio.wait(self._deliveries, timeout=_PATIENCE_AT_STOP_SECONDS)

    async def announce_due(self) -> None:
        """Retries are stored, so that any worker makes them, even after a restart."""
        for approval_id in await self._thread.run(due_announcements):
            self.announce(approval_id)

    async def _deliver(self, approval_id: str) -> None:
        if announcement := await self._thread.run(claim_announcement, approval_id):
            error = await _post(announcement)
            await self._thread.run(record_delivery, approval_id, error)
            if error:
                logger.warning("The webhook of %s failed. %s", announcement.approval["tenant"], error)


async def _post(announcement: Announcement) -> str:
    """What went wrong, if anything. It quotes neither the URL's path nor the answer, which is not even read."""
    # A gateway with only stdio servers and no webhook never loads an HTTP client.
    import httpx2

    from routerapp.upstream.network.as_httpx import open_client

    if not announcement.secret:
        return "Its secret was discarded. Set the webhook again."
    body = wire.encode({"type": "approval.requested", "text": _text(announcement), "data": announcement.approval})
    headers = {"content-type": "application/json"} | _signed(announcement.approval["id"], body, announcement.secret)
    try:
        async with (
            asyncio.timeout(_PATIENCE_SECONDS),
            open_client(this_host(), host_access=False, timeout=None) as client,
            client.stream("POST", announcement.url, content=body, headers=headers) as response,
        ):
            return "" if response.is_success else f"It answered with status {response.status_code}."
    except AddressRefusedError:
        return "Its address is private. An operator can add the network to TOOLCRIB_ALLOWED_NETWORKS."
    except UpstreamError as error:
        return f"It could not be reached. {error}"
    except (TimeoutError, httpx2.HTTPError, httpx2.InvalidURL) as error:
        return f"It could not be reached ({type(error).__name__})."


def _text(announcement: Announcement) -> str:
    """The message that Slack shows. It rejects a post that has none."""
    about = announcement.approval
    key, server, tool, tenant = (_code_span(about[field]) for field in ("key", "server", "tool", "tenant"))
    caller = (
        f"{_code_span(about['user'])}, with the key {key} of {tenant},"
        if about["user"]
        else f"The key {key} of {tenant}"
    )
    text = f"{caller} needs approval to call {tool} on {server}: {about['url']}"
    return html.escape(text, quote=False)  # Slack reads <...> as a link or a mention, even in a code span


def _code_span(name: str) -> str:
    """Slack formats nothing in one. It has no escape for a backtick or a line break, which would end it."""
    return "`" + label(clip(name, _MAX_NAME_LENGTH)).replace("`", "'") + "`"


def _signed(message_id: str, body: bytes, secret: str) -> dict[str, str]:
    now = str(int(time.time()))
    key = base64.b64decode(secret.removeprefix("whsec_"))
    signature = base64.b64encode(hmac.digest(key, f"{message_id}.{now}.".encode() + body, "sha256")).decode()
    return {"webhook-id": message_id, "webhook-timestamp": now, "webhook-signature": f"v1,{signature}"}
