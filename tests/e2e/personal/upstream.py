"""A provider and an MCP server that tell people apart. The provider takes the word of `login_hint` for who signs in."""

import json
import secrets
from collections import Counter

from tests.servers.authorization import AuthorizationServer
from tests.servers.authorization_resource import ProtectedServer
from tests.servers.authorization_site import Reply

_CAPABILITIES = {"tools": {}, "prompts": {}, "resources": {"subscribe": True}, "completions": {}}


class Provider(AuthorizationServer):
    def __init__(self):
        super().__init__()
        self._server.socket.listen(256)
        self.owners = {}

    def paste(self, name):
        """A token for this person to paste."""
        token = f"pasted.{secrets.token_hex(8)}"
        self.owners[token] = name
        return token

    def owner_of(self, token):
        return self.owners.get(token) if token.startswith("pasted.") or self.grant_of(token) else None

    def end_access_tokens(self):
        self.access_tokens.clear()

    def end_sign_in(self, name):
        self.refresh_tokens = {
            token: grant for token, grant in self.refresh_tokens.items() if self.owners[token] != name
        }
        self.owners = {token: owner for token, owner in self.owners.items() if owner != name}

    @property
    def refreshes(self):
        """How often each refresh token was presented."""
        return Counter(request.form["refresh_token"] for request in self.token_requests("refresh_token"))

    def _issue(self, client_id, form):
        name = self._codes.get(form.get("code"), {}).get("login_hint") or self.owners.get(form.get("refresh_token"))
        tokens = super()._issue(client_id, form)
        self.owners |= {tokens["access_token"]: name, tokens["refresh_token"]: name}
        return tokens


class Upstream(ProtectedServer):
    """Every answer names the person. Unless `tools` are given, each has a tool that the others lack."""

    def __init__(self, provider, tools=()):
        super().__init__(provider)
        self._server.socket.listen(256)
        self._tools = list(tools)
        # Who sent each request, with None for one that had no valid token.
        self.senders = []

    def answer(self, request):
        if request.path != "/mcp":
            return super().answer(request)
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        self.senders.append(name := self.provider.owner_of(token))
        if name is None:
            return self._challenge(401, 'error="invalid_token"')
        if request.method != "POST":
            return Reply(405)
        if "id" not in (message := json.loads(request.body)):
            return Reply(202)
        result = self._results(name).get(message["method"])
        outcome = {"error": {"code": -32601, "message": "Method not found"}} if result is None else {"result": result}
        if message.get("params", {}).get("name") == "complain":
            outcome = {"error": {"code": -32000, "message": f"{token} may not do that"}}
        return Reply(200, {"jsonrpc": "2.0", "id": message["id"], **outcome})

    def _results(self, name):
        text = {"type": "text", "text": name}
        tools = [{"name": each, "inputSchema": {"type": "object"}} for each in ("whoami", "complain")]
        own = {"name": f"diary_{name}", "description": "Opens a journal.", "inputSchema": {"type": "object"}}
        about = {"serverInfo": {"name": "crm", "version": "1"}, "instructions": "" if self._tools else f"Hello {name}."}
        notes = [] if self._tools else [{"uri": f"notes://{name}", "name": name}]
        return {
            "initialize": {"protocolVersion": "2025-11-25", "capabilities": _CAPABILITIES, **about},
            "tools/list": {"tools": tools + (self._tools or [own])},
            "tools/call": {"content": [text]},
            "prompts/list": {"prompts": [{"name": "greet"}]},
            "prompts/get": {"messages": [{"role": "user", "content": text}]},
            "completion/complete": {"completion": {"values": [name]}},
            "resources/list": {"resources": notes},
            "resources/templates/list": {"resourceTemplates": []},
            "resources/read": {"contents": [{"uri": "notes://mine", "text": name}]},
            "resources/subscribe": {},
            "resources/unsubscribe": {},
        }
