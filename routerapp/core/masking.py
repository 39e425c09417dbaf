"""What counts as a secret, and how it is kept out of shown settings, errors and audit rows.

- `masked` shows a server's setting, and `restore_arguments` reads a mask that is sent back.
- `Mask` takes a server's own secrets out of what it says.
- `Masker` makes the copy of a call's arguments that an audit row may keep. Every call runs it.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any
from urllib.parse import quote, unquote

from routerapp.core.limits import MAX_AUDITED_ARGUMENT_BYTES
from routerapp.core.wire import compact, storable

# In a setting, where sending it back keeps the stored secret.
MASK = "********"
# In an error or an audit row.
REDACTED = "***"
URL_FIELDS = ("url", "token_url", "issuer", "redirect_uri")

_SECRET_WORDS = (
    r"pass(?:word|wd|phrase|code)|secret|token|credential|authorization|cookie|bearer"
    r"|(?:api|access|private|signing|encryption|license|master)[_ -]?key|connection[_ -]?string"
)
# These count only as whole words: "bypass" and "author" are no secrets.
_SHORT_WORDS = r"pass|pwd|pin|otp|totp|auth|jwt|dsn|cvv|cvc|ssn"
# How the name of a secret setting ends. A bare "key" is one here, though in a call's arguments it is mostly an ID.
_SETTING_WORD = rf"(?:{_SECRET_WORDS}|credentials|key|pwd|auth|sig|signature|(?<![a-z])(?:{_SHORT_WORDS}|pat))"
# A JWT's first part stops where another might start, so that no text is scanned twice.
_TOKEN_SHAPES = (
    r"(?:gh[opsur]_|github_pat_|glpat-|xox[a-z]-|xapp-|ya29\.)[\w-]{8,}"
    r"|(?:sk|pk|rk|tck|tct|gh[opsur]|github_pat|glpat|xox[a-z]|hf|npm(?!_config_)"
    r"|ntn|sbp|gsk|pplx|tvly|lin_api|shpat|whsec)[_-][\w-]{16,}"
    r"|A[KS]IA[0-9A-Z]{16}|AIza[\w-]{30,}|eyJ(?:(?![_-]eyJ)[\w-]){8,}+\.[\w.-]{8,}"
)
_PRIVATE_KEY = r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----[^-]*"

# In a setting. Each has two groups: the label that stays, and the secret.
_TOKEN = re.compile(rf"((?<![A-Za-z0-9])(?<!\$\{{)|(?<=%20))({_TOKEN_SHAPES}|{_PRIVATE_KEY})")
_USER_INFO = re.compile(r"(://[^/?#:@\s]*:|://)([^/?#\s]+)(?=@)")
_QUERY_VALUE = re.compile(rf"((?:{_SETTING_WORD}|\bcode)=)([^&#\s]+)", re.IGNORECASE)
_NAMED_VALUE = re.compile(rf"""({_SETTING_WORD}["']?(?:=|:(?!//))\s*)(\S.*)""", re.IGNORECASE | re.DOTALL)
_VALUE_IN_SCRIPT = re.compile(rf"""((?<!\S)-[\w-]*{_SETTING_WORD} +)("[^"]*"|'[^']*'|(?!--)\S+)""", re.IGNORECASE)
_HEADER_VALUE = re.compile(r"(\A[\w-]+: *)(\S.*)", re.DOTALL)
_URL_PART = re.compile(r"([/=?])([\w%+~:-]{20,}+=*+)(?![^/?&#])", re.ASCII)
_BARE_VALUE = re.compile(r"(\A(?:[\w-]+=)?)(\w[\w+-]{19,}+=*+)\Z", re.ASCII)

_URL = re.compile(r"""(://[^/?#\s]*)([^\s"']*)""")
_WHOLE_URL = re.compile(r"(?:[\w-]+=)?[\w+.:-]+://\S*")
_SECRET_FLAG = re.compile(rf"-[\w-]*{_SETTING_WORD}", re.IGNORECASE)
_REFERENCE = re.compile(r"(?:(?:Bearer|Basic) )?\$\{(?:input:)?\w+\}")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)

