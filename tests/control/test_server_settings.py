"""Validation, roots, client features, certificates and OAuth parameters, through each way of setting them."""

import json
from datetime import UTC, datetime

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied, ValidationError

from routerapp.admin.base import page_url
from routerapp.control.access.tokens import add_token
from routerapp.control.actor import Actor
from routerapp.control.importing import export_config, import_config
from routerapp.control.importing.merging import stored_settings
from routerapp.control.maintenance.rotation import rotate_secrets
from routerapp.control.servers.changes import save_server
from routerapp.store.specs import spec_of
from routerapp.upstream.spec import Host
from routerapp.upstream.variables import expand
from tenants.fields import EncryptedColumn
from tenants.models import Change, Membership, Server, Tenant
from tests.admin.forms import errors_of, submit
from tests.api.world import Caller
from tests.control.importing.samples import read

OPERATOR = Actor.cli()
URL = "https://example.com/mcp"


def pem_of(key, passphrase=None):
    cipher = serialization.BestAvailableEncryption(passphrase) if passphrase else serialization.NoEncryption()
    return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, cipher).decode()


def certificate_of(key):
    name, time = x509.Name.from_rfc4514_string("CN=test"), datetime(2026, 1, 1, tzinfo=UTC)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, time, time).sign(key, None)
    return certificate.public_bytes(serialization.Encoding.PEM).decode()


OURS, ANOTHER = (Ed25519PrivateKey.from_private_bytes(bytes([byte]) * 32) for byte in (1, 2))
KEY, CERTIFICATE = pem_of(OURS), certificate_of(OURS)
KEY_LINE = KEY.splitlines()[1]
SETTINGS = {
    **{"validate": False, "roots": ["/srv/a", "/srv/b"], "client_features": []},
    **{"ca_cert": certificate_of(ANOTHER), "client_cert": CERTIFICATE, "client_key": KEY},
    **{"auth_params": {"prompt": "consent", "a": "b=c"}, "resource": "api://shop", "lenient_issuer": True},
}
SHOWN = SETTINGS | {"client_key": "********"}


@pytest.fixture
def server(db):
    server = Server(tenant=Tenant.objects.create(slug="team"))
    save_server(OPERATOR, server, {"name": "one", "url": URL, "host_access": True, **SETTINGS})
    return server


@pytest.fixture
def root(db):
    return User.objects.create(username="root", is_superuser=True, is_staff=True)


def ours(settings):
    return {name: settings[name] for name in SETTINGS}


def test_the_settings_reach_the_upstream_client(server):
    save_server(OPERATOR, server, {"client_id": "app"})

    spec = spec_of(server)

    assert (spec.roots, spec.client_features) == (("/srv/a", "/srv/b"), ())
    assert (spec.ca_cert, spec.client_cert, spec.client_key) == (SETTINGS["ca_cert"], CERTIFICATE, KEY)
    assert (spec.oauth.auth_params["a"], spec.oauth.resource, spec.oauth.lenient_issuer) == ("b=c", "api://shop", True)
    assert KEY_LINE not in repr(spec)


def test_a_root_and_the_key_may_be_variables(server, monkeypatch):
    monkeypatch.setenv("KEY", KEY)
    save_server(OPERATOR, server, {"client_key": "${KEY}", "roots": ["${NO_SUCH_FOLDER:-/srv}/a"]})

    spec = expand(spec_of(server), Host())

    assert (spec.client_key, spec.roots) == (KEY, ("/srv/a",))


@pytest.mark.parametrize(
    ("changes", "field", "cause"),
    [
        ({"roots": ["notes"]}, "roots", "not an absolute path"),
        ({"host_access": False}, "roots", "host access"),
        ({"client_features": ["tasks"]}, "client_features", "not one of"),
        ({"ca_cert": "/etc/ca.pem"}, "ca_cert", "as PEM"),
        ({"client_cert": CERTIFICATE + KEY}, "client_cert", "holds a private key"),
        ({"client_cert": ""}, "client_cert", "needs its certificate"),
        ({"client_key": ""}, "client_key", "needs its private key"),
        ({"client_key": KEY[:50]}, "client_key", "as PEM"),
        ({"client_key": pem_of(ANOTHER)}, "client_key", "not the key of"),
        ({"client_key": pem_of(OURS, b"phrase")}, "client_key", "passphrase"),
        *(({"auth_params": {name: "x"}}, "auth_params", "signing in sets it") for name in ("state", "Redirect_URI")),
        ({"auth_params": {"a&state": "x"}}, "auth_params", "only letters"),
        ({"auth_params": {"max_age": 1}}, "auth_params", "to a string"),
        ({"resource": "shop"}, "resource", "absolute URI"),
    ],
    ids=range(15),
)
def test_a_bad_value_is_refused_with_its_cause(server, changes, field, cause):
    with pytest.raises(ValidationError) as refusal:
        save_server(OPERATOR, server, changes)

    assert cause in " ".join(refusal.value.message_dict[field])
    assert KEY_LINE not in str(refusal.value)


