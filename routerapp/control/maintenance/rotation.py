"""Re-encrypts every stored secret with the newest key. Each is readable at every moment, so it may be interrupted."""

from dataclasses import dataclass
from typing import Any

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.conf import settings
from django.db import transaction

from routerapp.control.actor import Actor
from routerapp.control.records.history import record
from routerapp.core.masking.settings import URL_FIELDS
from routerapp.store.accounts import disconnect_account
from routerapp.store.chain.head import BrokenHeadError, Head
from routerapp.store.chain.resuming import reseal_changes, resume_chain
from tenants import keyring
from tenants.encryption import decrypt
from tenants.fields import EncryptedColumn, encrypted_columns
from tenants.models import Account, Change, Credential, LibraryEntry, Server
from tenants.revisions import touch_server


@dataclass(frozen=True)
class Rotation:
    rewritten: int
    discarded: int
    made_key: bool
    # The servers whose URL or arguments were discarded, as TENANT/NAME.
    disabled: list[str]


def rotate_secrets(actor: Actor, discard_unreadable: bool = False) -> Rotation:
    """Makes a new key unless the operator supplies the keys. One unreadable secret stops it before any change."""
    actor.require_operator("rotate the encryption key")
    discarded, disabled = _discard_unreadable(actor) if discard_unreadable else (0, [])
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
    return Rotation(rewritten, discarded, made_key, disabled)


@transaction.atomic
def _rewrite(column: EncryptedColumn, batch: list[tuple[Any, str]]) -> int:
    keys = keyring.current_keys()
    stale = [(pk, old) for pk, old in batch if not _readable(keys[:1], old)]
    return sum(column.replace(pk, old, MultiFernet(keys).rotate(old).decode()) for pk, old in stale)


@transaction.atomic
def _discard_unreadable(actor: Actor) -> tuple[int, list[str]]:
    keys = keyring.current_keys()
    _keep_chain(actor, keys)
    disabled = _disable_unreadable(keys)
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
    return discarded, disabled


def _keep_chain(actor: Actor, keys: list[Fernet]) -> None:
    """The history says wherever the chain takes something on trust."""
    try:
        Head.read()
    except BrokenHeadError:
        resume_chain()
        record(actor, None, "resume", "chain", "audit log")
    if erased := [
        pk for pk, ciphertext in EncryptedColumn(Change, "details").rows() if not _readable(keys, ciphertext)
    ]:
        reseal_changes(erased)
        record(actor, None, "reseal", "chain", "history", {"entries": {"old": None, "new": erased}})


def _disable_unreadable(keys: list[Fernet]) -> list[str]:
    """A command must not run without its arguments, one of which may be what confines it."""
    columns = [EncryptedColumn(Server, name) for name in ("args", *URL_FIELDS)]
    ids = {pk for column in columns for pk, ciphertext in column.rows() if not _readable(keys, ciphertext)}
    servers = Server.objects.filter(pk__in=ids)
    servers.update(enabled=False)
    return [f"{slug}/{name}" for slug, name in servers.values_list("tenant__slug", "name")]


def _readable(keys: list[Fernet], ciphertext: str) -> bool:
    try:
        return bool(keys) and MultiFernet(keys).decrypt(ciphertext.encode()) is not None
    except InvalidToken:
        return False
