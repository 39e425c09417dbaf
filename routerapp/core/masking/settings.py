"""Shows a server's settings without the secrets inside them, and reads a mask that is sent back."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from routerapp.core.masking import MASK, REDACTED
from routerapp.core.masking.detectors import PRIVATE_KEY, SECRET_WORDS, SHORT_WORDS, TOKEN_SHAPES

URL_FIELDS = ("url", "openapi", "token_url", "issuer", "redirect_uri")

# How the name of a secret setting ends. A bare "key" is one here, though in a call's arguments it is mostly an ID.
_SETTING_WORD = rf"(?:{SECRET_WORDS}|credentials|key|pwd|auth|sig|signature|(?<![a-z])(?:{SHORT_WORDS}|pat|pw))"

# In a setting. Each has two groups: the label that stays, and the secret.
_TOKEN = re.compile(rf"((?<![A-Za-z0-9])(?<!\$\{{)|(?<=%20))({TOKEN_SHAPES}|{PRIVATE_KEY})")
_USER_INFO = re.compile(r"(://[^/?#:@\s]*:|://)([^/?#\s]+)(?=@)")
_QUERY_VALUE = re.compile(rf"((?:{_SETTING_WORD}|\bcode)=)([^&#\s]+)", re.IGNORECASE)
_NAMED_VALUE = re.compile(rf"""({_SETTING_WORD}["']?(?:=|:(?!//))\s*)(\S.*)""", re.IGNORECASE | re.DOTALL)
_VALUE_IN_SCRIPT = re.compile(rf"""((?<!\S)-[\w-]*{_SETTING_WORD} +)("[^"]*"|'[^']*'|(?!--)\S+)""", re.IGNORECASE)
_HEADER_VALUE = re.compile(r"(\A[\w-]+: *)(\S.*)", re.DOTALL)
_URL_PART = re.compile(r"([/=?])([\w%+~:-]{20,}+=*+)(?![^/?&#])", re.ASCII)
_BARE_VALUE = re.compile(r"(\A(?:[\w-]+=)?)(\w[\w+-]{19,}+=*+)\Z", re.ASCII)

# Short options, as in `mysql -pX`, `mongosh -p X` and `curl -u bob:X`. They are also read inside a script.
_NO_PASSWORD = r"(?:[\d.:]+(?:/(?:tcp|udp))?|@[\w.-]+/\S+|[\w.-]+@(?:latest|[\d.]+)|(?:~|\.{0,2})/\S*|--\S*)(?!\S)"
_OTHER_OPTION = r"(?:ass|ath|lugin|o(?:ll|ol|rt)|r(?:efix|etty|int|ofile|oject|oto|ovider|oxy)|w)[a-z_-]*(?:[=\s]|\Z)"
_SHORT_PASSWORD = re.compile(
    rf"""((?<!\S)-[pP](?: +|=|(?!{_OTHER_OPTION})))(?!{_NO_PASSWORD})("[^"]*"|'[^']*'|[^\s=]\S*)"""
)
_USER_PASSWORD = re.compile(r"((?<!\S)(?:-u *|--user[= ])[^\s:]{1,200}:)(?!//|\d+(?!\S))(\S+)")
_BARE_USER_INFO = re.compile(r"(\A(?:[\w-]+=)?[\w.-]+:)([^\s/@]+)(?=@(?!sha256:))")

# It leads to a refusal, so it takes fewer names than a mask does.
_CREDENTIAL_IN_JSON = re.compile(
    rf'(?:{SECRET_WORDS}|secret[_ -]?key)": "[^"{{]{{6,}}+"|://[^/:@"\s]*+:[^/@"\s]++@', re.IGNORECASE
)

_URL = re.compile(r"""(://[^/?#\s]*)([^\s"']*)""")
_WHOLE_URL = re.compile(r"(?:[\w-]+=)?[\w+.:-]+://\S*")
_SECRET_FLAG = re.compile(rf"-[\w-]*{_SETTING_WORD}", re.IGNORECASE)
_REFERENCE = re.compile(r"(?:(?:Bearer|Basic) )?\$\{(?:(?:input:)?\w+|file:/[^${}]+)\}")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)

# Is given each secret that is found, and returns what to show.
Hide = Callable[[str], str]


def _hide(secret: str) -> str:
    return MASK


def mask_setting(field: str, value: Any) -> Any:
    """A setting's value, without the secrets inside it. `tenants.setting` masks a setting that is secret as a whole."""
    if field in ("headers", "env"):
        return dict.fromkeys(value, MASK)
    if field == "args":
        return mask_arguments(value)
    if field in ("url", "openapi"):
        return mask_url(value)
    # An OAuth provider's URLs are public, and what looks random in their paths is the ID of a directory.
    return _mask_labelled_in_url(value, _hide) if field in URL_FIELDS else value


