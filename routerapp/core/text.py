"""Cleans, shortens and quotes text that comes from users and servers."""

import json
import re
from typing import Any

from routerapp.core.wire import compact

_SURROGATE = re.compile("[\ud800-\udfff]")
_SENTENCE_END = re.compile(r"(?<!\be\.g)(?<!\bi\.e)(?<!\bvs)[.!?](?=\s|$)|[\u3002\uff01\uff1f]|(?=\n(?! *[a-z(]))")
# Whole lines: a Markdown heading, a bold label, a tag, a rule, or up to three words and a colon. Then a bullet.
_HEADINGS = re.compile(
    r"\A(?:(?:#+ .*|\*\*[^*\n]{1,40}\*\*:?|<\w+>|[-=]{3,}|\S+(?: \S+){0,2}[:\uff1a])[ \t\r]*(?:\n\s*|\Z))++(?:[-*] )?"
)
_MAX_SENTENCE_LENGTH = 200
_MAX_QUOTED_LENGTH = 100


def well_formed(text: str) -> str:
    """Replace lone surrogates: one of them makes a strict JSON parser refuse the whole message."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def well_formed_json(value: Any) -> Any:
    text = compact(value)
    repaired = well_formed(text)
    return value if repaired == text else json.loads(repaired)


def one_line(text: str) -> str:
    return " ".join(text.split())


def clip(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1].rstrip() + "…"


def first_sentence(text: str) -> str:
    """Of the text that follows any headings, such as "Returns:" or "# Usage"."""
    start = _HEADINGS.sub("", text.strip()[: 4 * _MAX_SENTENCE_LENGTH])[: 2 * _MAX_SENTENCE_LENGTH]
    end = _SENTENCE_END.search(start)
    return clip(one_line(start[: end.end()] if end else start), _MAX_SENTENCE_LENGTH)


def label(name: str) -> str:
    """A name as it is, or as a JSON string when it could pass for another line."""
    return name if name and name.isprintable() else json.dumps(name)


def legible_json(value: object, sort_keys: bool = False) -> str:
    """JSON for a person to review. Characters that are invisible or reorder the text are escaped."""
    lines = json.dumps(value, indent=2, ensure_ascii=False, sort_keys=sort_keys).split("\n")
    return "\n".join(line if line.isprintable() else "".join(map(_visible, line)) for line in lines)


def _visible(character: str) -> str:
    return character if character.isprintable() else json.dumps(character)[1:-1]


def quoted(name: str) -> str:
    return compact(clip(name, _MAX_QUOTED_LENGTH))


def origin_in(url: str) -> str:
    """The URL as it is written, up to its path. It is empty for anything but an http:// or https:// URL."""
    origin = re.match(r"https?://[^/?#]*", url, re.IGNORECASE)
    return origin[0] if origin else ""


def without_location(name: str) -> str:
    """A tool's or a prompt's name as it is, and only the scheme of a resource's URI, whose rest is the caller's."""
    scheme = re.match(r"[A-Za-z][\w+.-]*:(?=.)", name)
    return f"{scheme[0]}…" if scheme else name


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def client_length(text: str) -> int:
    """The length in UTF-16 units, which is how clients written in JavaScript measure a description."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2
