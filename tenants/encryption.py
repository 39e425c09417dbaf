"""Secrets at rest. The first key encrypts, and all of them decrypt."""

from cryptography.fernet import InvalidToken, MultiFernet

from tenants import keyring
from tenants.keyring import EncryptionKeyError

__all__ = ["EncryptionKeyError", "decrypt", "encrypt"]

_RECOVERY = "If it is lost, `toolcrib rotate-secrets --discard-unreadable` erases those secrets."


def encrypt(text: str) -> str:
    if not keyring.current_keys():
        keyring.generate_first_key()
    return keyring.current_keys()[0].encrypt(text.encode("utf-8", "surrogatepass")).decode()


def decrypt(ciphertext: str) -> str:
    keys = keyring.current_keys()
    if not keys:
        raise EncryptionKeyError(
            f"The database holds encrypted secrets, but the encryption key is missing. Restore {keyring.key_file()} "
            f"or set TOOLCRIB_ENCRYPTION_KEYS. {_RECOVERY}"
        )
    try:
        return MultiFernet(keys).decrypt(ciphertext.encode()).decode("utf-8", "surrogatepass")
    except InvalidToken:
        raise EncryptionKeyError(
            f"No encryption key in {keyring.source()} decrypts the stored secrets. "
            f"Put back the key that they were encrypted with. {_RECOVERY}"
        ) from None
