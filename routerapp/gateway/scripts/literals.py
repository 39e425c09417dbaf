"""Reads what Python prints for a list or a dict, which is how many servers written in it return rows.

`ast.literal_eval` would hold the interpreter's lock throughout, and take a hundred times the text's size in memory.
"""

import json
import re

from routerapp.core import wire

_TOKEN = re.compile(
    r"""(?P<string>'(?:[^'\\\n]++|\\.)*+'|"(?:[^"\\\n]++|\\.)*+")"""
    r"|(?P<key>-?\d++(?=:))|(?P<word>True|False|None|\(|,?\))|(?P<same>-?\d++(?:\.\d++)?(?:e[-+]\d++)?|[][{}:,\s])|."
)
_WORDS = {"True": "true", "False": "false", "None": "null", "(": "[", ")": "]", ",)": "]"}
_ESCAPE = re.compile(r"\\(x[0-9a-f]{2}|u[0-9a-f]{4}|U00[0-9a-f]{6}|.)")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", "\\": "\\", "'": "'", '"': '"'}


def decode(text: str) -> object:
    """As JSON's types: a tuple is a list, and a key is text. Raises `ValueError` for anything else."""
    if not text.lstrip().startswith(("[", "{")):
        raise ValueError("It is not a list or a dict.")
    return wire.decode(_TOKEN.sub(_as_json, text))


def _as_json(token: re.Match[str]) -> str:
    match token.lastgroup:
        case "string":
            return json.dumps(_ESCAPE.sub(_unescaped, token[0][1:-1]))
        case "key":
            return f'"{token[0]}"'
        case "word":
            return _WORDS[token[0]]
        case "same":
            return token[0]
    raise ValueError("It is not a literal.")


def _unescaped(escape: re.Match[str]) -> str:
    return _ESCAPED.get(escape[1]) or chr(int(escape[1][1:], 16))