def test_a_tenants_admin_switches_validation_without_reconnecting_but_gives_no_roots(server):
    user = User.objects.create(username="ada")
    Membership.objects.create(tenant=server.tenant, user=user, role="admin")
    revision = server.revision

    save_server(Actor.of(user, "admin"), server, {"validate": True})

    assert (server.validate, server.revision) == (True, revision)
    with pytest.raises(PermissionDenied):
        save_server(Actor.of(user, "admin"), server, {"roots": ["/"]})


def test_the_key_is_stored_encrypted_is_rotated_and_stays_out_of_the_history(server):
    column = EncryptedColumn(Server, "client_key")
    _, before = column.rows().get()

    rotate_secrets(OPERATOR)

    assert KEY_LINE not in before + json.dumps(list(Change.objects.values_list("details")))
    assert column.rows().get()[1] != before
    assert Server.objects.get().client_key == KEY


def test_a_key_that_is_discarded_as_unreadable_takes_its_certificate_along(server):
    column = EncryptedColumn(Server, "client_key")
    column.replace(*column.rows().get(), "unreadable")

    rotate_secrets(OPERATOR, discard_unreadable=True)

    save_server(OPERATOR, server, {"enabled": False})
    assert (server.client_cert, server.client_key) == ("", "")


@pytest.mark.parametrize(
    "move",
    [
        lambda server, url: save_server(OPERATOR, server, {"url": url}),
        lambda server, url: (
            import_config(OPERATOR, server.tenant, read({"mcpServers": {"one": {"url": url}}})).warnings
        ),
    ],
    ids=["set", "import"],
)
def test_the_key_never_follows_the_server_to_another_origin(server, move):
    assert move(server, f"{URL}/v2") == []
    assert Server.objects.get().client_key == KEY

    assert "drops these secrets: client_key, client_cert" in move(server, "https://elsewhere.example.com/mcp")[0]
    assert (Server.objects.get().client_cert, Server.objects.get().client_key) == ("", "")


def test_an_export_carries_all_but_the_key(server):
    exported, other = export_config(server.tenant), Tenant.objects.create(slug="other")

    import_config(OPERATOR, other, read(exported, values={"one.client_key": KEY}))

    assert KEY_LINE not in json.dumps(exported)
    assert stored_settings(other.servers.get()) == stored_settings(server)
    assert import_config(OPERATOR, server.tenant, read(exported)).unchanged == ["one"]


def test_the_api_takes_the_settings_and_returns_them_without_the_key(server, root):
    api = Caller(add_token(OPERATOR, root, {"name": "test"})[1])

    added = api.ok("POST", "/tenants/team/servers", {"name": "two", "url": URL, "host_access": True, **SETTINGS})

    assert ours(added) == ours(api.get("/tenants/team/config")["servers"][1]) == SHOWN
    assert api.ok("PATCH", "/tenants/team/servers/two", added | {"validate": None})["validate"] is True
    assert Server.objects.get(name="two").client_key == KEY


def test_the_admin_edits_the_settings_and_never_shows_the_key(server, root, client):
    client.force_login(root)
    changes = Change.objects.count()
    assert "Saved the" in submit(client, server).text
    assert Change.objects.count() == changes
    assert KEY_LINE not in client.get(page_url(server)).text

    for typed in ({"client_cert": KEY}, {"auth_params": "offline"}):
        refused = submit(client, server, typed)
        assert list(errors_of(refused)) == list(typed)
        assert KEY_LINE not in refused.text

    pair = {"client_cert": certificate_of(ANOTHER), "client_key": pem_of(ANOTHER)}
    submit(client, server, pair, validate="on", roots="/a\r\n/b c", client_features="roots", auth_params="k=v=w")
    assert (server.validate, server.roots, server.client_features) == (True, ["/a", "/b c"], ["roots"])
    assert (server.auth_params, server.client_key) == ({"k": "v=w"}, pem_of(ANOTHER).strip())


def test_the_cli_reads_the_certificates_from_files(tenant, tmp_path):
    files = []
    for name in ("ca_cert", "client_cert", "client_key"):
        (tmp_path / name).write_text(SETTINGS[name])
        files += [f"--{name.replace('_', '-')}", tmp_path / name]
    oauth = ["--auth-param", "prompt=consent", "--auth-param", "a=b=c", "--resource", "api://shop", "--lenient-issuer"]
    tenant.cli("add", "one", "--disabled", "no-such-program")

    tenant.cli("set", "one", URL, "--no-validate", "--root", "/srv/a", "--root", "/srv/b", "--client-features", "")
    tenant.cli("set", "one", *files, *oauth)

    assert ours(tenant.json("get", "one")) == SHOWN
    assert ours(tenant.json("get", "one", "--reveal")) == SETTINGS
    tenant.cli("set", "one", "--client-features", "roots, sampling", "--unset", "root", "--unset", "validate")
    changed = {"client_features": ["roots", "sampling"], "roots": [], "validate": True}
    assert ours(tenant.json("get", "one")) == SHOWN | changed