# In a call's arguments.
_SECRET_NAME = re.compile(rf"{_SECRET_WORDS}|(?:^|_)(?:{_SHORT_WORDS})(?:_|$)")
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[^A-Za-z0-9]+")
# Wherever an alternative has a group, the text before it is a label and stays.
_SECRET_TEXT = re.compile(
    r"(?i:\b(?:bearer|basic) +)(?P<scheme>(?=[\w.~+/=-]{0,200}[\d=_-])[\w.~+/=-]{8,})"
    r"|://[^\s/:@]{0,200}:(?P<userinfo>[^\s/]{1,500})(?=@)"
    rf"""|(?i:{_SECRET_WORDS})\\?["']? ?[=:] ?(?P<assigned>"[^"]*"?|'[^']*'?|(?i:bearer +|basic +)?[^\s&,;]+)"""
    rf"|\b(?:{_TOKEN_SHAPES})|{_PRIVATE_KEY}"
)
_LABELS = ("name", "key", "label", "field", "element")
_LABELLED = ("value", "text")

# Masking "1" or "on" would hide nothing and ruin the text.
_SHORTEST_SECRET = 4
_SHORTEST_KNOWN_SECRET = 6

# Is given each secret that is found, and returns what to show.
Hide = Callable[[str], str]


def masked(field: str, value: Any) -> Any:
    """A setting's value, without the secrets inside it. `tenants.setting` masks a setting that is secret as a whole."""
    if field in ("headers", "env"):
        return dict.fromkeys(value, MASK)
    if field == "args":
        return mask_arguments(value)
    if field == "url":
        return mask_url(value)
    # An OAuth provider's URLs are public, and what looks random in their paths is the ID of a directory.
    return _mask_labelled_in_url(value, _hide) if field in URL_FIELDS else value


def mask_url(url: str) -> str:
    return _mask_url(url, _hide)


def mask_arguments(arguments: Sequence[str]) -> list[str]:
    return _mask_arguments(arguments, _hide)


def mask_text(text: str) -> str:
    """A status reason or a stderr tail, without the tokens that are recognised by shape or by place in a URL."""
    text = _URL.sub(lambda url: _mask_url(url[0], _redact), text)
    return _substitute(_TOKEN, text, _redact)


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

    _mask_url(url, collect)
    _mask_arguments(arguments, collect)
    return found


def credentials_and_query(text: str) -> Iterator[str]:
    """The parts of a URL that may be secret whatever they look like."""
    if "://" not in text:
        return
    for credentials in re.findall(r"://([^/?#\s]*)@", text):
        yield from (credentials, *credentials.split(":", 1))
    query = text.partition("?")[2]
    yield from (query, *(field.split("=", 1)[-1] for field in query.split("&")))


def _mask_arguments(arguments: Sequence[str], hide: Hide) -> list[str]:
    return [_mask_argument(each, previous, hide) for previous, each in zip(["", *arguments], arguments, strict=False)]


def _mask_argument(argument: str, previous: str, hide: Hide) -> str:
    if _SECRET_FLAG.fullmatch(previous) and not argument.startswith("--") and not _REFERENCE.fullmatch(argument):
        return hide(argument)
    shown = _mask_url(argument, hide) if "://" in argument else _substitute(_TOKEN, argument, hide)
    if _WHOLE_URL.fullmatch(argument):
        return shown
    if previous in ("--header", "-H"):
        shown = _substitute(_HEADER_VALUE, shown, hide)
    shown = _substitute(_NAMED_VALUE, _substitute(_VALUE_IN_SCRIPT, shown, hide), hide)
    return _substitute(_BARE_VALUE, shown, hide, _looks_random)


def _mask_url(text: str, hide: Hide) -> str:
    # Some hosted servers have no credential but a UUID in their URL.
    in_path = partial(_substitute, _URL_PART, hide=hide, only=lambda part: _looks_random(part) or _UUID.search(part))
    return _URL.sub(lambda url: url[1] + in_path(url[2]), _mask_labelled_in_url(text, hide))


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


def _hide(secret: str) -> str:
    return MASK


def _redact(secret: str) -> str:
    return REDACTED


