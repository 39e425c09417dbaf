"""An OAuth 2.1 authorization server that checks what real ones check, and can take on their quirks."""

import base64
import hashlib
import json
import secrets
import threading
import time
from dataclasses import dataclass, field
from urllib.parse import unquote, urlencode

from tests.servers.authorization_site import Reply, Site


@dataclass
class Client:
    secret: str = ""
    redirect_uris: list = field(default_factory=list)


@dataclass
class Grant:
    client_id: str
    scope: str
    expires_at: float = float("inf")


class RefusedError(Exception):
    pass


class AuthorizationServer(Site):
    """The attributes set first are its quirks."""

    def __init__(self, address="127.0.0.1", tls=None):
        super().__init__(address, tls)
        self.path = ""
        self.publishes_metadata = self.registers_clients = self.rotates_refresh_tokens = True
        self.takes_documents = self.form_encoded = self.refuses_resource = self.asks_consent = self.denies = False
        self.nests_user_token = False
        self.expires_in = 3600
        # How long a token outlives its `expires_in`, so that a short one is not lost to a slow machine.
        self.leeway = 0
        self.auth_methods = ["client_secret_basic", "client_secret_post", "none"]
        self.metadata = {}
        self.iss = lambda: self.issuer
        self.gives_refresh_token = lambda authorization_query: True
        self.before_token = lambda form: None

        self.clients, self.access_tokens, self.refresh_tokens, self._codes = {}, {}, {}, {}
        self.secrets = []
        self._lock = threading.Lock()

    @property
    def issuer(self):
        return self.origin + self.path

    def add_client(self, client_id, *redirect_uris):
        self.clients[client_id] = Client(self._secret("cs"), list(redirect_uris))
        return self.clients[client_id].secret

    def grant_of(self, access_token):
        grant = self.access_tokens.get(access_token)
        return grant if grant and time.time() < grant.expires_at + self.leeway else None

    def let_tokens_expire(self):
        """Waits for that. Later tokens last an hour."""
        self.expires_in, self.leeway = 3600, 0
        time.sleep(max(0, *(grant.expires_at - time.time() for grant in self.access_tokens.values())))

    def sent_to(self, endpoint):
        return [request for request in self.requests if request.path == f"{self.path}/{endpoint}"]

    def token_requests(self, grant_type):
        return [request for request in self.sent_to("token") if request.form["grant_type"] == grant_type]

    def answer(self, request):
        # With a path it publishes only where Keycloak does.
        well_known = "openid-configuration" if self.path else "oauth-authorization-server"
        routes = {"authorize": self._authorize, "token": self._token, "revoke": self._revoke}
        routes |= {"register": self._register} if self.registers_clients else {}
        routes |= {f".well-known/{well_known}": self._metadata} if self.publishes_metadata else {}
        route = routes.get(request.path.removeprefix(f"{self.path}/"))
        try:
            return route(request) if route else Reply(404)
        except RefusedError as error:
            # As some providers do, it copies the request into its complaint.
            return Reply(400, {"error": str(error), "error_description": request.body.decode()})

    def _metadata(self, request):
        document = {
            "issuer": self.issuer,
            "authorization_endpoint": f"{self.issuer}/authorize",
            "token_endpoint": f"{self.issuer}/token",
            "revocation_endpoint": f"{self.issuer}/revoke",
            "registration_endpoint": f"{self.issuer}/register" if self.registers_clients else None,
            "response_types_supported": ["code"],
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": self.auth_methods,
            "authorization_response_iss_parameter_supported": True,
            "client_id_metadata_document_supported": self.takes_documents,
        }
        return Reply(200, document | self.metadata)

    def _register(self, request):
        wanted, client_id = json.loads(request.body), f"client-{secrets.token_hex(4)}"
        secret = "" if wanted.get("token_endpoint_auth_method") == "none" else self._secret("cs")
        self.clients[client_id] = Client(secret, wanted["redirect_uris"])
        return Reply(201, wanted | {"client_id": client_id, "client_secret": secret})

    def _authorize(self, request):
        query, client = request.query, self.clients.get(request.query["client_id"])
        if not client or query["redirect_uri"] not in client.redirect_uris:
            return Reply(400, "<h1>Unknown client or redirect URI</h1>")
        if self.refuses_resource and "resource" in query:
            answer = {"error": "invalid_target"}
        elif self.asks_consent and request.method == "GET":
            return Reply(200, '<link rel="icon" href="data:,"><form method="post"><button>Allow</button></form>')
        elif self.denies:
            answer = {"error": "access_denied"}
        else:
            answer = {"code": self._secret("code")}
            self._codes[answer["code"]] = query
        answer |= {"state": query["state"]} | ({"iss": self.iss()} if self.iss() else {})
        return Reply(303, headers={"Location": f"{query['redirect_uri']}?{urlencode(answer)}"})

    def _token(self, request):
        form = request.form
        if reply := self.before_token(form):
            return reply
        with self._lock:
            client_id = self._authenticate(request)
            if self.refuses_resource and "resource" in form:
                raise RefusedError("invalid_target")
            tokens = self._issue(client_id, form)
        if self.form_encoded:
            return Reply(200, urlencode(tokens), {"Content-Type": "application/x-www-form-urlencoded; charset=utf-8"})
        if self.nests_user_token and form["grant_type"] == "authorization_code":
            return Reply(200, {"ok": True, "authed_user": tokens | {"id": "U1", "token_type": "user"}})
        return Reply(200, tokens)

    def _authenticate(self, request):
        client_id, secret = request.form.get("client_id"), request.form.get("client_secret", "")
        method = "client_secret_post" if secret else "none"
        if basic := request.headers.get("Authorization"):
            client_id, secret = map(unquote, base64.b64decode(basic.split()[1]).decode().split(":"))
            method = "client_secret_basic"
        if method not in self.auth_methods or client_id not in self.clients or self.clients[client_id].secret != secret:
            raise RefusedError("invalid_client")
        return client_id

    def _issue(self, client_id, form):
        kind = form["grant_type"]
        redeem = {"authorization_code": self._redeem_code, "refresh_token": self._redeem_refresh_token}.get(kind)
        is_offline = kind == "authorization_code" and self.gives_refresh_token(self._codes.get(form["code"], {}))
        scope = redeem(client_id, form) if redeem else form.get("scope", "")
        tokens = {"access_token": self._secret("at"), "token_type": "bearer", "scope": scope}
        tokens |= {"expires_in": self.expires_in} if self.expires_in else {}
        self.access_tokens[tokens["access_token"]] = Grant(client_id, scope, time.time() + (self.expires_in or 1e9))
        if is_offline or (kind == "refresh_token" and self.rotates_refresh_tokens):
            tokens["refresh_token"] = self._secret("rt")
            self.refresh_tokens[tokens["refresh_token"]] = Grant(client_id, scope)
        return tokens

    def _redeem_code(self, client_id, form):
        asked = self._codes.pop(form["code"], {})
        proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).decode().rstrip("=")
        given = {"client_id": client_id, "redirect_uri": form["redirect_uri"], "code_challenge": proof}
        if not given.items() <= asked.items():
            raise RefusedError("invalid_grant")
        return asked.get("scope", "")

    def _redeem_refresh_token(self, client_id, form):
        grant = self.refresh_tokens.get(form["refresh_token"])
        if not grant or grant.client_id != client_id:
            raise RefusedError("invalid_grant")
        if self.rotates_refresh_tokens:
            del self.refresh_tokens[form["refresh_token"]]
        return grant.scope

    def _revoke(self, request):
        self._authenticate(request)
        self.refresh_tokens.pop(request.form["token"], None)
        self.access_tokens.pop(request.form["token"], None)
        return Reply(200)

    def _secret(self, prefix):
        self.secrets.append(f"{prefix}_{secrets.token_hex(12)}")
        return self.secrets[-1]
