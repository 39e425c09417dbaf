"""Serves under the path of TOOLCRIB_PUBLIC_URL."""

import re

from routerapp.endpoint.asgi import Receive, Scope, Send
from routerapp.endpoint.cors import Application


def under_path(prefix: str, application: Application) -> Application:
    """A path without the prefix is served too, for probes and clients that address a worker directly."""
    if not prefix:
        return application
    # RFC 8414 and RFC 9728 put the well-known part between the host and the prefix.
    prefixed = re.compile(rf"(/\.well-known/[^/]+)?{re.escape(prefix)}(/.*)?", re.DOTALL)

    async def mounted(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            found = prefixed.fullmatch(scope["path"])
            path = "".join(found.groups("")) if found else scope["path"]
            scope = {**scope, "root_path": prefix, "path": prefix + (path or "/")}
        await application(scope, receive, send)

    return mounted
