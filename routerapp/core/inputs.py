"""`${input:NAME}` in a library entry, which stands for a value that a tenant's admin gives.

An input stays one value. This module says where one may stand, which values it may take, and how it is written there.
`$${input:NAME}` is that text itself.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from urllib.parse import quote

from routerapp.core.personal import MAX_VALUE_LENGTH

INPUT_NAME = r"[A-Za-z_][A-Za-z0-9_]{0,63}"
INPUT = re.compile(rf"\$(?P<verbatim>\$)?\{{input:(?P<input>{INPUT_NAME})\}}")

_IN_PATH = re.compile(
    rf"(?:--?[\w-]+=)?(?P<folder>(?:\$\{{\w+(?::-[^}}]*)?\}})?(?:/[^/$]+)*)/[^/$]*\$\{{input:(?P<name>{INPUT_NAME})\}}"
)
_ANY_SPELLING = re.compile(r"(?<!\$)\$\{input:(?!-)")
_VARIABLE = re.compile(r"(?<!\$)\$\{(?!input:\w)[^}]*\}")
# Stands for an input while a text is examined. No stored text holds a NUL.
_HERE = "\0"
_AUTHORITY = re.compile(r"://([^/?#\s]*)")

# Programs that run what their arguments say, each with the options whose value is code or names the code to run.
_RUNNERS = {
    r"(ba|da|a|z|k|mk|c|tc|fi)?sh|busybox|su|runuser|flock|script": r"-\w*c\w*|--command",
    r"python[\d.]*|pypy[\d.]*": r"-\w*[cm]",
    r"node(js)?|bun|deno|tsx": r"-[epr]+|--(eval|print|require|import|loader)|eval|run|x",
    r"perl|ruby|php|lua|Rscript": r"-\w*[eErM]",
    r"npx|npm|pnpx|pnpm|yarn|bunx": r"-[cp]|--(call|package|registry)|exec|dlx|run",
    r"uvx?|pipx": r"--(from|with|spec|index|index-url)|run",
    r"env|[gm]?awk|sed": r"-\w*[Se]|--split-string",
}
# These join their arguments into a script.
_JOINERS = re.compile(r"ssh|watch|pwsh|powershell|cmd")


def inputs_in(texts: Iterable[str]) -> tuple[str, ...]:
    found = (match for text in texts for match in INPUT.finditer(text))
    return tuple(dict.fromkeys(match["input"] for match in found if not match["verbatim"]))


def folders_of_inputs(texts: Iterable[str]) -> dict[str, str]:
    """For each input that continues an absolute path, as in `/shared/${input:TEAM}`, the folder before it."""
    found = (match for text in texts if (match := _IN_PATH.match(text)))
    return {match["name"]: match["folder"] or "/" for match in found}


def mentions_input(text: str) -> bool:
    """Even with a name that is not valid."""
    return bool(_ANY_SPELLING.search(text))


def text_problem(text: str) -> str | None:
    """Why an input cannot stand as it does in an argument, a URL, or the value of a header or a variable."""
    if mentions_input(INPUT.sub("", text)):
        return "Write ${input:NAME}, with up to 64 letters, digits and _ in the name."
    if any(map(mentions_input, _VARIABLE.findall(text))):
        return "An input cannot be a variable's default. Give the input a default instead."
    marked = _marked(text)
    hosts = (authority.rpartition("@")[2] for authority in _AUTHORITY.findall(marked))
    if f"{_HERE}://" in marked or any(_HERE in host for host in hosts):
        return "An input cannot stand in the scheme, host or port of a URL."
    return None


def url_problem(url: str) -> str | None:
    if mentions_input(url) and not re.match(r"https?://[^/?#\0]+[/?]", _marked(url)):
        return "An input may stand only in the URL's path or query, after an origin that is written out."
    return text_problem(url)


def command_problem(command: str, arguments: Sequence[str]) -> str | None:
    """Why the arguments' inputs could become more than values. The sandbox confines what this does not foresee."""
    code_options: list[str] = []
    awaits_code = joins = False
    for word in (command, *arguments):
        if mentions_input(word):
            if problem := text_problem(word):
                return problem
            if awaits_code or joins or any(re.fullmatch(each, word.partition("=")[0]) for each in code_options):
                return "An input cannot stand in a script, or name what is run. Pass it in a variable instead."
            if re.match(r"-[^=]*\0", _marked(word)):
                return "An input cannot be part of an option's name. Write --option=${input:NAME}."
            continue
        program = word.rpartition("/")[2]
        own_options = [options for runner, options in _RUNNERS.items() if re.fullmatch(runner, program)]
        code_options += own_options
        joins |= bool(_JOINERS.fullmatch(program))
        if own_options or any(re.fullmatch(each, word) for each in code_options):
            awaits_code = True
        elif not word.startswith("-"):
            awaits_code = False
    return None


def value_problems(values: Mapping[str, str], arguments: Sequence[str], texts: Sequence[str]) -> dict[str, str]:
    """By the input's name. `texts` are the other places where inputs stand. No message repeats a value."""
    problems = {}
    for argument in arguments:
        if (names := inputs_in([argument])) and not argument.startswith("-"):
            # A variable before the input may be empty.
            filled = INPUT.sub(lambda match: values.get(match["input"], "?"), _VARIABLE.sub("", argument))
            if filled.startswith("-"):
                problems[names[0]] = "It would start an argument with '-', which makes it an option."
    for text in (*arguments, *texts):
        for match in INPUT.finditer(text):
            if _is_in_url(match) and values.get(match["input"]) in (".", ".."):
                problems[match["input"]] = "It stands in a URL, so it cannot be '.' or '..'."
    climbing = (name for name in folders_of_inputs([*arguments, *texts]) if ".." in values.get(name, "").split("/"))
    problems |= dict.fromkeys(climbing, "It stands in a path, so it cannot hold '..'.")
    for name, value in values.items():
        if len(value) > MAX_VALUE_LENGTH:
            problems[name] = f"It is longer than {MAX_VALUE_LENGTH:,} characters."
        elif not value.isprintable():
            problems[name] = "It holds a line break or another character that cannot be printed."
    return problems


def written(match: re.Match[str], values: Mapping[str, str]) -> str:
    """What replaces a match of `INPUT`. Inside a URL it is percent-encoded, so that it stays in its own part."""
    if match["verbatim"]:
        return match[0][1:]
    value = values[match["input"]]
    return quote(value, safe="") if _is_in_url(match) else value


def _is_in_url(match: re.Match[str]) -> bool:
    _, scheme, rest = match.string[: match.start()].rpartition("://")
    return bool(scheme) and not re.search(r"\s", rest)


def _marked(text: str) -> str:
    return INPUT.sub(lambda match: "" if match["verbatim"] else _HERE, _VARIABLE.sub("", text))
