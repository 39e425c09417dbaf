"""How to reach one server: its stored settings, and what this host lets servers use."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from ipaddress import IPv4Network, IPv6Network
from pathlib import Path
from typing import Literal, Self

from routerapp.core.masking.credentials import credentials_among, credentials_in_command
from routerapp.core.masking.known import KnownSecrets
from routerapp.core.masking.settings import credentials_and_query, secrets_in
from routerapp.core.text import origin_in

Transport = Literal["stdio", "http", "sse", "openapi"]
Era = Literal["handshake", "stateless"]


@dataclass(frozen=True)
class OAuthSpec:
    grant: Literal["authorization_code", "client_credentials"] = "authorization_code"
    client_id: str = ""
    client_secret: str = field(default="", repr=False)
    scope: str = ""
    token_url: str = ""
    issuer: str = ""
    client_auth: Literal["", "client_secret_basic", "client_secret_post"] = ""
    send_resource: bool = True
    redirect_uri: str = ""
    callback_port: int | None = None
    auth_params: Mapping[str, str] = field(default_factory=dict)
    resource: str = ""
    lenient_issuer: bool = False


@dataclass(frozen=True, slots=True)
class Owner:
    """The person's account with which a personal server is reached."""

    account_id: int
    # Changes when the person connects again or disconnects.
    generation: str
    # What the person pasted, by the NAME in `${personal:NAME}`.
    values: Mapping[str, str] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class ServerSpec:
    """Values are as stored, so `${VAR}` is still unexpanded. `revision` changes whenever a setting here does."""

    id: int
    tenant: str
    name: str
    revision: str
    transport: Transport
    command: str = ""
    args: tuple[str, ...] = field(default=(), repr=False)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: str = ""
    url: str = field(default="", repr=False)
    # The URL or the path of an OpenAPI document.
    openapi: str = field(default="", repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    oauth: OAuthSpec | None = None
    protocol: Era | Literal["auto"] = "auto"
    isolation: Literal["tenant", "auto", "person", "key"] = "tenant"
    connect_timeout: float = 30
    call_timeout: float = 300
    host_access: bool = False
    sandbox: bool = False
    read_paths: tuple[str, ...] = ()
    write_paths: tuple[str, ...] = ()
    tenant_folder: str = ""
    person_folder: str = ""
    tenant_id: int = 0
    network: bool = True
    allow_hosts: tuple[str, ...] = ()
    host_network: bool = False
    memory_limit: str = "2G"
    disk_limit: str = "2G"
    # The folder with a home for each account, if the server is sandboxed.
    homes: Path | None = None
    roots: tuple[str, ...] = ()
    client_features: tuple[str, ...] | None = None
    ca_cert: str = ""
    client_cert: str = ""
    client_key: str = field(default="", repr=False)
    detected_era: Era | None = None
    detected_transport: Transport | None = None
    is_personal: bool = False
    personal_names: tuple[str, ...] = ()
    owner: Owner | None = None
    # By the NAME in `${input:NAME}`. None unless the server is made from the library.
    inputs: Mapping[str, str] | None = field(default=None, repr=False)
    secret_inputs: tuple[str, ...] = field(default=(), repr=False)

    def owned_by(self, owner: Owner) -> Self:
        return replace(self, owner=owner)

    def principal_id_for(self, principal_id: str, person: str) -> str:
        """Whose account a caller uses: its own, its person's or, if empty, the tenant's."""
        match self.isolation:
            case "tenant":
                return ""
            case "auto":
                return "" if self.is_stateless else person
            case "person":
                return person or principal_id
            case "key":
                return principal_id

    @property
    def is_stateless(self) -> bool:
        """Whether it is known that a connection keeps nothing between calls. A process may, whatever its era."""
        is_stateless_http = self.transport == "http" and "stateless" in (self.protocol, self.detected_era)
        return is_stateless_http or self.transport == "openapi"

    @property
    def address(self) -> str:
        """Where its credentials go."""
        return self.url or origin_in(self.openapi)

    @cached_property
    def generation(self) -> str:
        return self.owner.generation if self.owner else ""

    @cached_property
    def lacks_account(self) -> bool:
        """Whether it is personal, and has no person's credentials. Nothing may connect with it then."""
        if not self.is_personal:
            return False
        return self.owner is None or any(name not in self.owner.values for name in self.personal_names)

    @cached_property
    def secrets(self) -> tuple[str, ...]:
        # A header's last word, so that a token is recognised without its "Bearer".
        headers = (value.strip().rpartition(" ")[2] for value in self.headers.values())
        client_secret = self.oauth.client_secret if self.oauth else ""
        pasted = self.owner.values.values() if self.owner else ()
        given = (*pasted, *self.secret_inputs)
        return *given, *self.env.values(), *headers, *secrets_in(self.url, (*self.args, self.openapi)), client_secret

    def known_secrets(self, variables: Mapping[str, str]) -> KnownSecrets:
        """Of a spec that is expanded. `variables` are those that were put in."""
        named = (*self.env.items(), *self.headers.items(), *variables.items())
        pasted = self.owner.values.items() if self.owner else ()
        declared = (*self.secret_inputs, self.client_key, self.oauth.client_secret if self.oauth else "")
        credentials = (
            *declared,
            *credentials_among((*named, *pasted)),
            *credentials_in_command(self.address, self.args),
        )
        texts = (self.url, self.openapi, *self.args, *self.env.values())
        in_urls = (part for text in texts for part in credentials_and_query(text))
        return KnownSecrets(credentials, (*self.secrets, *self.headers.values(), *in_urls, *variables.values()))


@dataclass(frozen=True)
class AccountSpec:
    """As whom a server is called. Each account has a connection, a listing and a status of its own."""

    spec: ServerSpec
    # The id of the principal whose account it is. Empty for the tenant's, which its principals share.
    principal_id: str = ""

    @property
    def key(self) -> tuple[int, str]:
        """Tells it from every other account, whatever the server's present settings."""
        return self.spec.id, self.principal_id


@dataclass(frozen=True)
class Host:
    """`env_files` supply the variables that the process environment lacks; the first file that has one wins."""

    env_files: tuple[Path, ...] = ()
    # No sandbox shows the gateway's home, or what the gateway keeps outside it.
    home: Path | None = None
    private_paths: tuple[Path, ...] = ()
    allowed_networks: tuple[IPv4Network | IPv6Network, ...] = ()
    egress_proxy: str = field(default="", repr=False)
    max_children: int = 100
    idle_seconds: float = 600
    refresh_seconds: float = 300
    # How often a connected server is checked. 0 is never.
    watch_seconds: float = 0
