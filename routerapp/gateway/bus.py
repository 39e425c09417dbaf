"""Events over the Channels layer: for every worker, this one included, or for one other."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from channels.layers import get_channel_layer
from django.utils.crypto import salted_hmac

from routerapp.core import wire
from routerapp.core.tasks import Background
from routerapp.core.wire import Json

logger = logging.getLogger(__name__)

_SEND_SECONDS = 2
_PING_SECONDS = 1
_MAX_UNHEARD_PINGS = 3
_PING = {"type": "ping"}


class Bus:
    def __init__(self, background: Background, worker: int) -> None:
        self.worker = worker
        self._layer = get_channel_layer()
        # Installations that share a Redis server do not share a secret key.
        self._group = "workers." + salted_hmac("toolcrib.bus", "group").hexdigest()[:16]
        self._handlers: dict[str, Callable[..., None]] = {}
        self._unheard_pings = 0
        self.is_away = False
        # Set once the first attempt to join the other workers has ended, either way.
        self.listening = asyncio.Event()
        background.start(self._stay_joined())

    def on(self, event: str, handler: Callable[..., None]) -> None:
        self._handlers[event] = handler

    async def publish(self, event: str, /, **fields: object) -> None:
        """Never fails: without the layer, each worker still serves what does not need the others."""
        self._handlers[event](**fields)
        if self.is_away:
            return
        try:
            await self._send(self._group, event, wire.encode(fields))
        except Exception as error:  # each layer has exceptions of its own
            logger.warning("Other workers missed a %s event: %s", event, type(error).__name__)

    async def send(self, worker: int, event: str, /, **fields: object) -> bool:
        """False if it may not have been sent. The fields are not JSON, so they can be bytes but no client's values."""
        if self.is_away:
            return False
        try:
            await self._send(f"{self._group}.{worker}", event, fields)
        except Exception:  # as above, and the pings report it
            return False
        return True

    async def _send(self, group: str, event: str, fields: bytes | Json) -> None:
        async with asyncio.timeout(_SEND_SECONDS):
            await self._layer.group_send(group, {"type": event, "origin": self.worker, "fields": fields})

    async def _stay_joined(self) -> None:
        while True:
            try:
                await self._take_part()
            except Exception as error:  # as above
                if not self.is_away:
                    logger.warning("Redis is away, so this worker cannot hear the others: %r", error)
                self.is_away = True
            self.listening.set()
            await asyncio.sleep(_PING_SECONDS)

    async def _take_part(self) -> None:
        receiver = None
        try:
            async with asyncio.timeout(_SEND_SECONDS):
                channel = await self._layer.new_channel()
                await self._layer.group_add(self._group, channel)
                await self._layer.group_add(f"{self._group}.{self.worker}", channel)
            receiver = asyncio.create_task(self._receive_on(channel))
            await self._keep_pinging(channel)
        finally:
            # First, or a receiver that is cancelled would try to say goodbye to a server that may hang.
            with suppress(Exception):
                await self._layer.flush()
            if receiver:
                receiver.cancel()

    async def _keep_pinging(self, channel: str) -> None:
        """The layer never reports a subscription that has died, so a worker checks that it can hear itself."""
        self._unheard_pings = 0
        while self._unheard_pings < _MAX_UNHEARD_PINGS:
            self._unheard_pings += 1
            async with asyncio.timeout(_SEND_SECONDS):
                await self._layer.send(channel, _PING)
            await asyncio.sleep(_PING_SECONDS)
        raise TimeoutError

    async def _receive_on(self, channel: str) -> None:
        while True:
            try:
                self._deliver(await self._layer.receive(channel))
            except Exception as error:  # one bad message must not cost the ones behind it
                logger.warning("An event from another worker was dropped: %s", type(error).__name__)

    def _deliver(self, message: Json) -> None:
        if message == _PING:
            if self.is_away:
                logger.info("Redis is back.")
            self._unheard_pings, self.is_away = 0, False
            self.listening.set()
        elif message["origin"] != self.worker and (handler := self._handlers.get(message["type"])):
            fields = message["fields"]
            handler(**(wire.decode(fields) if isinstance(fields, bytes) else fields))
