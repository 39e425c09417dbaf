"""Re-encrypts every stored secret with the newest key. Each is readable at every moment, so it may be interrupted."""

from dataclasses import dataclass
from typing import Any

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.conf import settings
from django.db import transaction

from routerapp.control.actor import Actor
from routerapp.control.records.history import record
from routerapp.store.accounts import disconnect_account
from tenants import keyring
from tenants.encryption import decrypt
from tenants.fields import EncryptedColumn, encrypted_columns
from tenants.models import Account, Credential, LibraryEntry, Server
from tenants.revisions import touch_server


@dataclass(frozen=True)
class Rotation:
    rewritten: int
    discarded: int
    made_key: bool


def rotate_secrets(actor: Actor, discard_unreadable: bool = False) -> Rotation:
    """Makes a new key unless the operator supplies the keys. One unreadable secret stops it before any change."""
    actor.require_operator("rotate the encryption key")
    discarded = _discard_unreadable() if discard_unreadable else 0
    for column in encrypted_columns():
        for batch in column.batches():
            for _, ciphertext in batch:
                decrypt(ciphertext)
    made_key = not settings.TOOLCRIB_ENCRYPTION_KEYS
    if made_key:
        keyring.generate_next_key()
    rewritten = 0
    # A write that began before the new key existed may be committed after a pass has read its row.
    while count := sum(_rewrite(column, batch) for column in encrypted_columns() for batch in column.batches()):
        rewritten += count
    record(actor, None, "rotate", "secrets", "encryption key", {"discarded": discarded} if discarded else None)
    return Rotation(rewritten, discarded, made_key)


@transaction.atomic
def _rewrite(column: EncryptedColumn, batch: list[tuple[Any, str]]) -> int:
    keys = keyring.current_keys()
    stale = [(pk, old) for pk, old in batch if not _readable(keys[:1], old)]
    return sum(column.replace(pk, old, MultiFernet(keys).rotate(old).decode()) for pk, old in stale)


@transaction.atomic
def _discard_unreadable() -> int:
    keys = keyring.current_keys()
    discarded = sum(
        column.replace(pk, ciphertext, "")
        for column in encrypted_columns()
        for batch in column.batches()
        for pk, ciphertext in batch
        if not _readable(keys, ciphertext)
    )
    if discarded:
        Credential.objects.filter(value="").delete()
        for account in Account.objects.connected().filter(pasted="").exclude(credentials__kind="tokens"):
            disconnect_account(account)
        for model in (Server, LibraryEntry):
            model.objects.filter(client_key="").update(client_cert="")
        for server_id in Server.objects.values_list("pk", flat=True):
            touch_server(server_id)
    return discarded


def _readable(keys: list[Fernet], ciphertext: str) -> bool:
    try:
        return bool(keys) and MultiFernet(keys).decrypt(ciphertext.encode()) is not None
    except InvalidToken:
        return False
