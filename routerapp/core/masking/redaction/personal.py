"""Card numbers, IBANs, US social security numbers, mail addresses and phone numbers in a result."""

import re
from functools import cache

from routerapp.core.masking.detectors import CARD_NUMBERS, Span, card_at
from routerapp.core.masking.redaction.detector import ASSIGNS, Detector

# Not inside a longer name or number, such as a version, a UUID or a part number.
_ALONE_BEFORE = r"(?<!\w)(?<!\d[.-])"
_ALONE_AFTER = r"(?!\w|[.-]\d)"
_AFTER_A_LABEL = rf"""(?:[_ -]?(?:number|num|no\.?|#))?(?:{ASSIGNS}| is)? {{0,3}}+["']?"""

# The clue takes in what stands before a number, or the digits after each decimal point would be one.
_BEFORE_DIGITS = r"(?:\A|[^\w.]|\D\.)"
_BEFORE_A_CARD = re.compile(rf"{_BEFORE_DIGITS}(?=[2-6])", re.ASCII)
_GROUPED = r"[2-6]\d{3}[ -](?:\d{4}[ -]\d{4}[ -]\d{4}|\d{6}[ -]\d{4,5})"
_CARD_CLUE = rf"{_BEFORE_DIGITS}(?:{CARD_NUMBERS}|{_GROUPED})\b"
# One long number in ten has a card's check digit.
_NAMES_A_NUMBER = re.compile(
    r"""(?:(?<![A-Za-z])(?i:ids?|ts|at|ns|time|timestamp|hash|seed|size|bytes|version|offset|cursor)|[a-z](?:Ids?|ID|At))"""
    r"""["']? ?[=: ] ?["'\[]{0,2}\Z"""
)

_IBAN_CLUE = r"\b(?:[A-Z]{2}\d\d(?:[ -]?[A-Z\d]){11}|[a-z]{2}\d\d(?:[a-z\d]{11,30}\b| [a-z\d]{4} [a-z\d]{4} ))"
_IBAN_START = re.compile(r"(?<![A-Za-z0-9])([A-Za-z]{2})[0-9]{2}")

_SSN_LABELS = r"ssn|social[_ -]?security"
_SSN = re.compile(
    rf"{_ALONE_BEFORE}(?<![A-Za-z]-)(\d{{3}}-\d\d-\d{{4}}|(?<!\d )\d{{3}} \d\d \d{{4}}(?! \d)){_ALONE_AFTER}"
    rf"|(?i:(?:{_SSN_LABELS}){_AFTER_A_LABEL})(\d{{3}}[ .-]?\d\d[ .-]?\d{{4}})(?!\w)",
    re.ASCII,
)

# Chinese and Japanese put no space before an address, so letters from U+3000 on are no part of one.
_LETTER = r"[^\W\u3000-\U0010ffff]"
_LOCAL_PART = re.compile(rf"(?<!{_LETTER}){_LETTER}(?:{_LETTER}|[.%+'-])*+\Z")
_DOMAIN = re.compile(rf"@(?:(?:{_LETTER}|-){{1,63}}+\.){{1,8}}([A-Za-z]{{2,24}}+)(?![0-9_-])")
_FILE_ENDINGS = frozenset({"png", "jpg", "jpeg", "gif", "svg", "webp", "js", "css", "json", "service", "tgz"})
_URL_PASSWORD = re.compile(r'://[^\s/",]*:[^\s/",]*\Z')

