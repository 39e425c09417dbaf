"""What the silence of an export, or of a file that is served in place, means for a server's sandbox and isolation."""

from dataclasses import replace

from routerapp.control.importing.document import ParsedServer

FORMAT_VERSION = 2


def as_exported(version: object, server: ParsedServer, *, in_library: bool) -> ParsedServer:
    if str(version) == "1":
        return _with_earlier_defaults(server, sandbox=in_library)
    if "library_entry" in server.settings:
        return server
    usual = {"isolation": "auto", **({"sandbox": True} if server.is_command else {})}
    return replace(server, usual=usual, as_written=True)


def as_in_a_client(server: ParsedServer) -> ParsedServer:
    return server if server.usual else _with_earlier_defaults(server, sandbox=False)


def _with_earlier_defaults(server: ParsedServer, *, sandbox: bool) -> ParsedServer:
    """A tenant shared one connection, a sandbox had only the paths that were given, and its network was the host's."""
    if "library_entry" in server.settings:
        return server
    usual: dict[str, object] = {"isolation": "tenant"}
    if server.is_command:
        is_sandboxed = server.settings.get("sandbox", sandbox)
        usual |= {"sandbox": is_sandboxed, "host_network": is_sandboxed and server.settings.get("network", True)}
    return replace(server, usual=usual, as_written=True)
