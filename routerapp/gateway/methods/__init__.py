"""The requests that we answer, in each era."""

from collections.abc import Awaitable, Callable

from routerapp.core.wire import Json
from routerapp.gateway.methods import lifecycle, listen, prompts, resources, tools
from routerapp.gateway.sessions.exchange import Exchange

Method = Callable[[Exchange], Awaitable[Json]]

_BOTH_ERAS: dict[str, Method] = {
    "tools/list": tools.list_tools,
    "tools/call": tools.call_tool,
    "prompts/list": prompts.list_prompts,
    "prompts/get": prompts.get_prompt,
    "completion/complete": prompts.complete,
    "resources/list": resources.list_resources,
    "resources/templates/list": resources.list_templates,
    "resources/read": resources.read_resource,
}

HANDSHAKE: dict[str, Method] = {
    **_BOTH_ERAS,
    "initialize": lifecycle.initialize,
    "ping": lifecycle.ping,
    "logging/setLevel": lifecycle.set_log_level,
    "resources/subscribe": resources.subscribe,
    "resources/unsubscribe": resources.unsubscribe,
}

STATELESS: dict[str, Method] = {
    **_BOTH_ERAS,
    "server/discover": lifecycle.discover,
    "subscriptions/listen": listen.listen,
}
