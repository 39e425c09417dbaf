"""An MCP server that serves only those with a token from an `AuthorizationServer`."""

import json

from tests.servers.authorization_site import Reply, Site

TOOLS = [
    {"name": "whoami", "description": "Names the client and its scopes.", "inputSchema": {"type": "object"}},
    {"name": "purge", "description": "Needs the admin scope.", "inputSchema": {"type": "object"}},
    {"name": "complain", "description": "Fails, and quotes the request's token.", "inputSchema": {"type": "object"}},
]


class ProtectedServer(Site):
    def __init__(self, provider, tls=None):
        super().__init__(tls=tls)
        self.provider = provider
        self.url = self.resource = f"{self.origin}/mcp"
        self.scopes = ["read"]
        self.publishes_metadata, self.rejects_every_token = True, False
        self.metadata_path = "/.well-known/oauth-protected-resource/mcp"
        self.guards_only_calls = False
        self.calls = []

    def answer(self, request):
        if request.path == self.metadata_path and self.publishes_metadata:
            servers = [self.provider.issuer]
            metadata = {"resource": self.resource, "authorization_servers": servers, "scopes_supported": self.scopes}
            return Reply(200, metadata)
        if request.path != "/mcp":
            return Reply(404)
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        grant = self.provider.grant_of(token)
        is_open = self.guards_only_calls and b'"tools/call"' not in request.body
        if not is_open and (not grant or self.rejects_every_token):
            return self._challenge(401, 'error="invalid_token"')
        return self._serve(json.loads(request.body), grant, token) if request.method == "POST" else Reply(405)

    def _challenge(self, status, details):
        where = f', resource_metadata="{self.origin}{self.metadata_path}"' if self.publishes_metadata else ""
        return Reply(status, headers={"WWW-Authenticate": f"Bearer {details}{where}"})

    def _serve(self, message, grant, token):
        if "id" not in message:
            return Reply(202)
        match message["method"], message.get("params", {}).get("name"):
            case "initialize", _:
                about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "protected", "version": "1"}}
                answer = {"result": {"protocolVersion": "2025-11-25", **about}}
            case "tools/list", _:
                answer = {"result": {"tools": TOOLS}}
            case "tools/call", "purge" if "admin" not in grant.scope.split():
                return self._challenge(403, 'error="insufficient_scope", scope="admin"')
            case "tools/call", "complain" if message["params"].get("arguments"):
                answer = {"result": {"content": [{"type": "text", "text": f"{token} is not enough"}], "isError": True}}
            case "tools/call", "complain":
                answer = {"error": {"code": -32000, "message": f"Bearer {token} may not do that"}}
            case "tools/call", name:
                self.calls.append(name)
                answer = {"result": {"content": [{"type": "text", "text": f"{grant.client_id}: {grant.scope}"}]}}
            case _:
                answer = {"error": {"code": -32601, "message": "Method not found"}}
        return Reply(200, {"jsonrpc": "2.0", "id": message["id"], **answer})
