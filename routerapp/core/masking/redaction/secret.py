"""Secrets in a result. An audit row hides whatever might be one. Here that would ruin code and cursors."""

import re

from routerapp.core.masking.detectors import TOKEN_SHAPES, TOKEN_STARTS, Span
from routerapp.core.masking.redaction.detector import ASSIGNS, Detector

_TOKEN = re.compile(rf"(?:(?<![A-Za-z0-9])|(?<=%[0-9A-F]{{2}}))(?:{TOKEN_SHAPES})", re.ASCII)
_TOKEN_START = re.compile(rf"(?={TOKEN_STARTS})[\w.-]{{12,100}}", re.ASCII)
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:\s{1,99}+[A-Z][\w-]{1,20}: [^\n\"]{0,200}+){0,5}+"
    r"(?P<key>(?:\s*+[A-Za-z0-9+/=]{20,}+)++(?:\s*+[A-Za-z0-9+/=]++){0,2}?\s*+-----END [A-Z0-9 ]{0,50}-----"
    r"|(?:\s*+[A-Za-z0-9+/=]{20,}+)++)"
)
_IN_URL = re.compile(r"""://[^\s/:@"]{0,200}+:([^\s/"]{1,500})@[\w\[]""")
_WEBHOOK_HOSTS = r"hooks\.slack\.com/services/|discord(?:app)?\.com/api/webhooks/"
_WEBHOOK = re.compile(rf"(?:{_WEBHOOK_HOSTS})([\w/-]{{30,200}})", re.ASCII)
_SCHEMES = r"(?:[Bb]earer|Basic) "
_AFTER_A_SCHEME = re.compile(rf"{_SCHEMES}([\w.~+/-]{{16,}}+=*)", re.ASCII)

_PASSWORDS = r"pass(?:word|wd|phrase)|[_;]pwd|_pass"
_KEYS = r"secret|token|(?:api|access|account|secret|private|signing|encryption|master)[_ -]?key|secret_key_base"
_NAMED = re.compile(
    rf"(?i:(?P<password>{_PASSWORDS})|{_KEYS})(?i:{ASSIGNS}) {{0,3}}+"
    r"""(?:"(?P<double>[^"\n]{6,4096}+)"|'(?P<single>[^'"\n]{6,4096}+)'|(?P<bare>[^\s"'`,;&]{6,4096}+))""",
    re.ASCII,
)
# Such a token marks a place or a request, and the next call needs it.
_NOT_A_CREDENTIAL = re.compile(
    r"(?:page|paging|pagination|next|prev(?:ious)?|continu(?:e|ation)|cursor|sync|delta|skip|resum(?:e|ption)"
    r"|start(?:ing)?|progress|idempotency|request|change|lock|upload|node|file|doc|folder)[_-]?token\Z",
    re.IGNORECASE,
)
# A call, an index or an attribute, if its names are words.
_CODE = re.compile(r"([\w.]++)[(\[<]|([A-Za-z_.]++)[)\]}:]*+\Z|(\w++(?:\.\w++)++)[)\]}:]*+\Z")
_PATH = re.compile(r"(?:\.{0,2}|~)(?:/[a-z_.-]++)++")
# What a schema, a form or a status has under the name "password".
_ABOUT_A_PASSWORD = re.compile(
    r"(?:\w*(?:pass|pwd|secret|string)[a-z_-]*|required|optional|(?:en|dis)abled|hidden|masked|example|undefined)",
    re.IGNORECASE,
)
_KEY = re.compile(r"(?!0x|arn:|\w+://)[\w.~+/=:|!@#$%^&*()-]{16,}", re.ASCII)

_PLACEHOLDER = re.compile(
    r"\A(?:[<\[{]|\$[{(]|\$[A-Z_]+\Z|%[\w()]+%\Z)|xxxxx|0{12}|\*\*\*|\.\.\.|…"
    r"|your[_ -]|change[_-]?me|placeholder|redacted",
    re.IGNORECASE,
)
_WORD = r"(?:[a-z]{1,15}+|[A-Z]{1,15}+(?![a-z])|[A-Z][a-z]{1,15}+)(?:[A-Z][a-z]{2,15}+|By|To|Of|Id){0,6}+"
_WORDS = re.compile(rf"(?:{_WORD}(?:[_ ./:,'-]++|\Z))++")
_WORDS_AND_NUMBERS = re.compile(rf"_*+(?:(?:{_WORD}[0-9]{{0,4}}+|[0-9]{{1,8}}+)(?:[_./-]++|\Z))++")


def _token(text: str, at: int) -> Span | None:
    # Judged by its start, or a long run of words such as "sk-sk-sk" would be read again from each.
    start = _TOKEN_START.match(text, at)
    if start and _is_random(start[0]) and (token := _TOKEN.match(text, at)):
        return at, at + len(token[0].rstrip("."))
    return None


def _private_key(text: str, at: int) -> Span | None:
    return key.span() if (key := _PRIVATE_KEY.match(text, at)) else None


def _in_url(text: str, at: int) -> Span | None:
    found = _IN_URL.match(text, at)
    is_real = found and not _PLACEHOLDER.search(found[1]) and found[1].lower() not in ("pass", "password", "secret")
    return found.span(1) if found and is_real else None


def _after_a_prefix(text: str, at: int) -> Span | None:
    found = _AFTER_A_SCHEME.match(text, at) or _WEBHOOK.match(text, at)
    return found.span(1) if found and _is_random(found[1]) else None


def _named(text: str, at: int) -> Span | None:
    if (found := _NAMED.match(text, at)) is None:
        return None
    group = found.lastgroup or 0
    value = found[group]
    if _PATH.fullmatch(value) or (group == "bare" and _is_code(value, found[0])):
        return None
    if found["password"]:
        is_prose = value.count(" ") > 1 or (" " in value and _WORDS.fullmatch(value))
        is_secret = not (is_prose or _PLACEHOLDER.search(value) or _ABOUT_A_PASSWORD.fullmatch(value))
    else:
        is_cursor = _NOT_A_CREDENTIAL.search(text, max(0, at - 16), at + len("token"))
        is_secret = not is_cursor and bool(_KEY.fullmatch(value)) and _is_random(value)
    return found.span(group) if is_secret else None


def _is_code(value: str, assignment: str) -> bool:
    code = _CODE.match(value)
    # PASSWORD=sunshine sets a variable, while password=sunshine may pass one.
    is_setting = value.isalpha() and assignment.removesuffix(value).endswith(("PASSWORD=", "PASS="))
    return bool(code and not is_setting and _WORDS_AND_NUMBERS.fullmatch(code[code.lastindex or 0]))


def _is_random(value: str) -> bool:
    return not _PLACEHOLDER.search(value) and not _WORDS_AND_NUMBERS.fullmatch(value)


DETECTORS = (
    Detector("secret", TOKEN_STARTS, _token),
    Detector("secret", "-----BEGIN ", _private_key),
    Detector("secret", r'://[^\s/:@"]*:[^\s/"]+@', _in_url),
    Detector("secret", f"{_SCHEMES}|{_WEBHOOK_HOSTS}", _after_a_prefix),
    Detector("secret", f"(?i:(?:{_PASSWORDS}|{_KEYS}){ASSIGNS})", _named),
)
