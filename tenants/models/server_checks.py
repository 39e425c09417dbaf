"""Checks that a server's settings fit together. Each field's own checks are its validators."""

from urllib.parse import urlsplit

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from routerapp.core.personal import is_mentioned
from routerapp.core.setting import Kind
from tenants.models.server_settings import AbstractServer
from tenants.setting import names_of


def problems_of(server: AbstractServer) -> dict[str, str]:
    """By the setting's name."""
    problems = _command_problems(server) if server.transport == server.Transport.STDIO else _url_problems(server)
    for check in (_folder_problems, _own_folder_problems, _client_key_problems, _personal_problems):
        problems |= check(server)
    return problems


def _personal_problems(server: AbstractServer) -> dict[str, str]:
    problems = {
        name: "${personal:NAME} may stand only in the value of a header or of an environment variable."
        for name in names_of(type(server), connection=True)
        if is_mentioned(str(getattr(server, name)))
    }
    if server.personal and server.transport == server.Transport.STDIO:
        problems["personal"] = "Only an HTTP server has a sign-in. Put ${personal:NAME} in a variable instead."
    elif server.personal and server.oauth_grant == server.Grant.CLIENT_CREDENTIALS:
        problems["personal"] = "With the client credentials grant nobody signs in, so it cannot be personal."
    return problems


def _command_problems(server: AbstractServer) -> dict[str, str]:
    if not server.host_access:
        return {"transport": "Only a server with host access, which an operator grants, may run a command."}
    return {} if server.command.strip() else {"command": "A stdio server needs a command."}


def _url_problems(server: AbstractServer) -> dict[str, str]:
    needed = "openapi" if server.transport == server.Transport.OPENAPI else "url"
    problems = {
        name: "Give an http:// or https:// URL."
        for name in names_of(type(server), kind=Kind.URL)
        if (getattr(server, name) or name == needed) and not _is_url(server, getattr(server, name))
    }
    if server.openapi.startswith("/") and server.host_access:
        problems.pop("openapi", None)
    elif server.openapi and "openapi" in problems:
        problems["openapi"] += " A file needs its absolute path, and host access, which an operator grants."
    if not problems and not server.address:
        problems["url"] = "Give the API's base URL, since it cannot be taken from the document."
    if server.oauth_grant == server.Grant.CLIENT_CREDENTIALS and not server.client_id:
        problems["client_id"] = "The client credentials grant needs a client ID."
    return problems


def _folder_problems(server: AbstractServer) -> dict[str, str]:
    if server.roots and not server.host_access:
        return {"roots": "Only a server with host access, which an operator grants, may be given roots."}
    return {
        name: f"{folder!r} is not an absolute path."
        for name in names_of(type(server), kind=Kind.FOLDERS)
        for folder in getattr(server, name) or ()
        if not folder.startswith(("/", "${"))
    }


def _own_folder_problems(server: AbstractServer) -> dict[str, str]:
    problems = {}
    for name in ("tenant_folder", "person_folder"):
        if not (folder := getattr(server, name)) or server.transport != server.Transport.STDIO:
            continue
        if not folder.startswith(("/", "${")) or folder == "/":
            problems[name] = f"{folder!r} is not the absolute path of a folder below /."
        elif not server.sandbox:
            problems[name] = "Only a sandbox can keep these folders apart."
        elif name == "person_folder" and server.isolation == server.Isolation.TENANT:
            problems[name] = "With the isolation tenant, people share one process, and so would share its folder."
    return problems


def _client_key_problems(server: AbstractServer) -> dict[str, str]:
    if server.client_key and not server.client_cert:
        return {"client_cert": "A client key needs its certificate."}
    if server.client_cert and not server.client_key:
        return {"client_key": "A client certificate needs its private key."}
    if not server.client_key or (server.host_access and server.client_key.startswith("${")):
        return {}
    try:
        # Only the public half is used here, and checking a large RSA key's primes takes seconds.
        key = load_pem_private_key(server.client_key.encode("ascii"), None, unsafe_skip_rsa_key_validation=True)
    except TypeError:
        return {"client_key": "The key has a passphrase. Remove it with `openssl pkey`."}
    except (ValueError, UnsupportedAlgorithm):
        return {"client_key": "Give a private key as PEM: -----BEGIN PRIVATE KEY----- and so on."}
    try:
        certified = x509.load_pem_x509_certificate(server.client_cert.encode()).public_key()
    except (ValueError, UnsupportedAlgorithm, x509.InvalidVersion):
        return {"client_cert": "Its public key cannot be read."}
    return {} if key.public_key() == certified else {"client_key": "This is not the key of the client certificate."}


def _is_url(server: AbstractServer, text: str) -> bool:
    if server.host_access and "${" in text:
        return True
    try:
        url = urlsplit(text)
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0 and text.split() == [text]
    except ValueError:
        return False
