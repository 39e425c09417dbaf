from typing import Any
from urllib.parse import urlsplit
from uuid import uuid4

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models

from routerapp.catalog.filters import ToolFilter
from routerapp.catalog.options import Level
from tenants.fields import EncryptedTextField, VerbatimJSONField
from tenants.models.base import TenantQuerySet, choices
from tenants.models.tenant import Tenant
from tenants.validators import (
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


class Server(models.Model):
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

    class Grant(models.TextChoices):
        AUTHORIZATION_CODE = "authorization_code"
        CLIENT_CREDENTIALS = "client_credentials"

    class ClientAuth(models.TextChoices):
        BASIC = "client_secret_basic", "Basic header"
        POST = "client_secret_post", "Request body"

    # How the server is reached. A change to one of these ends its connections.
    CONNECTION_FIELDS = (
        *("transport", "command", "args", "cwd", "url", "host_access", "protocol", "isolation"),
        *("connect_timeout", "call_timeout", "oauth_grant", "client_id", "client_secret", "scope", "token_url"),
        *("issuer", "client_auth", "send_resource", "redirect_uri", "callback_port"),
        *("auth_params", "resource", "lenient_issuer", "roots", "client_features"),
        *("ca_cert", "client_cert", "client_key"),
    )
    SECRET_FIELDS = ("client_secret", "client_key")
    PATTERN_FIELDS = ("allowed_tools", "disabled_tools", "direct_tools", "approval_tools", "read_only_tools")

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="servers")
    name = models.CharField(max_length=32, validators=[validate_name])
    description = models.TextField(
        blank=True, validators=[validate_text], help_text="Tells the model what this server is for."
    )
    enabled = models.BooleanField(default=True)
    host_access = models.BooleanField(
        default=False, help_text="May run a command, expand ${VAR} and reach private addresses."
    )

    transport = models.CharField(max_length=8, choices=Transport, default=Transport.HTTP)
    command = models.TextField(blank=True, validators=[validate_text])
    args = models.JSONField("arguments", default=list, blank=True, validators=[validate_strings])
    cwd = models.TextField("working folder", blank=True, validators=[validate_text])
    url = models.TextField("URL", blank=True, validators=[validate_text])
    protocol = models.CharField(max_length=16, choices=Protocol, default=Protocol.AUTO)
    isolation = models.CharField(max_length=16, choices=Isolation, default=Isolation.TENANT)
    connect_timeout = models.FloatField(default=30, validators=_TIMEOUT_RANGE, help_text="In seconds.")
    call_timeout = models.FloatField(default=300, validators=_TIMEOUT_RANGE, help_text="In seconds.")
    roots = models.JSONField(
        default=list,
        blank=True,
        validators=[validate_strings],
        help_text="The absolute folders that the server is given when it asks for roots. Needs host access.",
    )
    client_features = models.JSONField(
        null=True,
        blank=True,
        validators=[validate_client_features],
        help_text="Which of elicitation, sampling and roots the server is told that its client supports.",
    )

    ca_cert = models.TextField(
        "CA certificate",
        blank=True,
        validators=[validate_text, validate_certificates],
        help_text="The authority that signed the server's certificate, as PEM.",
    )
    client_cert = models.TextField(
        "client certificate",
        blank=True,
        validators=[validate_text, validate_certificates],
        help_text="For mutual TLS, as PEM. Any intermediate certificates follow it.",
    )
    client_key = EncryptedTextField(
        blank=True,
        validators=[validate_text],
        help_text="The client certificate's private key, as PEM with no passphrase. Stored encrypted.",
    )

    oauth_grant = models.CharField("OAuth grant", max_length=32, choices=Grant, blank=True)
    client_id = models.TextField("client ID", blank=True, validators=[validate_text])
    client_secret = EncryptedTextField(blank=True, validators=[validate_text])
    scope = models.TextField(blank=True, validators=[validate_text], help_text="Separated by spaces.")
    token_url = models.TextField("token URL", blank=True, validators=[validate_text])
    issuer = models.TextField(
        blank=True, validators=[validate_text], help_text="The authorization server, if it is not to be discovered."
    )
    client_auth = models.CharField("client authentication", max_length=32, choices=ClientAuth, blank=True)
    send_resource = models.BooleanField(
        default=True, help_text="Turn off for a provider that refuses the resource parameter, such as Entra."
    )
    redirect_uri = models.TextField(
        "redirect URI", blank=True, validators=[validate_text], help_text="For `toolcrib login`, if already registered."
    )
    callback_port = models.PositiveIntegerField(
        null=True, blank=True, validators=[MaxValueValidator(65_535)], help_text="For `toolcrib login`."
    )
    auth_params = VerbatimJSONField(
        "authorization parameters",
        default=dict,
        blank=True,
        validators=[validate_auth_params],
        help_text="Extra parameters for the provider's sign-in page, such as access_type=offline.",
    )
    resource = models.TextField(
        blank=True,
        validators=[validate_text, validate_resource],
        help_text="What tokens are requested for, if it is not the server's URL, such as api://my-app.",
    )
    lenient_issuer = models.BooleanField(
        default=False, help_text="Accept a provider whose metadata or redirect does not name the expected issuer."
    )

    allowed_tools = models.JSONField(null=True, blank=True, validators=[validate_patterns])
    disabled_tools = models.JSONField(default=list, blank=True, validators=[validate_patterns])
    direct_tools = models.JSONField(default=list, blank=True, validators=[validate_patterns])
    approval_tools = models.JSONField(default=list, blank=True, validators=[validate_patterns])
    read_only_tools = models.JSONField(default=list, blank=True, validators=[validate_patterns])
    pin_tools = models.BooleanField(
        default=False, help_text="Withhold a new or changed tool until an admin accepts it."
    )
    validate = models.BooleanField(
        "validate arguments",
        default=True,
        help_text="Check a call's arguments against the tool's schema before forwarding it.",
    )
    compression_level = models.CharField(max_length=8, choices=choices(Level), blank=True)
    # Null stands for the server's name, and an empty prefix leaves names as they are.
    prefix = models.CharField(max_length=32, null=True, blank=True, validators=[validate_name])  # noqa: DJ001

    revision = models.UUIDField(default=uuid4, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)

    objects = TenantQuerySet.as_manager()

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["tenant", "name"], name="one_server_per_name")]

    def __str__(self) -> str:
        return self.name

    def save(self, *args: Any, **kwargs: Any) -> None:
        stored = Server.objects.filter(pk=self.pk).values("revision", *self.CONNECTION_FIELDS).first()
        if stored:
            changed = any(stored[name] != getattr(self, name) for name in self.CONNECTION_FIELDS)
            self.revision = uuid4() if changed else stored["revision"]
        if kwargs.get("update_fields"):
            kwargs["update_fields"] = [*kwargs["update_fields"], "revision"]
        super().save(*args, **kwargs)

    def clean(self) -> None:
        problems = self._command_problems() if self.transport == self.Transport.STDIO else self._url_problems()
        problems |= self._root_problems() | self._client_key_problems()
        if problems:
            raise ValidationError(problems)

    @property
    def tool_filter(self) -> ToolFilter:
        return ToolFilter.of(self.allowed_tools, self.disabled_tools)

    def _command_problems(self) -> dict[str, str]:
        if not self.host_access:
            return {"transport": "Only a server with host access, which an operator grants, may run a command."}
        return {} if self.command.strip() else {"command": "A stdio server needs a command."}

    def _url_problems(self) -> dict[str, str]:
        problems = {
            name: "Give an http:// or https:// URL."
            for name in ("url", "token_url", "issuer", "redirect_uri")
            if (getattr(self, name) or name == "url") and not self._is_url(getattr(self, name))
        }
        if self.oauth_grant == self.Grant.CLIENT_CREDENTIALS and not self.client_id:
            problems["client_id"] = "The client credentials grant needs a client ID."
        return problems

    def _root_problems(self) -> dict[str, str]:
        if self.roots and not self.host_access:
            return {"roots": "Only a server with host access, which an operator grants, may be given roots."}
        relative = [root for root in self.roots if not root.startswith(("/", "${"))]
        return {"roots": f"{relative[0]!r} is not an absolute path."} if relative else {}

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
