"""An upstream server's settings, which an entry of the library shares."""

from collections.abc import Callable
from enum import StrEnum
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models

from routerapp.catalog.options import Level
from routerapp.core.personal import is_mentioned
from routerapp.core.setting import Kind
from tenants.fields import EncryptedTextField, VerbatimJSONField
from tenants.models.base import choices
from tenants.setting import names_of, setting
from tenants.validators import (
    CLIENT_FEATURES,
    validate_auth_params,
    validate_certificates,
    validate_client_features,
    validate_name,
    validate_patterns,
    validate_resource,
    validate_strings,
    validate_text,
)

_TIMEOUT_RANGE = [MinValueValidator(0.1), MaxValueValidator(86_400)]


def _text(
    label: str | None = None, help: str = "", check: Callable[[str], None] | None = None
) -> "models.TextField[str, str]":
    validators = [validate_text, check] if check else [validate_text]
    return models.TextField(label, blank=True, validators=validators, help_text=help)


def _switch(default: bool, help: str, label: str | None = None) -> "models.BooleanField[bool, bool]":
    return models.BooleanField(label, default=default, help_text=help)


def _list(label: str | None = None, help: str = "") -> "models.JSONField[Any, Any]":
    return models.JSONField(label, default=list, blank=True, validators=[validate_strings], help_text=help)


def _globs(label: str | None = None, help: str = "") -> "models.JSONField[Any, Any]":
    return models.JSONField(label, default=list, blank=True, validators=[validate_patterns], help_text=help)


