"""Who is asking: from a stateless request's envelope, or from the handshake that began a session."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field

from mcp.shared.inbound import InboundLadderRejection, classify_inbound_request
from mcp_types import CLIENT_CAPABILITIES_META_KEY, PROTOCOL_VERSION_META_KEY
from mcp_types.jsonrpc import INVALID_PARAMS
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS, LATEST_HANDSHAKE_VERSION, MODERN_PROTOCOL_VERSIONS

from routerapp.catalog import apps
from routerapp.core.errors import RpcError
from routerapp.core.wire import Json, as_object, as_text, storable
from routerapp.gateway.jsonrpc import text_param

# The capabilities that reach an upstream, each with the features that it may declare.
_RELAYED = {"elicitation": ("form", "url"), "sampling": ("context", "tools"), "roots": ()}
_NAME_LENGTH = 100


@dataclass(frozen=True)
class Client:
    version: str = LATEST_HANDSHAKE_VERSION
    name: str = ""
    capabilities: Json = field(default_factory=dict)
    session: str = ""

    @property
    def stateless(self) -> bool:
        return self.version in MODERN_PROTOCOL_VERSIONS

    @classmethod
    def from_handshake(cls, params: Json) -> "Client":
        wanted = text_param(params, "protocolVersion")
        return cls(
            version=wanted if wanted in HANDSHAKE_PROTOCOL_VERSIONS else LATEST_HANDSHAKE_VERSION,
            name=_name(params.get("clientInfo")),
            capabilities=_relayed(params.get("capabilities")),
            session=secrets.token_hex(12),
        )

    @classmethod
    def from_envelope(cls, message: Json, headers: Mapping[str, str] | None = None) -> "Client":
        route = classify_inbound_request(message, headers=headers)
        if isinstance(route, InboundLadderRejection):
            raise RpcError(route.code, route.message, route.data)
        if not isinstance(route.client_capabilities, dict):
            raise RpcError(INVALID_PARAMS, f"Invalid params: {CLIENT_CAPABILITIES_META_KEY} must be an object.")
        return cls(route.protocol_version, _name(route.client_info), _relayed(route.client_capabilities))


def has_envelope(message: Json) -> bool:
    meta = as_object(as_object(message.get("params")).get("_meta"))
    return PROTOCOL_VERSION_META_KEY in meta or message.get("method") == "server/discover"


def _name(info: object) -> str:
    parts = (as_text(as_object(info).get(part))[:_NAME_LENGTH] for part in ("name", "version"))
    return storable(" ".join(parts).strip())[:_NAME_LENGTH]


def _relayed(declared: object) -> Json:
    questions: Json = {
        name: {feature: {} for feature in _RELAYED[name] if feature in features}
        for name, features in as_object(declared).items()
        if name in _RELAYED and isinstance(features, dict)
    }
    return questions | (apps.CAPABILITY if apps.is_host(as_object(declared)) else {})