class Mask:
    """Keeps known secrets out of errors and stderr tails."""

    def __init__(self, *secrets: str) -> None:
        self._secrets: list[str] = []
        self.add(*secrets)

    def add(self, *secrets: str) -> None:
        spellings = {spelling for secret in secrets for spelling in _spellings(secret)}.union(self._secrets)
        self._secrets = sorted((text for text in spellings if len(text) >= _SHORTEST_SECRET), key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, REDACTED)
        return text

    def within(self, value: object) -> object:
        """A JSON value of the same shape, with its strings masked."""
        if isinstance(value, dict):
            return {name: self.within(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self.within(item) for item in value]
        return self(value) if isinstance(value, str) else value


def _spellings(secret: str) -> set[str]:
    """A server may print a secret as it got it, inside JSON or a URL, or a line at a time."""
    quoted = quote(secret, safe="", errors="replace")
    return {secret, unquote(secret), quoted, json.dumps(secret)[1:-1], *map(str.strip, secret.splitlines())}


class Masker:
    """Masks one call. It remembers what it hid, because an error message may repeat it."""

    def __init__(self, known_secrets: Iterable[str] = ()) -> None:
        self._secrets = [secret for secret in known_secrets if len(secret) >= _SHORTEST_KNOWN_SECRET]
        self._room = MAX_AUDITED_ARGUMENT_BYTES

    def arguments(self, value: object) -> str:
        """JSON text of 8 KiB at most. Longer arguments become `{"truncated": true, "start": "..."}`."""
        text = compact(self._copy(value))
        if self._room >= 0 and len(text.encode()) <= MAX_AUDITED_ARGUMENT_BYTES:
            return text
        while len((cut := compact({"truncated": True, "start": text})).encode()) > MAX_AUDITED_ARGUMENT_BYTES:
            text = text[: len(text) * 9 // 10]
        return cut

    def text(self, text: str, limit: int) -> str:
        # Cut late, so that a secret which crosses the limit is still recognised.
        text = text[: limit + 4096]
        for secret in self._secrets:
            text = text.replace(secret, REDACTED)
        return storable(_SECRET_TEXT.sub(_mask_match, text))[:limit]

    def _copy(self, value: Any) -> Any:
        """Stops at the size limit, so 16 MiB of arguments cost no more than 8 KiB."""
        self._room -= 1
        if isinstance(value, str):
            kept = self.text(value, MAX_AUDITED_ARGUMENT_BYTES)
            self._room -= len(kept) if len(value) <= MAX_AUDITED_ARGUMENT_BYTES else len(value)
            return kept
        if isinstance(value, list):
            return [self._copy(item) for item in value[:MAX_AUDITED_ARGUMENT_BYTES] if self._room >= 0]
        if isinstance(value, int):
            self._room -= value.bit_length() // 4  # fewer than its digits
        return self._copy_object(value) if isinstance(value, dict) else value

    def _copy_object(self, value: dict[str, Any]) -> dict[str, Any]:
        # As in {"name": "DB_PASSWORD", "value": "..."}, or a browser tool that types into a password field.
        labelled = any(isinstance(label := value.get(name), str) and _is_secret_name(label[:100]) for name in _LABELS)
        copy = {}
        for name, item in value.items():
            if self._room < 0:
                break
            secret = _is_secret_name(name[:100]) or (labelled and name in _LABELLED)
            copy[self._copy(name)] = self._hide(item) if secret and not _is_harmless(name, item) else self._copy(item)
        return copy

    def _hide(self, value: object) -> str:
        if isinstance(value, str) and len(value) >= _SHORTEST_KNOWN_SECRET:
            self._secrets.append(value)
        return REDACTED


@lru_cache(maxsize=4096)
def _is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(_WORD_BREAK.sub("_", name).lower()) is not None


def _is_harmless(name: str, value: object) -> bool:
    """A boolean, or a count such as `max_tokens`."""
    return value is None or isinstance(value, bool) or (isinstance(value, int) and name.lower().endswith("tokens"))


def _mask_match(match: re.Match[str]) -> str:
    label_end = match.start(match.lastgroup or 0)
    return match.string[match.start() : label_end] + REDACTED
