"""A certificate authority that lasts for one test run."""

import ssl
import tempfile
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


class Authority:
    def __init__(self, name):
        self._key, self._name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(f"CN={name}")
        signs = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
        self.pem = self._sign(self._name, self._key, x509.BasicConstraints(ca=True, path_length=None), signs)

    def issue(self, name):
        """A certificate for the name and for 127.0.0.1, and its key, as PEM."""
        key = ec.generate_private_key(ec.SECP256R1())
        names = x509.SubjectAlternativeName([x509.DNSName(name), x509.IPAddress(ip_address("127.0.0.1"))])
        certificate = self._sign(x509.Name.from_rfc4514_string(f"CN={name}"), key, names)
        return certificate, key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()

    def client(self):
        """A server's settings, to trust this authority and be known to it."""
        return dict(zip(("ca_cert", "client_cert", "client_key"), (self.pem, *self.issue("gateway")), strict=True))

    def server_context(self, client_certificate=ssl.CERT_NONE):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cadata=self.pem)
        context.verify_mode = client_certificate
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write("".join(self.issue("crm.test")).encode())
            context.load_cert_chain(file.name)
        return context

    def _sign(self, subject, key, *extensions):
        now, day = datetime.now(UTC), timedelta(days=1)
        builder = x509.CertificateBuilder(
            self._name, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        identifiers = (
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        )
        for extension in (*extensions, *identifiers):
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        return builder.sign(self._key, hashes.SHA256()).public_bytes(Encoding.PEM).decode()
