"""What counts as a secret, by its name or its shape, and where secrets and card numbers stand in a text.

Every call runs these. Each pattern takes linear time, and is skipped unless the text has a character that it needs.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from string import ascii_lowercase, ascii_uppercase

SECRET_WORDS = (
    r"pass(?:word|wd|phrase|code)|secret|token|credential|authorization|cookie|bearer"
    r"|(?:api|access|private|signing|encryption|license|master)[_ -]?key|connection[_ -]?string"
)
# These count only as whole words: "bypass" and "author" are no secrets.
SHORT_WORDS = r"pass|pwd|pw|pin|otp|totp|auth|jwt|dsn|cvv|cvc|ssn"
_PREFIXES = (
    r"(?:sk|pk|rk|tck|tct|hf|npm|ntn|sbp|gsk|pplx|tvly|lin_api|shpat|whsec|xai|figd|glsa|sntry[su]|dckr_pat|do[opr]_v1"
    r"|GOCSPX|PMAK|AGE-SECRET-KEY)[_-]|pypi-AgE|ATATT3|AIza|hvs\."
)
_DISTINCT_PREFIXES = r"gh[opsur]_|github_pat_|glpat-|xox[a-z]-|xapp-|ya29\."
# A JWT's first part stops where another might start, so that no text is scanned twice.
TOKEN_SHAPES = (
    rf"(?:{_DISTINCT_PREFIXES})[\w-]{{8,}}|(?!npm_config_)(?:{_PREFIXES})[\w-]{{16,}}"
    r"|A[KS]IA[0-9A-Z]{16}|SG\.[\w-]{22}\.[\w-]{43}|eyJ(?:(?![_-]eyJ)[\w-]){8,}+\.[\w.-]{8,}"
)
TOKEN_STARTS = rf"{_DISTINCT_PREFIXES}|{_PREFIXES}|A[KS]IA|SG\.|eyJ"
PRIVATE_KEY = r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----[^-]*"

_SECRET_NAME = re.compile(rf"{SECRET_WORDS}|(?:^|_)(?:{SHORT_WORDS})(?:_|$)")
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[^A-Za-z0-9]+")

# Each pattern's one group is the secret. They read the text in lower case, which is several times as fast as a flag.
_LOWER_CASE = str.maketrans(ascii_uppercase, ascii_lowercase)
_QUOTED = r""""[^"]*"?|'[^']*'?"""
_VALUE = rf"({_QUOTED}|\([^)]{{0,200}}\)|(?:bearer +|basic +)?[^\s&,;]+)"
_NAME = rf"""(?:{SECRET_WORDS})(?:_?key)?\\?["']?"""
_SHORT_NAME = rf"(?<![a-z])(?:{SHORT_WORDS})"
_ASSIGNED = re.compile(rf"(?:{_NAME}|{_SHORT_NAME})(?: *: *str)? *(?:=>|:=|=+) *{_VALUE}")
# In prose, a short name is often followed by a colon, as in "auth: failed". So it needs quotes on one side.
_AFTER_A_COLON = re.compile(rf"""(?:{_NAME} ?:|{_SHORT_NAME}(?:\\?["'] ?:|:(?= *["'])))(?! *(?:str *)?=) *{_VALUE}""")
_AFTER_A_SCHEME = re.compile(r"\b(?:bearer|basic) +((?=[\w.~+/=-]{0,200}[\d=_-])[\w.~+/=-]{8,})")
_IN_URL = re.compile(r"://[^\s/:@]{0,200}:([^\s/]{1,500})(?=@)")
_IN_SQL = re.compile(r"(?:identified(?: with \w+)? by|password) +('[^']*')")
# A command's words may also be the quoted items of a list in a script.
_THEN = r"""(?:["'], *| +)"""
_WORD = rf"""({_QUOTED}|[^\s"'-][^\s"']*)"""
_AFTER_A_FLAG = re.compile(rf"--(?:\w+-){{0,3}}(?:{SECRET_WORDS}|pass|pwd|pw){_THEN}{_WORD}")
_AFTER_A_USER = re.compile(
    rf"""-(?<![\w-]-)(?:[slkfiv]{{0,5}}u|-user|-proxy-user)(?:{_THEN}|=)?["']?(?!\d+:)[\w.@\\-]{{0,100}}:(?!//)"""
    rf"""([^\s"']+|{_QUOTED})"""
)
# A pattern is tried only on a text that has its sign.
_BY_SIGN = (
    ("=", _ASSIGNED),
    (":", _AFTER_A_COLON),
    (":", _AFTER_A_USER),
    ("://", _IN_URL),
    (" ", _AFTER_A_SCHEME),
    ("'", _IN_SQL),
    ("--", _AFTER_A_FLAG),
)
_SHORTEST_TOKEN = 12
_BY_SHAPE = re.compile(rf"\b(?:{TOKEN_SHAPES})|{PRIVATE_KEY}")

