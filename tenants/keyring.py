"""Where the encryption keys come from: TOOLCRIB_ENCRYPTION_KEYS, or else a file in the home folder."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cryptography.fernet import Fernet
from django.conf import settings

from routerapp.core.errors import ToolcribError


class EncryptionKeyError(ToolcribError):
    pass


def key_file() -> Path:
    return Path(settings.TOOLCRIB_HOME) / "encryption.keys"


def source() -> str:
    return "TOOLCRIB_ENCRYPTION_KEYS" if settings.TOOLCRIB_ENCRYPTION_KEYS else str(key_file())


def key_texts() -> list[str]:
    return settings.TOOLCRIB_ENCRYPTION_KEYS or _read()


def current_keys() -> list[Fernet]:
    """Newest first. The file is read every time, so that a running gateway follows a rotation."""
    try:
        return [Fernet(key) for key in key_texts()]
    except ValueError:
        raise EncryptionKeyError(
            f"{source()} holds something that is not an encryption key. "
            "A key is 32 bytes in base64, as `openssl rand -base64 32` prints."
        ) from None


def generate_first_key() -> None:
    with _editing() as keys:
        if not keys:
            keys.append(Fernet.generate_key().decode())


def generate_next_key() -> None:
    """Older keys stay behind it: a write that is under way may still use one, and so does every earlier backup."""
    with _editing() as keys:
        keys.insert(0, Fernet.generate_key().decode())


def _read() -> list[str]:
    try:
        return key_file().read_text(encoding="utf-8-sig").replace(",", " ").split()
    except FileNotFoundError:
        return []
    except OSError as error:
        raise EncryptionKeyError(f"The encryption keys cannot be read: {error}") from None


@contextmanager
def _editing() -> Iterator[list[str]]:
    """One process edits at a time, and the file is on disk, whole, before anything is encrypted with it."""
    draft = key_file().with_suffix(".draft")
    folder = os.open(draft.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        keys = _read()
        yield keys
        draft.touch(mode=0o600)
        with draft.open("w") as file:
            file.writelines(f"{key}\n" for key in keys)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(key_file())
        os.fsync(folder)
    except OSError as error:
        raise EncryptionKeyError(f"A new encryption key cannot be saved: {error}") from None
    finally:
        os.close(folder)
