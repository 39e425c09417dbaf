"""Made-up values of each kind in their usual spellings, and the texts that they stand in."""

import base64
import json
import re
import string
import textwrap
from random import Random
from typing import NamedTuple

import phonenumbers
from stdnum import iban, luhn, numdb

_ALPHANUMERIC = string.ascii_letters + string.digits
_URL_SAFE = _ALPHANUMERIC + "_-"
_HEX = "0123456789abcdef"
_CARDS = (("4", 16), ("4", 13), ("4", 19), ("51", 16), ("2221", 16), ("37", 15), ("6011", 16), ("3530", 16), ("36", 14))
_COUNTRIES = ("DE", "GB", "FR", "NL", "ES", "IT", "CH", "BE", "NO", "PL", "SE", "AT", "IE", "MT", "SA", "BR")
_TOKENS = (
    *(("ghp_", _ALPHANUMERIC, 36), ("github_pat_11", _ALPHANUMERIC + "_", 80), ("glpat-", _URL_SAFE, 20)),
    *(("xoxb-2048-4096-", _ALPHANUMERIC, 24), ("sk-proj-", _URL_SAFE, 100), ("sk-ant-api03-", _URL_SAFE, 95)),
    *(("sk_live_", _ALPHANUMERIC, 24), ("AKIA", string.ascii_uppercase + "234567", 16), ("AIza", _URL_SAFE, 35)),
    *(("hf_", string.ascii_letters, 34), ("npm_", _ALPHANUMERIC, 36), ("dop_v1_", _HEX, 64), ("ya29.", _URL_SAFE, 120)),
)


class Sample(NamedTuple):
    text: str
    # No part of it may be left.
    value: str


def sample(kind: str, chance: Random) -> Sample:
    label, value = _MAKERS[kind](chance)
    line = label.format(value)
    spellings = [
        line,
        f"As discussed, {line} is what we have on file.",
        f"| Ann | {line} | 2026-01-05 |",
        f"Details:\n\t{line}\nRegards",
        f"记录：{line} 已更新",  # noqa: RUF001
        json.dumps({"id": 7, "note": f"see\n{line}\n"}, indent=chance.choice([None, 2])),
        json.dumps({"body": json.dumps([f"é\n{line}"])}),
    ]
    return Sample(chance.choice(spellings), value)


def is_left(sample: Sample, redacted: str) -> bool:
    parts = re.findall(r"[A-Za-z0-9]{4,}", sample.value)
    rest, markers = re.subn(r"\[redacted \w+\]", "", redacted)
    # A short part may also be in the text around it.
    return not markers or any(rest.count(part) >= sample.text.count(part) for part in parts)


def _letters(chance: Random, alphabet: str, count: int) -> str:
    return "".join(chance.choices(alphabet, k=count))


def _digits(chance: Random, count: int) -> str:
    return _letters(chance, string.digits, count)


def _secret(chance: Random) -> tuple[str, str]:
    prefix, alphabet, length = chance.choice(_TOKENS)
    token = ("{}", prefix + _letters(chance, alphabet, length))
    claims = base64.urlsafe_b64encode(json.dumps({"sub": _digits(chance, 9)}).encode()).decode().rstrip("=")
    key = textwrap.fill(base64.b64encode(chance.randbytes(chance.randint(100, 1200))).decode(), 64)
    password = _letters(chance, _ALPHANUMERIC + "!#*", chance.randint(7, 19)) + _digits(chance, 1)
    return chance.choice(
        [
            *[token] * 6,
            ("{}", f"eyJhbGciOiJIUzI1NiJ9.{claims}.{_letters(chance, _URL_SAFE, 43)}"),
            ("{}", f"-----BEGIN RSA PRIVATE KEY-----\n{key}\n-----END RSA PRIVATE KEY-----"),
            ("aws_secret_access_key = {}", _letters(chance, _ALPHANUMERIC + "+/", 40)),
            ("Authorization: Bearer {}", _letters(chance, _URL_SAFE, 40)),
            (chance.choice(["API_KEY={}", "client_secret: {}", '"accessToken": "{}"']), _letters(chance, _HEX, 32)),
            (chance.choice(["DB_PASSWORD={}", "password: '{}'", "postgres://app:{}@db.example/shop"]), password),
        ]
    )


def _card(chance: Random) -> tuple[str, str]:
    prefix, length = chance.choice(_CARDS)
    number = prefix + _digits(chance, length - len(prefix) - 1)
    number += luhn.calc_check_digit(number)
    groups = [number[:4], number[4:10], number[10:]] if length in (14, 15) else textwrap.wrap(number, 4)
    gap = "" if length == 13 else chance.choice(["", " ", "-", "\xa0"])
    return chance.choice(["{}", "card: {}", "Visa {} 12/29"]), gap.join(groups)


def _iban(chance: Random) -> tuple[str, str]:
    country = chance.choice(_COUNTRIES)
    alphabets = {"n": string.digits, "a": string.ascii_uppercase, "c": string.digits * 4 + string.ascii_uppercase}
    parts = re.findall(r"(\d+)!(\w)", numdb.get("iban").info(country)[0][1]["bban"])
    account = "".join(_letters(chance, alphabets[letter], int(count)) for count, letter in parts)
    number = country + iban.calc_check_digits(f"{country}00{account}") + account
    return chance.choice(["{}", "IBAN {} BIC"]), chance.choice([number, iban.format(number), number.lower()])


def _ssn(chance: Random) -> tuple[str, str]:
    groups = (f"{chance.randint(1, 665):03}", f"{chance.randint(1, 99):02}", f"{chance.randint(1, 9999):04}")
    label = chance.choice(["SSN: {}", "social security number {}", '"ssn": "{}"'])
    return chance.choice([("{}", "-".join(groups)), ("{}", " ".join(groups)), (label, "".join(groups))])


def _email(chance: Random) -> tuple[str, str]:
    local = chance.choice(["maria", "maria.jones", "m_jones+news", "o'brien", "MJones84", "józef"])
    domain = chance.choice(["corp.example", "mail.corp.example", "my-shop.test", "Corp.Example"])
    return chance.choice(["{}", "Maria <{}>", "mailto:{}", "'{}'", "({})."]), f"{local}@{domain}"


def _phone(chance: Random) -> tuple[str, str]:
    region = chance.choice(["US", "US", "GB", "DE", "FR", "IN", "JP", "BR", "AU"])
    number = phonenumbers.example_number_for_type(region, phonenumbers.PhoneNumberType.MOBILE)
    number.national_number = number.national_number // 10_000 * 10_000 + chance.randrange(10_000)
    formats = phonenumbers.PhoneNumberFormat
    styles = (formats.E164, formats.INTERNATIONAL, formats.NATIONAL)
    plain, international, national = (phonenumbers.format_number(number, style) for style in styles)
    spellings = [("{}", plain), ("{}", international), ("Phone: {}", national)]
    if region == "US":
        groups = re.findall(r"\d+", national)
        spellings += [("{}", national), *(("{}", gap.join(groups)) for gap in "-. ")]
    return chance.choice(spellings)


_MAKERS = {"secret": _secret, "card": _card, "iban": _iban, "ssn": _ssn, "email": _email, "phone": _phone}