_PHONE_LABELS = r"phone|mobile|\b(?:tel|fax|cell)"
_PHONE_CLUE = rf"\+[1-9]|(?:\b1[ .-])?(?:\(\d{{3}}\)|\b\d{{3}}[ .-]\d{{3}}[ .-]\d{{4}})|(?i:{_PHONE_LABELS})"
_INTERNATIONAL = re.compile(r"(?<![\w+])\+[1-9]\d{0,14}+(?:(?:[ .-]| ?\(|\) ?)\d{1,12}+){0,7}(?!\w)", re.ASCII)
_NATIONAL = re.compile(
    rf"{_ALONE_BEFORE}((?:1[ .-])?(?:\([2-9]\d\d\) ?\d{{3}}[ .-]|[2-9]\d\d(?:-\d{{3}}-|\.\d{{3}}\.))\d{{4}}"
    rf"|(?<!\d )[2-9]\d\d \d{{3}} \d{{4}}(?! \d)){_ALONE_AFTER}"
    rf"|(?i:(?:{_PHONE_LABELS})\.?{_AFTER_A_LABEL})(?!\d{{4}}-\d\d-\d\d)(\(?\d(?:\)?[ ./-]?\d){{6,14}})(?!\w)",
    re.ASCII,
)
_LAST_GROUP = re.compile(r"\D+\d+\Z")


def _card(text: str, at: int) -> Span | None:
    if (before := _BEFORE_A_CARD.match(text, at)) is None:
        return None
    at = before.end()
    span = card_at(text, at)
    is_id = span and text[at + 4].isdigit() and _NAMES_A_NUMBER.search(text, max(0, at - 16), at)
    return None if is_id else span


def _iban(text: str, at: int) -> Span | None:
    start = _IBAN_START.match(text, at)
    shape = _iban_shape(start[1].upper()) if start else None
    if shape is None or (found := shape.match(text, at)) is None:
        return None
    from stdnum import iban

    return found.span() if iban.is_valid(found[0], check_country=False) else None


@cache
def _iban_shape(country: str) -> re.Pattern[str] | None:
    from stdnum import numdb

    # Such as "8!n10!n", for eight digits and ten more.
    parts = numdb.get("iban").info(country)[0][1].get("bban", "")
    length = sum(map(int, re.findall(r"\d+", parts)))
    return re.compile(rf"....(?:[ -]?[A-Za-z0-9]){{{length}}}(?![A-Za-z0-9])") if length else None


def _ssn(text: str, at: int) -> Span | None:
    if (found := _SSN.match(text, at)) is None:
        return None
    group = found.lastindex or 0
    digits = re.sub(r"\D", "", found[group])
    # These are never issued. Areas from 900 are, as taxpayer numbers for people who have no other.
    is_issued = digits[:3] not in ("000", "666", "999") and digits[3:5] != "00" and digits[5:] != "0000"
    return found.span(group) if is_issued else None


def _email(text: str, at: int) -> Span | None:
    domain = _DOMAIN.match(text, at)
    local = _LOCAL_PART.search(text, max(0, at - 64), at) if domain else None
    if not domain or not local or domain[1] in _FILE_ENDINGS:
        return None
    is_login = local[0] == "git" or _URL_PASSWORD.search(text, max(0, at - 128), at)
    return None if is_login else (local.start(), domain.end())


def _phone(text: str, at: int) -> Span | None:
    if found := _NATIONAL.match(text, at):
        return found.span(found.lastindex or 0)
    number = found[0] if (found := _INTERNATIONAL.match(text, at)) else ""
    # Another number may follow it.
    while len(number) >= 8:
        if _is_phone_number(number):
            return at, at + len(number)
        number = _LAST_GROUP.sub("", number)
    return None


def _is_phone_number(text: str) -> bool:
    import phonenumbers

    try:
        number = phonenumbers.parse(text)
    except phonenumbers.NumberParseException:
        return False
    if len(re.findall(r"\d+", text)) < 3:  # it could be a signed number
        return phonenumbers.is_valid_number(number)
    return phonenumbers.is_possible_number_with_reason(number) == phonenumbers.ValidationResult.IS_POSSIBLE


DETECTORS = (
    Detector("iban", _IBAN_CLUE, _iban),
    Detector("ssn", rf"\b\d{{3}}[ -]\d\d[ -]\d{{4}}\b|(?i:(?:{_SSN_LABELS})(?:[^a-z]|n))", _ssn),
    Detector("email", "@", _email),
    Detector("phone", _PHONE_CLUE, _phone),
    # Last, since a phone number may have a card's check digit.
    Detector("card", _CARD_CLUE, _card),
)