def mask_url(text: str, hide: Hide = _hide) -> str:
    # Some hosted servers have no credential but a UUID in their URL.
    in_path = partial(_substitute, _URL_PART, hide=hide, only=lambda part: _looks_random(part) or _UUID.search(part))
    return _URL.sub(lambda url: url[1] + in_path(url[2]), _mask_labelled_in_url(text, hide))


def mask_arguments(arguments: Sequence[str], hide: Hide = _hide) -> list[str]:
    return [_mask_argument(each, previous, hide) for previous, each in zip(["", *arguments], arguments, strict=False)]


def holds_credential(json_text: str) -> bool:
    """In text as `json.dumps` writes it, with a space after each name."""
    return bool(_TOKEN.search(json_text) or _CREDENTIAL_IN_JSON.search(json_text))


def mask_text(text: str) -> str:
    """A status reason or a stderr tail, without the tokens that are recognised by shape or by place in a URL."""
    text = _URL.sub(lambda url: mask_url(url[0], lambda _: REDACTED), text)
    return _substitute(_TOKEN, text, lambda _: REDACTED)


def restore_arguments(given: Sequence[str], stored: Sequence[str]) -> list[str]:
    """Put back each stored argument whose masked form was sent, after the same argument as before."""
    shown = mask_arguments(stored)
    originals: dict[tuple[str, str], list[str]] = {}
    for previous, mask, original in zip(["", *shown], shown, stored, strict=False):
        originals.setdefault((previous if mask == MASK else "", mask), []).append(original)
    restored = []
    for previous, argument in zip(["", *given], given, strict=False):
        candidates = originals.get((previous if argument == MASK else "", argument))
        restored.append(candidates.pop(0) if candidates else argument)
    return restored


def secrets_in(url: str, arguments: Sequence[str]) -> list[str]:
    """What `mask_url` and `mask_arguments` hide. Of "Bearer abc" it is "abc", which is recognised without the rest."""
    found = []

    def collect(secret: str) -> str:
        found.append(secret.strip().rpartition(" ")[2].strip("\"'}"))
        return secret

    mask_url(url, collect)
    mask_arguments(arguments, collect)
    return found


def credentials_and_query(text: str) -> Iterator[str]:
    """The parts of a URL that may be secret whatever they look like."""
    if "://" not in text:
        return
    for credentials in re.findall(r"://([^/?#\s]*)@", text):
        yield from (credentials, *credentials.split(":", 1))
    query = text.partition("?")[2]
    yield from (query, *(field.split("=", 1)[-1] for field in query.split("&")))


def _mask_argument(argument: str, previous: str, hide: Hide) -> str:
    if _SECRET_FLAG.fullmatch(previous) and not argument.startswith("--") and not _REFERENCE.fullmatch(argument):
        return hide(argument)
    if previous in ("-p", "-P") and not re.match(_NO_PASSWORD, argument) and not _REFERENCE.fullmatch(argument):
        return hide(argument)
    shown = mask_url(argument, hide) if "://" in argument else _substitute(_TOKEN, argument, hide)
    if _WHOLE_URL.fullmatch(argument):
        return shown
    if previous in ("--header", "-H"):
        shown = _substitute(_HEADER_VALUE, shown, hide)
    if previous in ("--user", "-u"):
        shown = _substitute(_USER_PASSWORD, f"-u{shown}", hide).removeprefix("-u")
    for pattern in (_BARE_USER_INFO, _USER_PASSWORD, _SHORT_PASSWORD, _VALUE_IN_SCRIPT, _NAMED_VALUE):
        shown = _substitute(pattern, shown, hide)
    return _substitute(_BARE_VALUE, shown, hide, _looks_random)


def _mask_labelled_in_url(text: str, hide: Hide) -> str:
    for pattern in (_USER_INFO, _QUERY_VALUE, _TOKEN):
        text = _substitute(pattern, text, hide)
    return text


def _substitute(pattern: re.Pattern[str], text: str, hide: Hide, only: Callable[[str], object] = bool) -> str:
    def replacement(match: re.Match[str]) -> str:
        label, value = match.groups()
        return label + hide(value) if only(value) and not _REFERENCE.fullmatch(value) else match[0]

    return pattern.sub(replacement, text)


def _looks_random(text: str) -> bool:
    """Hex or base64, as opposed to words with a year or a version among them."""
    if _UUID.fullmatch(text):
        return False
    breaks = re.findall(r"[A-Za-z](?=[0-9])|[0-9](?=[A-Za-z])|[A-Z]{2}(?=[a-z])|[a-z](?=[A-Z]{2})", text)
    has_long_run = any(not run.isalpha() for run in re.findall(r"[A-Za-z0-9]{20,}", text))
    return has_long_run or len(breaks) >= 5
