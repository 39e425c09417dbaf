"""An upstream server's settings, which an entry of the library shares."""

from collections.abc import Callable
from enum import StrEnum
from functools import partial

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models

from routerapp.catalog.options import Level
from routerapp.core.setting import Kind
from routerapp.core.text import origin_in
from tenants.fields import EncryptedTextField, SensitiveJSONField, VerbatimJSONField
from tenants.models.base import choices, strings, strings_or_unset, switch
from tenants.setting import setting
from tenants.validators import (
    CLIENT_FEATURES,
    validate_auth_params,
    validate_certificates,
    validate_client_features,
    validate_hosts,
    validate_name,
    validate_overrides,
    validate_patterns,
    validate_resource,
    validate_size,
    validate_strings,
    validate_text,
)

_TIMEOUT_RANGE = [MinValueValidator(0.1), MaxValueValidator(86_400)]


def _text(
    label: str | None = None, help: str = "", check: Callable[[str], None] | None = None
) -> "models.TextField[str, str]":
    validators = [validate_text, check] if check else [validate_text]
    return models.TextField(label, blank=True, validators=validators, help_text=help)


def _url(label: str | None = None, help: str = "") -> EncryptedTextField:
    return EncryptedTextField(label, blank=True, validators=[validate_text], help_text=help)


def _size(help: str) -> "models.CharField[str, str]":
    return models.CharField(max_length=16, default="2G", validators=[validate_size], help_text=help)


