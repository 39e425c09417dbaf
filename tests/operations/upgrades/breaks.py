"""Compares two surfaces as the user docs show them: commands, options, routes and fields.

The names of the API's schemas and operations are the code's own, and may change.
"""

import re
from collections import defaultdict

_COMMAND_OR_ROUTE = re.compile(r"toolcrib\b|[A-Z]+ /")
_UNNAMED = re.compile(r"argument \d+|body|\d{3}|default")


def breaks(released, now, upgrade_steps=""):
    """What was removed or changed, and what a caller must newly give, unless the upgrade steps name it."""
    released, now = _documented(released), _documented(now)
    found = {}
    for path in released.keys() | now.keys():
        if len(path) > 1 and not (path[:-1] in released and path[:-1] in now):
            continue  # it came or went with its parent
        if path not in now:
            found[path] = "is gone"
        elif path not in released:
            if now[path].get("required"):
                found[path] = "is new and required"
        elif not _still_holds(released[path], now[path]):
            found[path] = f"was {released[path]}, is {now[path]}"
    return sorted(f"{' > '.join(path)}: {how}" for path, how in found.items() if not _is_named(path, upgrade_steps))


def upgrade_steps_since(version, changelog):
    newer, heading, _ = changelog.partition(f"\n## {version}")
    assert heading, f"The changelog has no heading for {version}."
    return "".join(re.findall(r"^### Upgrading\n(.*?)(?=^#|\Z)", newer, re.MULTILINE | re.DOTALL))


def _is_named(path, steps):
    """Whether the steps show, as code, this option or field, or else its command or route."""
    own = next(part for part in reversed(path) if not _UNNAMED.fullmatch(part))
    name = re.sub(r"^(toolcrib |[A-Z]+ /api/v1(/tenants/{slug}(?=/))?|query |path |header )", "", own)
    return any(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w/-])", code) for code in re.findall(r"`([^`]+)`", steps))


def _documented(facts):
    """Facts by their path from a command or a route, with each schema's fields in the places where it is used."""
    fields = defaultdict(dict)
    for name, fact in facts.items():
        parent, _, field = name.partition(" > ")
        if field:
            fields[parent][field] = fact

    def walk(path, fact, within):
        schemas = []
        yield path, _with_presence(path, _inline(fact, facts, schemas))
        for schema in set(schemas) - within:
            for field, kind in fields[schema].items():
                yield from walk((*path, field), kind, within | {schema})

    tops = [name for name in facts if _COMMAND_OR_ROUTE.match(name)]
    return dict(found for name in tops for found in walk(tuple(name.split(" > ")), facts[name], set()))


def _inline(value, facts, schemas):
    """With each schema in place of its name, which is added to `schemas`."""
    if isinstance(value, list):
        return [_inline(each, facts, schemas) for each in value]
    if not isinstance(value, dict):
        return value
    plain = {key: _inline(each, facts, schemas) for key, each in value.items() if key not in ("$ref", "allOf", "id")}
    for each in value.get("allOf", []):
        plain |= _inline(each, facts, schemas)
    if "$ref" in value:
        schemas.append(value["$ref"])
        plain |= {key: each for key, each in facts[value["$ref"]].items() if key != "additionalProperties"}
    return plain


def _with_presence(path, fact):
    """A field that must be present is `required` in a request, and `always` there in a reply."""
    is_present = fact.pop("required", False) | fact.pop("always", False)
    is_reply = len(path) > 1 and (path[1].isdigit() or path[1] == "default")
    return fact | {"always" if is_reply else "required": is_present}


def _still_holds(old, new):
    """An input may become optional, and a reply's field certain."""
    if old.get("required"):
        new = new | {"required": True}
    if new.get("always"):
        old = old | {"always": True}
    return _keeps(old, new)


def _keeps(old, new, key=None):
    """Equal, except that a list of choices may grow."""
    if isinstance(old, dict) and isinstance(new, dict):
        return old.keys() == new.keys() and all(_keeps(old[name], new[name], name) for name in old)
    if key in ("enum", "choices"):
        return all(choice in new for choice in old)
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(_keeps, old, new))
    return old == new
