"""Fills in a Try page as a person would, from what the page shows."""

import json
from html.parser import HTMLParser

_OTHER_TYPES = {"integer", "number", "array", "object", "JSON"}


class _Controls(HTMLParser):
    """The label and the placeholder of each control, and each menu's options by their text."""

    def __init__(self):
        super().__init__()
        self.hidden, self.named, self.placeholders, self.menus = {}, {}, {}, {}
        self._tag, self._attrs, self._menu = None, {}, None

    def handle_starttag(self, tag, attrs):
        self._tag, self._attrs = tag, dict(attrs)
        if self._attrs.get("type") == "hidden":
            self.hidden[self._attrs["name"]] = self._attrs.get("value", "")
        elif tag == "select":
            self._menu = self.menus[self._attrs["name"]] = {}
        elif tag == "textarea":
            self.placeholders[self._attrs["name"]] = self._attrs.get("placeholder", "")

    def handle_data(self, data):
        if self._tag == "label" and "for" in self._attrs:
            self.named[data.removesuffix(" (required)")] = self._attrs["for"].removeprefix("id_")
        elif self._tag == "option":
            self._menu[data] = self._attrs["value"]

    def handle_endtag(self, tag):
        self._tag = None


def filled_in(html, arguments):
    """What the browser posts. Each argument has a control of its own, or this raises KeyError."""
    controls = _Controls()
    controls.feed(html)
    values = controls.hidden
    for name, value in arguments.items():
        control, as_json = controls.named[name], json.dumps(value, ensure_ascii=False, separators=(",", ":"))
        if menu := controls.menus.get(control):
            values[control] = menu[as_json] if as_json in menu else menu[value]
        elif isinstance(value, str) and not _needs_quotes(value, controls.placeholders[control].split(" or ")):
            values[control] = value.replace("\n", "\r\n")
        else:
            values[control] = as_json
    return values


def _needs_quotes(text, takes):
    return not text or (_is_json(text) and (text in takes or bool(_OTHER_TYPES.intersection(takes))))


def _is_json(text):
    try:
        json.loads(text)
    except ValueError:
        return False
    return True
