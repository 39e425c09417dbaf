"""Signatures that the database's contents are not enough to make.

Each is made with both the secret key and the newest encryption key, and holds if either part does. So one key at a time
can be rotated or lost.
"""

import hashlib
import hmac
import os
import random
import time
from datetime import datetime
from functools import lru_cache
from typing import Any

from django.conf import settings
from django.db import models

from tenants import keyring

_PART = 24
NONCE_LENGTH = 16
# Nonces need only differ, and asking the system for each would give up the interpreter's lock.
_nonces = random.Random()
os.register_at_fork(after_in_child=_nonces.seed)


class Signer:
    def __init__(self) -> None:
        texts = [settings.SECRET_KEY, *keyring.key_texts()]
        keys = [hmac.digest(text.encode(), b"toolcrib.record", "sha256") for text in texts]
        self._macs = [hashlib.blake2b(key=key, digest_size=_PART // 2) for key in keys]

    def sign(self, message: str) -> str:
        data, signature = message.encode(), ""
        for mac in self._macs[:2]:
            signature += _part(mac, data)
        return signature

    def has_signed(self, message: str, signature: str) -> bool:
        if not signature.isascii():
            return False
        data = message.encode()
        for mac in self._macs:
            part = _part(mac, data)
            if hmac.compare_digest(part, signature[:_PART]) or hmac.compare_digest(part, signature[_PART:]):
                return True
        return False

    def stamp(self, moment: datetime) -> str:
        """Shows that toolcrib wrote a row of this time. The nonce tells a copy from another row of the same time."""
        nonce = _nonces.randbytes(NONCE_LENGTH // 2).hex()
        return nonce + self.sign(f"stamp {nonce} {round(moment.timestamp() * 1e6)}")

    def has_stamped(self, microseconds: int, stamp: object) -> bool:
        if not isinstance(stamp, str):
            return False
        return self.has_signed(f"stamp {stamp[:NONCE_LENGTH]} {microseconds}", stamp[NONCE_LENGTH:])


def recent_signer() -> Signer:
    """For the call's path, which cannot read the key file each time."""
    return _signer_of(int(time.monotonic()))


@lru_cache(maxsize=1)
def _signer_of(second: int) -> Signer:
    return Signer()


def _part(mac: "hashlib.blake2b", data: bytes) -> str:
    mac = mac.copy()
    mac.update(data)
    return mac.hexdigest()


class StampField(models.TextField[str | None, str | None]):
    """Stamps a new row's `time`."""

    def pre_save(self, model_instance: Any, add: bool) -> Any:
        if add:
            setattr(model_instance, self.attname, Signer().stamp(model_instance.time))
        return super().pre_save(model_instance, add)
