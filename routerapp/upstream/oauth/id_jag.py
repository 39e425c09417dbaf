"""Checks an ID-JAG: the identity provider's signed word that a client may act for a person here."""

import time
from contextlib import suppress
from typing import Any

import jwt

from routerapp.core import wire
from routerapp.core.errors import ToolcribError
from routerapp.core.wire import Json
from routerapp.upstream.oauth.openid import CLOCK_SKEW_SECONDS, OpenIdProvider

MAX_CHARACTERS = 64 * 1024
LONGEST_LIFE_SECONDS = 3600
_TYPE = "oauth-id-jag+jwt"
# With a shared secret, whoever can check a signature can make one.
_ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
_REQUIRED = ["iss", "sub", "aud", "client_id", "jti", "iat", "exp"]
_REASONS: dict[type[Exception], str] = {
    jwt.InvalidIssuerError: "Its iss is not this gateway's identity provider.",
    jwt.ExpiredSignatureError: "It has expired.",
    jwt.ImmatureSignatureError: "It is not valid yet.",
}


class IdJagError(ToolcribError):
    """The text never quotes the assertion."""


async def verified_claims(provider: OpenIdProvider, assertion: str, audience: str) -> Json:
    """The caller checks the client and the resource. Raises ProviderError while the provider is away."""
    header = _header_of(assertion)
    keys = _keys_for(header, await provider.signing_keys()) or _keys_for(header, await provider.signing_keys(True))
    claims = _decoded(assertion, keys, (await provider.metadata())["issuer"])
    if claims["aud"] not in (audience, [audience]):
        raise IdJagError(f"Its aud must be exactly {audience}.")
    if not all(isinstance(claims[name], int | float) for name in ("iat", "exp")):
        raise IdJagError("Its iat and exp must be numbers.")
    if claims["exp"] > time.time() + LONGEST_LIFE_SECONDS + CLOCK_SKEW_SECONDS:
        raise IdJagError("It may last an hour at most.")
    if "cnf" in claims:
        raise IdJagError("It is bound to a key, and this gateway issues only bearer tokens.")
    return claims


def _header_of(assertion: str) -> Json:
    if len(assertion) > MAX_CHARACTERS:
        raise IdJagError(f"It is longer than {MAX_CHARACTERS} characters.")
    try:
        header = jwt.get_unverified_header(assertion)
    except jwt.PyJWTError:
        raise IdJagError("It is not a signed JWT.") from None
    # The same keys sign ID tokens, which must not pass for grants.
    if str(header.get("typ")).lower().removeprefix("application/") != _TYPE:
        raise IdJagError(f"Its typ must be {_TYPE}.")
    if header.get("alg") not in _ALGORITHMS:
        raise IdJagError(f"Its alg must be one of {', '.join(_ALGORITHMS)}.")
    return header


def _keys_for(header: Json, key_set: Json) -> list[jwt.PyJWK]:
    keys = []
    for key in map(wire.as_object, wire.as_list(key_set.get("keys"))):
        is_named = header.get("kid") in (None, key.get("kid"))
        if is_named and key.get("use", "sig") == "sig" and key.get("alg", header["alg"]) == header["alg"]:
            with suppress(jwt.PyJWTError):  # a key of another type
                keys.append(jwt.PyJWK(key, header["alg"]))
    return keys


def _decoded(assertion: str, keys: list[jwt.PyJWK], issuer: str) -> Json:
    checks: Any = {"require": _REQUIRED, "verify_aud": False}
    for key in keys:
        try:
            return jwt.decode(assertion, key, _ALGORITHMS, checks, issuer=issuer, leeway=CLOCK_SKEW_SECONDS)
        except (jwt.InvalidSignatureError, jwt.InvalidKeyError):
            continue
        except jwt.MissingRequiredClaimError as error:
            raise IdJagError(f"It has no {error.claim}.") from None
        except jwt.PyJWTError as error:
            raise IdJagError(_REASONS.get(type(error), f"It is malformed ({type(error).__name__}).")) from None
    raise IdJagError("Its signature is not the identity provider's.")