class AbstractServer(models.Model):
    class Transport(models.TextChoices):
        STDIO = "stdio", "stdio (a command)"
        HTTP = "http", "Streamable HTTP"
        SSE = "sse", "HTTP+SSE (old)"

    class Protocol(models.TextChoices):
        AUTO = "auto"
        HANDSHAKE = "handshake"
        STATELESS = "stateless"

    class Isolation(models.TextChoices):
        TENANT = "tenant", "One connection for the tenant"
        KEY = "key", "One connection for each key"
        PERSON = "person", "One connection for each person and each service key"

    class Grant(models.TextChoices):
        AUTHORIZATION_CODE = "authorization_code"
        CLIENT_CREDENTIALS = "client_credentials"

    class ClientAuth(models.TextChoices):
        BASIC = "client_secret_basic", "Basic header"
        POST = "client_secret_post", "Request body"

    class Section(StrEnum):
        SERVER = "Server"
        CONNECTION = "Connection"
        SANDBOX = "Sandbox"
        FILTER = "Filter"
        LISTING = "How agents see its tools"
        GUARDS = "Guard rails"
        OAUTH = "OAuth"
        CERTIFICATES = "Certificates"
        ADVANCED = "Timeouts and protocol"

    name = setting(models.CharField(max_length=32, validators=[validate_name]), Section.SERVER, flags=())
    description = setting(_text(help="Tells the model what this server is for."), Section.SERVER)
    enabled = setting(
        _switch(True, "A disabled server is never started for a client."),
        Section.SERVER,
        flags=("--enabled/--disabled",),
    )

    _connection = partial(setting, section=Section.CONNECTION, connection=True)
    transport = _connection(
        models.CharField(max_length=8, choices=Transport, default=Transport.HTTP),
        cli_note="Follows from the URL or command.",
    )
    url = _connection(_text("URL"), kind=Kind.URL, only_for="url", flags=())
    command = _connection(_text(), only_for="command", flags=())
    args = _connection(_list("arguments"), kind=Kind.TEXTS, only_for="command", flags=())
    host_access = _connection(
        _switch(False, "May run a command, expand ${VAR} and reach private addresses. Only an operator grants it."),
        cli_note="`add` turns it on.",
    )

    _sandbox = partial(setting, section=Section.SANDBOX, connection=True, only_for="command")
    sandbox = _sandbox(
        _switch(False, "Run the command with only the system's programs, a home of its own and the paths below.")
    )
    read_paths = _sandbox(
        _list(help="The absolute paths that a sandboxed server may read."), kind=Kind.FOLDERS, flags=("--read-path",)
    )
    write_paths = _sandbox(
        _list(help="The absolute paths that a sandboxed server may read and change."),
        kind=Kind.FOLDERS,
        flags=("--write-path",),
    )
    network = _sandbox(
        _switch(True, "On, a sandboxed server shares the host's network, loopback included. Off, it has none.")
    )

    allowed_tools = setting(
        models.JSONField(
            null=True,
            blank=True,
            validators=[validate_patterns],
            help_text="Expose only these tools. Unset exposes every tool.",
        ),
        Section.FILTER,
        kind=Kind.GLOBS,
    )
    disabled_tools = setting(
        _globs(help="Hide these tools, even if they are allowed."), Section.FILTER, kind=Kind.GLOBS
    )

    compression_level = setting(
        models.CharField(
            max_length=8,
            choices=choices(Level),
            blank=True,
            help_text="From max (names only) to low (full descriptions). Without one, the catalog budget decides.",
        ),
        Section.LISTING,
    )
    direct_tools = setting(
        _globs(help="List these as tools of their own, so they need no look-up."), Section.LISTING, kind=Kind.GLOBS
    )
    prefix = setting(
        models.CharField(
            max_length=32,
            null=True,
            blank=True,
            validators=[validate_name],
            help_text="Starts the names of flat and direct tools, prompts and resources. Unset is the server's name.",
        ),
        Section.LISTING,
        cli_note="'' gives none.",
    )

    approval_tools = setting(
        _globs("tools that need approval", "Hold calls to these until an admin approves."),
        Section.GUARDS,
        kind=Kind.GLOBS,
    )
    read_only_tools = setting(
        _globs("read-only tools", "Read-only keys get these, beside those that the server marks."),
        Section.GUARDS,
        kind=Kind.GLOBS,
    )
    pin_tools = setting(_switch(False, "Withhold a new or changed tool until an admin accepts it."), Section.GUARDS)
    validate = setting(
        _switch(True, "Check a call's arguments against the tool's schema before forwarding it.", "validate arguments"),
        Section.GUARDS,
    )

    _oauth = partial(setting, section=Section.OAUTH, connection=True, only_for="url")
    personal = _oauth(_switch(False, "Each person signs in to this server with OAuth, and calls it as themselves."))
    oauth_grant = _oauth(
        models.CharField(
            "OAuth grant",
            max_length=32,
            choices=Grant,
            blank=True,
            help_text="A client ID alone implies authorization_code.",
        )
    )
    client_id = _oauth(_text("client ID", "Of a client that is already registered."))
    client_secret = _oauth(
        EncryptedTextField(blank=True, validators=[validate_text], help_text="Stored encrypted."),
        cli_note="'${VAR}' keeps it out of the shell's history.",
    )
    scope = _oauth(_text(help="OAuth scopes, separated by spaces."))
    token_url = _oauth(_text("token URL", "The token endpoint, if it is not to be discovered."), kind=Kind.URL)
    issuer = _oauth(_text(help="The authorization server, if it is not to be discovered."), kind=Kind.URL)
    client_auth = _oauth(
        models.CharField(
            "client authentication",
            max_length=32,
            choices=ClientAuth,
            blank=True,
            help_text="How the client secret is sent.",
        )
    )
    send_resource = _oauth(_switch(True, "Turn off for a provider that refuses the resource parameter, such as Entra."))
    resource = _oauth(
        _text(
            help="What tokens are requested for, if it is not the server's URL, such as api://my-app.",
            check=validate_resource,
        ),
        metavar="URI",
    )
    auth_params = _oauth(
        VerbatimJSONField(
            "authorization parameters",
            default=dict,
            blank=True,
            validators=[validate_auth_params],
            help_text="Extra parameters for the provider's sign-in page, such as access_type=offline.",
        ),
        kind=Kind.PAIRS,
        flags=("--auth-param",),
    )
    lenient_issuer = _oauth(
        _switch(False, "Accept a provider whose metadata or redirect does not name the expected issuer.")
    )
    redirect_uri = _oauth(_text("redirect URI", "For `toolcrib login`, if already registered."), kind=Kind.URL)
    callback_port = _oauth(
        models.PositiveIntegerField(
            null=True, blank=True, validators=[MaxValueValidator(65_535)], help_text="For `toolcrib login`."
        ),
        kind=Kind.PORT,
        flags=("-p", "--port", "--callback-port"),
    )

    _pem = partial(setting, section=Section.CERTIFICATES, kind=Kind.PEM, connection=True, only_for="url")
    ca_cert = _pem(
        _text("CA certificate", "The authority that signed the server's certificate, as PEM.", validate_certificates)
    )
    client_cert = _pem(
        _text(
            "client certificate",
            "For mutual TLS, as PEM. Any intermediate certificates follow it.",
            validate_certificates,
        )
    )
    client_key = _pem(
        EncryptedTextField(
            blank=True,
            validators=[validate_text],
            help_text="The client certificate's private key, as PEM with no passphrase. Stored encrypted.",
        )
    )

    _advanced = partial(setting, section=Section.ADVANCED, connection=True)
    connect_timeout = _advanced(
        models.FloatField(default=30, validators=_TIMEOUT_RANGE, help_text="In seconds."), metavar="SECONDS"
    )
    call_timeout = _advanced(
        models.FloatField(default=300, validators=_TIMEOUT_RANGE, help_text="In seconds."), metavar="SECONDS"
    )
    protocol = _advanced(models.CharField(max_length=16, choices=Protocol, default=Protocol.AUTO))
    isolation = _advanced(
        models.CharField(
            max_length=16, choices=Isolation, default=Isolation.TENANT, help_text="Who shares a connection."
        )
    )
    cwd = _advanced(
        _text("working folder", "The folder that the command runs in."), kind=Kind.FOLDER, only_for="command"
    )
    roots = _advanced(
        _list(help="The absolute folders that the server is given when it asks for roots. Needs host access."),
        kind=Kind.FOLDERS,
        flags=("--root",),
    )
    client_features = _advanced(
        models.JSONField(
            null=True,
            blank=True,
            validators=[validate_client_features],
            help_text="Which of elicitation, sampling and roots the server is told that its client supports.",
        ),
        kind=Kind.WORDS,
        choices=CLIENT_FEATURES,
    )

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        if problems := self._problems():
            raise ValidationError(problems)

    def _problems(self) -> dict[str, str]:
        problems = self._command_problems() if self.transport == self.Transport.STDIO else self._url_problems()
        return problems | self._folder_problems() | self._client_key_problems() | self._personal_problems()

    def _personal_problems(self) -> dict[str, str]:
        problems = {
            name: "${personal:NAME} may stand only in the value of a header or of an environment variable."
            for name in names_of(type(self), connection=True)
            if is_mentioned(str(getattr(self, name)))
        }
        if self.personal and self.transport == self.Transport.STDIO:
            problems["personal"] = "Only an HTTP server has a sign-in. Put ${personal:NAME} in a variable instead."
        elif self.personal and self.oauth_grant == self.Grant.CLIENT_CREDENTIALS:
            problems["personal"] = "With the client credentials grant nobody signs in, so it cannot be personal."
        return problems

    def _command_problems(self) -> dict[str, str]:
        if not self.host_access:
            return {"transport": "Only a server with host access, which an operator grants, may run a command."}
        return {} if self.command.strip() else {"command": "A stdio server needs a command."}

    def _url_problems(self) -> dict[str, str]:
        problems = {
            name: "Give an http:// or https:// URL."
            for name in names_of(type(self), kind=Kind.URL)
            if (getattr(self, name) or name == "url") and not self._is_url(getattr(self, name))
        }
        if self.oauth_grant == self.Grant.CLIENT_CREDENTIALS and not self.client_id:
            problems["client_id"] = "The client credentials grant needs a client ID."
        return problems

    def _folder_problems(self) -> dict[str, str]:
        if self.roots and not self.host_access:
            return {"roots": "Only a server with host access, which an operator grants, may be given roots."}
        return {
            name: f"{folder!r} is not an absolute path."
            for name in names_of(type(self), kind=Kind.FOLDERS)
            for folder in getattr(self, name) or ()
            if not folder.startswith(("/", "${"))
        }

    def _client_key_problems(self) -> dict[str, str]:
        if self.client_key and not self.client_cert:
            return {"client_cert": "A client key needs its certificate."}
        if self.client_cert and not self.client_key:
            return {"client_key": "A client certificate needs its private key."}
        if not self.client_key or (self.host_access and self.client_key.startswith("${")):
            return {}
        try:
            # Only the public half is used here, and checking a large RSA key's primes takes seconds.
            key = load_pem_private_key(self.client_key.encode("ascii"), None, unsafe_skip_rsa_key_validation=True)
        except TypeError:
            return {"client_key": "The key has a passphrase. Remove it with `openssl pkey`."}
        except (ValueError, UnsupportedAlgorithm):
            return {"client_key": "Give a private key as PEM: -----BEGIN PRIVATE KEY----- and so on."}
        try:
            certified = x509.load_pem_x509_certificate(self.client_cert.encode()).public_key()
        except (ValueError, UnsupportedAlgorithm, x509.InvalidVersion):
            return {"client_cert": "Its public key cannot be read."}
        return {} if key.public_key() == certified else {"client_key": "This is not the key of the client certificate."}

    def _is_url(self, text: str) -> bool:
        if self.host_access and "${" in text:
            return True
        try:
            url = urlsplit(text)
            return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0 and text.split() == [text]
        except ValueError:
            return False
