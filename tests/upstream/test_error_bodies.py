"""The body of a server's HTTP error."""

from routerapp.core.masking.known import KnownSecrets
from routerapp.upstream.transports.http_link import ErrorResponse


def test_one_with_bad_bytes_or_nan_keeps_its_code_and_message():
    refusal = ErrorResponse.of(
        400, bytearray(b'{"error": {"code": -32602, "message": "caf\xe9", "data": NaN}}'), KnownSecrets()
    )
    assert (refusal.code, refusal.text) == (-32602, "caf\ufffd")
