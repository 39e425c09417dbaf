"""Which of a server's questions may be put to a caller."""

from routerapp.core.errors import RpcError
from routerapp.core.protocol import INVALID_REQUEST, METHOD_NOT_FOUND
from routerapp.core.wire import Json, as_object
from routerapp.upstream.parties import Caller

# One handshake serves many clients, so it offers whatever some client might answer.
RELAYED_CAPABILITIES: Json = {"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {}}

LIST_ROOTS = "roots/list"
CAPABILITY_OF = {"elicitation/create": "elicitation", "sampling/createMessage": "sampling", LIST_ROOTS: "roots"}


def refusal_of(method: str, params: Json, caller: Caller | None) -> RpcError | None:
    capability = CAPABILITY_OF.get(method)
    if capability is None:
        return RpcError(METHOD_NOT_FOUND, "Method not found")
    if caller is None:
        remedy = "If callers share this server, an admin can give each a connection with --isolation key."
        return RpcError(INVALID_REQUEST, f"The gateway cannot tell which client this {method} request is for. {remedy}")
    if capability not in caller.capabilities:
        return RpcError(METHOD_NOT_FOUND, f"The client does not support {capability}.")
    declared = as_object(caller.capabilities.get(capability))
    if capability == "elicitation":
        mode = "url" if params.get("mode") == "url" else "form"
        # Before there were modes, declaring none meant forms.
        if mode not in (declared.keys() & {"form", "url"} or {"form"}):
            return RpcError(METHOD_NOT_FOUND, f"The client does not support {mode} elicitation.")
    if capability == "sampling" and params.get("tools") and "tools" not in declared:
        return RpcError(METHOD_NOT_FOUND, "The client does not support sampling with tools.")
    return None