# To other programs, these flags mean a port or a switch. To MySQL, a word after a space is the database.
_ATTACHED_TO_P = re.compile(rf"""-p(?!["'][,\]])({_QUOTED}|[^\s"']+)""")
_AFTER_P, _AFTER_A = (re.compile(rf"-{letter}{_THEN}?{_WORD}") for letter in "pa")
_PASSWORD_FLAGS = {
    "mysql": _ATTACHED_TO_P,
    "mariadb": _ATTACHED_TO_P,
    "sshpass": _AFTER_P,
    "mongo": _AFTER_P,
    "login ": _AFTER_P,
    "redis-cli": _AFTER_A,
}
# A program's name, a flag, or the end of a command.
_COMMAND_PART = re.compile(rf"{'|'.join(_PASSWORD_FLAGS)}|-(?<![\w-]-)[pa]|&&|\n(?<!\\\n)")

# Unbroken or grouped as on the card. It looks ahead, so that a number before a card cannot swallow the card's start.
_CARD = re.compile(
    r"(?=[2-6]\d{3})(?<!\w)(?<!\d\.)"
    r"(?=(?P<digits>\d{13,19}|\d{4}(?P<gap>[ -])(?:\d{4}(?P=gap)\d{4}(?P=gap)\d{4}|\d{6}(?P=gap)\d{4,5}))"
    r"(?P<more>(?P=gap)\d{3}\b)?(?!\w|\.(?!0\b)\d))",
    re.ASCII,
)
_FOUR_DIGITS = re.compile(r"[2-6][0-9]{3}")
# The issuers' first digits and lengths. Without them, a tenth of all long numbers would pass.
CARD_NUMBERS = r"4\d{12}|3[47]\d{13}|3[0689]\d{12}|(?:2[2-7]|35|4\d|5[0-8]|6\d)\d{14}|(?:35|4\d|6\d)\d{17}"
_ISSUED = re.compile(CARD_NUMBERS)
# Luhn's step: each digit doubled, and the digits of that added up.
_DOUBLED = str.maketrans("0123456789", "0246813579")

Span = tuple[int, int]


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(_WORD_BREAK.sub("_", name).lower()) is not None


def find_secrets(text: str) -> list[Span]:
    """They may overlap, and come in any order."""
    spans = [match.span() for match in _BY_SHAPE.finditer(text)] if len(text) >= _SHORTEST_TOKEN else []
    if text.isalnum():
        return spans
    lower = text.translate(_LOWER_CASE)
    for sign, pattern in _BY_SIGN:
        if sign in text:
            spans += (match.span(1) for match in pattern.finditer(lower))
    if "-p" in text or "-a" in text:
        spans += _passwords_of_programs(text)
    return spans


def _passwords_of_programs(text: str) -> Iterator[Span]:
    flag, position = None, 0
    while part := _COMMAND_PART.search(text, position):
        position = part.end()
        if not part[0].startswith("-"):
            flag = _PASSWORD_FLAGS.get(part[0])
        elif flag and (password := flag.match(text, part.start())):
            yield password.span(1)
            position = password.end()


def find_cards(text: str) -> list[Span]:
    if not _FOUR_DIGITS.search(text):
        return []
    return [span for match in _CARD.finditer(text) if (span := _card_span(match))]


def card_at(text: str, position: int) -> Span | None:
    return _card_span(match) if (match := _CARD.match(text, position)) else None


def _card_span(match: re.Match[str]) -> Span | None:
    # Three more digits are the end of a long number, or else its security code.
    if match["more"] and is_card(match["digits"] + match["more"]):
        return match.start(), match.end("more")
    return match.span("digits") if is_card(match["digits"]) else None


def is_card(number: str) -> bool:
    """By its issuer, its length and its check digit."""
    digits = number.replace(" ", "").replace("-", "")
    if not _ISSUED.fullmatch(digits):
        return False
    return sum(map(int, digits[::-2] + digits[-2::-2].translate(_DOUBLED))) % 10 == 0


def replace_spans(text: str, spans: Iterable[Span], replacement: str) -> str:
    """Spans that overlap are replaced as one."""
    parts, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            parts += [text[done:start], replacement]
        done = max(done, end)
    return "".join(parts) + text[done:]
