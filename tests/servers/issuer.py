"""An identity provider on loopback that issues ID-JAGs, and does nothing else."""

import json
import secrets
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa


def new_key():
    return rsa.generate_private_key(65537, 2048)


class _Documents(BaseHTTPRequestHandler):
    def do_GET(self):
        issuer = self.server
        endpoints = {name: f"{issuer.url}/{name}" for name in ("authorization_endpoint", "token_endpoint", "jwks_uri")}
        public = jwt.algorithms.RSAAlgorithm.to_jwk(issuer.key.public_key(), as_dict=True) | {"kid": issuer.key_id}
        document = {"keys": [public]} if self.path == "/jwks_uri" else {"issuer": issuer.url, **endpoints}
        self.send_response(503 if issuer.is_away else 200)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def log_message(self, *_):
        pass


class Issuer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Documents)
        self.url, self.is_away = f"http://127.0.0.1:{self.server_port}", False
        self.settings = {"OIDC_ISSUER": self.url, "OIDC_CLIENT_ID": "toolcrib", "OIDC_CLIENT_SECRET": "test-only"}
        self.rotate()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01]).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def rotate(self):
        self.key, self.key_id = new_key(), secrets.token_hex(4)

    def id_jag(self, header=(), key=None, algorithm="RS256", **claims):
        """A claim that is None is left out."""
        now = int(time.time())
        claims = {"iss": self.url, "jti": secrets.token_hex(8), "iat": now, "exp": now + 300} | claims
        given = {name: value for name, value in claims.items() if value is not None}
        header = {"typ": "oauth-id-jag+jwt", "kid": self.key_id, **dict(header)}
        return jwt.encode(given, self.key if key is None else key, algorithm, header)
