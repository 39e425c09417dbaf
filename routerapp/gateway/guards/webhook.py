"""Announces a new approval, or a server's outage, to its tenant's webhook, signed as Standard Webhooks lays down."""

import base64
import hmac
import html
import logging
import re
import time
from urllib.parse import urlsplit

from routerapp.core import wire
from routerapp.core.tasks import Background
from routerapp.core.text import clip, label
from routerapp.store.announcements import (
    APPROVAL,
    Announcement,
    Subject,
    claim_announcement,
    due_announcements,
    record_delivery,
)
from routerapp.store.specs import this_host
from routerapp.store.thread import StoreThread

logger = logging.getLogger(__name__)

_MAX_NAME_LENGTH = 200
_PATIENCE_SECONDS = 10
_PATIENCE_AT_STOP_SECONDS = 3
_MATTERMOST_PATH = re.compile(r".*/hooks/[a-z0-9]{26}")


class Announcer:
    def __init__(self, thread: StoreThread) -> None:
        self._thread = thread
        self._deliveries = Background()

    def announce(self, approval_id: str) -> None:
        self._deliveries.start(self._deliver(APPROVAL, approval_id))

    async def settle(self) -> None:
        """`toolcrib call` stops as soon as it has its answer."""
        await self._deliveries.wait(_PATIENCE_AT_STOP_SECONDS)
        await self._deliveries.cancel()

    async def announce_due(self) -> None:
        """Retries are stored, so that any worker makes them, even after a restart."""
        for model, pk in await self._thread.run(due_announcements):
            self._deliveries.start(self._deliver(model, pk))

    async def _deliver(self, model: type[Subject], pk: str) -> None:
        if announcement := await self._thread.run(claim_announcement, model, pk):
            error = await _post(announcement)
            await self._thread.run(record_delivery, model, pk, error)
            if error:
                logger.warning("The webhook of %s failed. %s", announcement.data["tenant"], error)


async def _post(announcement: Announcement) -> str:
    # A gateway with only stdio servers and no webhook never loads an HTTP client.
    from routerapp.upstream.network.as_httpx import post

    if not announcement.secret:
        return "Its secret was discarded. Set the webhook again."
    body = wire.encode(_message(announcement))
    headers = {"content-type": "application/json"} | _signed(announcement.data["id"], body, announcement.secret)
    return await post(this_host(), announcement.url, body, headers, _PATIENCE_SECONDS, host_access=False)


def _message(announcement: Announcement) -> wire.Json:
    """Slack shows `text`, and rejects a post that has none."""
    about = announcement.data
    text = _approval_text(about) if "tool" in about else _server_text(about, announcement.type == "server.up")
    # Slack reads <...> as a link or a mention, even in a code span.
    message = {"text": html.escape(text, quote=False), "data": about}
    # Mattermost takes `type` for the kind of its own post, and refuses one that it does not know.
    is_for_mattermost = _MATTERMOST_PATH.fullmatch(urlsplit(announcement.url).path)
    return message if is_for_mattermost else {"type": announcement.type, **message}


def _server_text(about: wire.Json, is_up: bool) -> str:
    state = "is up again" if is_up else "is down"
    return f"The server {_code_span(about['server'])} of {_code_span(about['tenant'])} {state}: {about['url']}"


def _approval_text(about: wire.Json) -> str:
    key, server, tool, tenant = (_code_span(about[field]) for field in ("key", "server", "tool", "tenant"))
    caller = (
        f"{_code_span(about['user'])}, with the key {key} of {tenant},"
        if about["user"]
        else f"The key {key} of {tenant}"
    )
    return f"{caller} needs approval to call {tool} on {server}: {about['url']}"


def _code_span(name: str) -> str:
    """Slack formats nothing in one. It has no escape for a backtick or a line break, which would end it."""
    return "`" + label(clip(name, _MAX_NAME_LENGTH)).replace("`", "'") + "`"


def _signed(message_id: str, body: bytes, secret: str) -> dict[str, str]:
    now = str(int(time.time()))
    key = base64.b64decode(secret.removeprefix("whsec_"))
    signature = base64.b64encode(hmac.digest(key, f"{message_id}.{now}.".encode() + body, "sha256")).decode()
    return {"webhook-id": message_id, "webhook-timestamp": now, "webhook-signature": f"v1,{signature}"}
