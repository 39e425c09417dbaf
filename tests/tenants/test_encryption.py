import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography.fernet import Fernet
from django.db import transaction

from tenants import keyring
from tenants.encryption import EncryptionKeyError, decrypt, encrypt
from tenants.fields import encrypted_columns
from tenants.models import Header, Server, Tenant


@pytest.fixture
def server(db, settings, tmp_path):
    settings.TOOLCRIB_HOME = tmp_path
    return Server.objects.create(tenant=Tenant.objects.create(slug="acme"), name="crm")


def ciphertext():
    return [text for column in encrypted_columns() for _, text in column.rows()]


@pytest.mark.parametrize("text", ["plain", "naïve \0 \ud800"])
def test_any_text_comes_back(server, text):
    assert decrypt(encrypt(text)) == text


def test_every_way_of_writing_a_secret_encrypts_it(server):
    rows = Header.objects.bulk_create(Header(server=server, name=name, value="hunter2") for name in "abc")
    rows[0].value = "hunter3"
    Header.objects.bulk_update(rows[:1], ["value"])
    Header.objects.filter(name="b").update(value="hunter4")
    assert [decrypt(text) for text in ciphertext()] == ["hunter3", "hunter4", "hunter2"]


def test_writers_that_start_together_agree_on_one_private_key(server):
    def first_key(_):
        keyring.generate_first_key()
        return keyring.key_file().read_text()

    with ThreadPoolExecutor(8) as threads:
        (only,) = set(threads.map(first_key, range(8)))
    assert len(only.split()) == 1
    assert stat.S_IMODE(keyring.key_file().stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (None, "key is missing"),
        (b"", "key is missing"),
        (Fernet.generate_key(), "No encryption key in"),
        (b"\xffpassword", "not an encryption key"),
    ],
    ids=["missing", "empty", "wrong", "malformed"],
)
def test_without_the_right_key_nothing_is_read_written_or_generated(server, content, complaint):
    Header.objects.create(server=server, name="a", value="hunter2")
    path, stored = keyring.key_file(), ciphertext()
    key = path.read_bytes()
    path.unlink() if content is None else path.write_bytes(content)

    for attempt in (
        Header.objects.get,
        lambda: Header.objects.update(value="other"),
        lambda: Server.objects.create(tenant=server.tenant, name="erp", client_secret="other"),
    ):
        with pytest.raises(EncryptionKeyError, match=complaint), transaction.atomic():
            attempt()

    assert ciphertext() == stored
    assert (path.read_bytes() if path.exists() else None) == content
    path.write_bytes(b"\xef\xbb\xbf" + key.strip() + b"\r\n")
    assert Header.objects.get().value == "hunter2"


def test_the_first_given_key_encrypts_and_all_decrypt(server, settings):
    old, new = Fernet.generate_key().decode(), Fernet.generate_key().decode()
    settings.TOOLCRIB_ENCRYPTION_KEYS = [old]
    earlier = encrypt("earlier")
    settings.TOOLCRIB_ENCRYPTION_KEYS = [new, old]
    assert (decrypt(earlier), Fernet(new).decrypt(encrypt("later"))) == ("earlier", b"later")
    assert not keyring.key_file().exists()
