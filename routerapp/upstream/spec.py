"""How to reach one server: its stored settings, and what this host lets servers use."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import IPv4Network, IPv6Network
from pathlib import Path
from typing import Literal

Transport = Literal["stdio", "http", "sse"]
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
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    oauth: OAuthSpec | None = None
    protocol: Era | Literal["auto"] = "auto"
    isolation: Literal["tenant", "key"] = "tenant"
    connect_timeout: float = 30
    call_timeout: float = 300
    host_access: bool = False
    roots: tuple[str, ...] = ()
    client_features: tuple[str, ...] | None = None
    ca_cert: str = ""
    client_cert: str = ""
    client_key: str = field(default="", repr=False)
    detected_era: Era | None = None
    detected_transport: Transport | None = None


@dataclass(frozen=True)
class Host:
    """`env_files` supply the variables that the process environment lacks; the first file that has one wins."""

    env_files: tuple[Path, ...] = ()
    allowed_networks: tuple[IPv4Network | IPv6Network, ...] = ()
    egress_proxy: str = field(default="", repr=False)
    max_children: int = 100
    idle_seconds: float = 600
    refresh_seconds: float = 300
