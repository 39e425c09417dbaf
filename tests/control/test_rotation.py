import pytest
from cryptography.fernet import Fernet
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied

from routerapp.control.actor import Actor
from routerapp.control.maintenance.rotation import rotate_secrets
from tenants import keyring
from tenants.encryption import EncryptionKeyError
from tenants.fields import EncryptedColumn, encrypted_columns
from tenants.models import Credential, EnvironmentValue, Header, Server, Tenant

OPERATOR = Actor("operator", "cli")
SECRETS = ["client", "header", "token", *map(str, range(250))]


@pytest.fixture(autouse=True)
def server(db, settings, tmp_path):
    settings.TOOLCRIB_HOME = tmp_path
    server = Server.objects.create(tenant=Tenant.objects.create(slug="acme"), name="crm", client_secret="client")
    Header.objects.create(server=server, name="a", value="header")
    Credential.objects.create(server=server, kind="tokens", key="k", value="token")
    EnvironmentValue.objects.bulk_create(EnvironmentValue(server=server, name=n, value=n) for n in SECRETS[3:])
    return server


def secrets():
    values = [row.value for model in (Header, Credential, EnvironmentValue) for row in model.objects.all()]
    return [Server.objects.get().client_secret, *values]


def ciphertext():
    return [text for column in encrypted_columns() for _, text in column.rows()]


def keep_only_the_newest_key():
    keyring.key_file().write_text(keyring.key_file().read_text().split()[0])


def before_each_write(monkeypatch, action):
    replace = EncryptedColumn.replace

    def hooked(column, *args):
        action(column)
        return replace(column, *args)

    monkeypatch.setattr(EncryptedColumn, "replace", hooked)


def test_afterwards_the_new_key_alone_reads_everything():
    old = keyring.key_file().read_text()
    assert rotate_secrets(OPERATOR).rewritten == len(SECRETS)
    assert keyring.key_file().read_text().endswith(f"\n{old}")
    keep_only_the_newest_key()
    assert secrets() == SECRETS


def test_given_keys_are_used_as_they_are(settings):
    new, old = Fernet.generate_key().decode(), keyring.key_file().read_text().strip()
    settings.TOOLCRIB_ENCRYPTION_KEYS = [new, old]
    assert not rotate_secrets(OPERATOR).made_key
    assert rotate_secrets(OPERATOR).rewritten == 0
    settings.TOOLCRIB_ENCRYPTION_KEYS = [new]
    assert secrets() == SECRETS


def test_an_interrupted_rotation_loses_nothing_and_can_be_run_again(monkeypatch):
    before, writes = ciphertext(), iter(range(230))

    def interrupt(column):
        if next(writes, None) is None:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        before_each_write(patch, interrupt)
        with pytest.raises(KeyboardInterrupt):
            rotate_secrets(OPERATOR)
    assert 0 < len(set(before) & set(ciphertext())) < len(before)
    assert secrets() == SECRETS
    rotate_secrets(OPERATOR)
    keep_only_the_newest_key()
    assert secrets() == SECRETS


def test_a_token_that_is_refreshed_meanwhile_is_not_overwritten(monkeypatch):
    before_each_write(monkeypatch, lambda column: column.model is Credential and Credential.objects.update(value="new"))
    rotate_secrets(OPERATOR)
    assert Credential.objects.get().value == "new"


def test_one_unreadable_secret_stops_it_before_any_change_unless_it_may_be_discarded():
    column = EncryptedColumn(Header, "value")
    column.replace(*column.rows().get(), Fernet(Fernet.generate_key()).encrypt(b"foreign").decode())
    before = ciphertext(), keyring.key_file().read_text()
    with pytest.raises(EncryptionKeyError, match="--discard-unreadable"):
        rotate_secrets(OPERATOR)
    assert (ciphertext(), keyring.key_file().read_text()) == before
    assert rotate_secrets(OPERATOR, discard_unreadable=True).discarded == 1
    assert secrets() == ["client", "", *SECRETS[2:]]


def test_a_lost_key_can_be_given_up(server):
    keyring.key_file().unlink()
    assert rotate_secrets(OPERATOR, discard_unreadable=True).discarded == len(SECRETS)
    assert not Credential.objects.exists()
    Header.objects.update(value="entered again")
    assert Header.objects.get().value == "entered again"


def test_only_an_operator_may_rotate():
    with pytest.raises(PermissionDenied):
        rotate_secrets(Actor.of(User.objects.create(username="ada"), "api"))