class AbstractServer(models.Model):
    class Transport(models.TextChoices):
        STDIO = "stdio", "stdio (a command)"
        HTTP = "http", "Streamable HTTP"
        SSE = "sse", "HTTP+SSE (old)"
        OPENAPI = "openapi", "OpenAPI (a REST API)"

    class Protocol(models.TextChoices):
        AUTO = "auto"
        HANDSHAKE = "handshake"
        STATELESS = "stateless"

    class Isolation(models.TextChoices):
        """From the widest to the narrowest."""

        TENANT = "tenant", "One connection for the tenant"
        AUTO = "auto", "One connection for each person, unless the server keeps no state"
        PERSON = "person", "One connection for each person and each service key"
        KEY = "key", "One connection for each key"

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
        switch(True, "A disabled server is never started for a client."),
        Section.SERVER,
        flags=("--enabled/--disabled",),
    )

    _connection = partial(setting, section=Section.CONNECTION, connection=True)
    transport = _connection(
        models.CharField(max_length=8, choices=Transport, default=Transport.HTTP),
        cli_note="Follows from the URL, the command or --openapi.",
    )
    openapi = _connection(
        _url("OpenAPI document", "The URL of a REST API's document, or with host access its file. JSON or YAML."),
        kind=Kind.URL,
        only_for="openapi",
        metavar="FILE|URL",
    )
    url = _connection(_url("URL"), kind=Kind.URL, only_for="url", flags=())
    command = _connection(_text(), only_for="command", flags=())
    args = _connection(
        SensitiveJSONField("arguments", default=list, blank=True, validators=[validate_strings]),
        kind=Kind.TEXTS,
        only_for="command",
        flags=(),
    )
    host_access = _connection(
        switch(False, "May run a command, expand ${VAR} and reach private addresses. Only an operator grants it."),
        cli_note="`add` turns it on.",
    )

    _sandbox = partial(setting, section=Section.SANDBOX, connection=True, only_for="command")
    sandbox = _sandbox(
        switch(
            True, "Run the command with only the system's programs, a home, the paths that it names and those below."
        )
    )
    read_paths = _sandbox(
        strings("The absolute paths that a sandboxed server may read."), kind=Kind.FOLDERS, flags=("--read-path",)
    )
    write_paths = _sandbox(
        strings("The absolute paths that a sandboxed server may read and change."),
        kind=Kind.FOLDERS,
        flags=("--write-path",),
    )
    tenant_folder = _sandbox(
        _text(help="At this path, a sandboxed server finds only a folder of its tenant's own, which it may change."),
        kind=Kind.FOLDER,
    )
    person_folder = _sandbox(
        _text(help="At this path, a sandboxed server finds only a folder of the calling person's own."),
        kind=Kind.FOLDER,
    )
    network = _sandbox(
        switch(True, "On, a sandboxed server reaches public web addresses and package registries. Off, nothing.")
    )
    allow_hosts = _sandbox(
        strings(
            "It then reaches only these and the registries. They may be private, or *.DOMAIN. "
            "The port is 443 unless given.",
            validate_hosts,
            "allowed hosts",
        ),
        kind=Kind.TEXTS,
        flags=("--allow-host",),
        metavar="HOST[:PORT]",
    )
    host_network = _sandbox(
        switch(False, "Unless it has allowed hosts, it reaches whatever the gateway can, loopback included.")
    )
    memory_limit = _sandbox(_size("A sandboxed server that uses more memory is stopped."), metavar="SIZE")
    disk_limit = _sandbox(_size("A sandboxed server with more in its home and /tmp is stopped."), metavar="SIZE")

    allowed_tools = setting(
        strings_or_unset("Expose only these tools. Unset exposes every tool.", validate_patterns),
        Section.FILTER,
        kind=Kind.GLOBS,
    )
    disabled_tools = setting(
        strings("Hide these tools, even if they are allowed.", validate_patterns), Section.FILTER, kind=Kind.GLOBS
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
        strings("List these as tools of their own, so they need no look-up.", validate_patterns),
        Section.LISTING,
        kind=Kind.GLOBS,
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
    overrides = setting(
        VerbatimJSONField(
            default=dict,
            blank=True,
            validators=[validate_overrides],
            help_text="Maps a tool to an object with its new name, its description and, under fixed, its arguments.",
        ),
        Section.LISTING,
        kind=Kind.OVERRIDES,
        flags=(),
    )

    approval_tools = setting(
        strings("Hold calls to these until an admin approves.", validate_patterns, "tools that need approval"),
        Section.GUARDS,
        kind=Kind.GLOBS,
    )
    read_only_tools = setting(
        strings("Read-only keys get these, beside those that the server marks.", validate_patterns, "read-only tools"),
        Section.GUARDS,
        kind=Kind.GLOBS,
    )
    pin_tools = setting(switch(False, "Withhold a new or changed tool until an admin accepts it."), Section.GUARDS)
    validate = setting(
        switch(True, "Check a call's arguments against the tool's schema before forwarding it.", "validate arguments"),
        Section.GUARDS,
    )

    _oauth = partial(setting, section=Section.OAUTH, connection=True, only_for="url")
    personal = _oauth(switch(False, "Each person signs in to this server with OAuth, and calls it as themselves."))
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
    token_url = _oauth(_url("token URL", "The token endpoint, if it is not to be discovered."), kind=Kind.URL)
    issuer = _oauth(_url(help="The authorization server, if it is not to be discovered."), kind=Kind.URL)
    client_auth = _oauth(
        models.CharField(
            "client authentication",
            max_length=32,
            choices=ClientAuth,
            blank=True,
            help_text="How the client secret is sent.",
        )
    )
    send_resource = _oauth(switch(True, "Turn off for a provider that refuses the resource parameter, such as Entra."))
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
        switch(False, "Accept a provider whose metadata or redirect does not name the expected issuer.")
    )
    redirect_uri = _oauth(_url("redirect URI", "For `toolcrib login`, if already registered."), kind=Kind.URL)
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
        models.CharField(max_length=16, choices=Isolation, default=Isolation.AUTO, help_text="Who shares a connection.")
    )
    cwd = _advanced(
        _text("working folder", "The folder that the command runs in."), kind=Kind.FOLDER, only_for="command"
    )
    roots = _advanced(
        strings("The absolute folders that the server is given when it asks for roots. Needs host access."),
        kind=Kind.FOLDERS,
        flags=("--root",),
    )
    client_features = _advanced(
        strings_or_unset(
            "Which of elicitation, sampling and roots the server is told that its client supports.",
            validate_client_features,
        ),
        kind=Kind.WORDS,
        choices=CLIENT_FEATURES,
    )

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return self.name

    @property
    def address(self) -> str:
        """Where an HTTP server's credentials go."""
        return self.url or origin_in(self.openapi)

    @property
    def has_host_network(self) -> bool:
        """Of a sandboxed server. Where its network settings disagree, the narrowest wins."""
        return self.network and self.host_network and not self.allow_hosts
