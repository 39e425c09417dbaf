"""A server's own CA and client certificate, and which option fixes a failed handshake."""

import secrets
import ssl
import tempfile
from dataclasses import dataclass, field
from functools import lru_cache

import httpx2

from routerapp.upstream.errors import UnreachableError

# OpenSSL's X509_V_ERR codes for a chain that does not end at a trusted certificate.
_UNKNOWN_AUTHORITY = {2, 7, 18, 19, 20, 21}
_CERTIFICATE_ALERTS = ("CERTIFICATE", "UNKNOWN_CA", "HANDSHAKE_FAILURE", "DECRYPT_ERROR", "ACCESS_DENIED")


@dataclass(frozen=True)
class Certificates:
    """PEM text. `withheld` means that the server has a client certificate, which is not for this address."""

    ca_cert: str = ""
    client_cert: str = ""
    client_key: str = field(default="", repr=False)
    withheld: bool = False

    @property
    def client_advice(self) -> str:
        if self.withheld:
            return "name it with --issuer or --token-url, since no other provider is shown the --client-cert"
        return "check --client-cert and --client-key" if self.client_cert else "set --client-cert and --client-key"

    def explain(self, error: BaseException | None) -> str:
        """Empty unless a certificate caused the error."""
        error = _tls_error(error)
        if isinstance(error, ssl.SSLCertVerificationError):
            problem = _untrusted(error)
            if error.verify_code not in _UNKNOWN_AUTHORITY:
                return f"{problem} --ca-cert cannot make up for that."
            if self.ca_cert:
                return f"{problem} Check that --ca-cert is the authority that signed it."
            return f"{problem} If a private authority signed it, give that as --ca-cert."
        alert = (getattr(error, "reason", None) or "").partition("_ALERT_")[2]
        if any(word in alert for word in _CERTIFICATE_ALERTS):
            reason = alert.lower().replace("_", " ")
            return f"it refused the TLS handshake ({reason}). If it wants a client certificate, {self.client_advice}."
        return ""


def explain_without_options(error: BaseException | None) -> str:
    """As `Certificates.explain`, for a peer that has no certificate options, such as a webhook."""
    if not isinstance(error := _tls_error(error), ssl.SSLCertVerificationError):
        return ""
    remedy = " If a private authority signed it, an operator can add that to SSL_CERT_FILE."
    return _untrusted(error) + (remedy if error.verify_code in _UNKNOWN_AUTHORITY else "")


def is_not_tls(error: BaseException) -> bool:
    """Whether the peer answered the handshake in some other protocol."""
    return getattr(_tls_error(error), "reason", None) in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE")


def _tls_error(error: BaseException | None) -> BaseException | None:
    """The innermost, because aiohttp's wrappers are of the same classes and have none of the details."""
    if error is None:
        return None
    return _tls_error(error.__cause__ or error.__context__) or (error if isinstance(error, ssl.SSLError) else None)


def _untrusted(error: ssl.SSLCertVerificationError) -> str:
    return f"its certificate is not trusted ({error.verify_message.rstrip('.')})."


@lru_cache(maxsize=64)  # reading the system's authorities takes tens of milliseconds
def ssl_context(certificates: Certificates) -> ssl.SSLContext:
    """The CA is trusted beside the system's, since a private server may have a public OAuth provider."""
    try:
        context = httpx2.create_ssl_context()
    except OSError:
        raise UnreachableError("The certificates in SSL_CERT_FILE or SSL_CERT_DIR cannot be read.") from None
    if certificates.ca_cert:
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # the CA may be an intermediate one
        try:
            context.load_verify_locations(cadata=certificates.ca_cert)
        except (ssl.SSLError, ValueError):
            raise UnreachableError("The server's --ca-cert is not a certificate in PEM.") from None
    if certificates.client_cert:
        _load_client_certificate(context, certificates)
    return context


def _load_client_certificate(context: ssl.SSLContext, certificates: Certificates) -> None:
    """Python reads a key only from a file, so the key is written under a password that stays in memory."""
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization as pem

    password = secrets.token_hex().encode()
    try:
        # Checking a large RSA key's primes would hold up the event loop for seconds.
        key = pem.load_pem_private_key(certificates.client_key.encode(), None, unsafe_skip_rsa_key_validation=True)
        encrypted = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.BestAvailableEncryption(password))
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(encrypted + certificates.client_cert.encode())
            context.load_cert_chain(file.name, password=password)
    except (ssl.SSLError, ValueError, TypeError, UnsupportedAlgorithm):
        raise UnreachableError(
            "The server's --client-cert and --client-key must be a certificate and its key, in PEM with no passphrase."
        ) from None
