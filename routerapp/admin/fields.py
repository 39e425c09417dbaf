"""Form fields for lists, for values whose emptiness means something, and for secrets."""

import json
import re
from contextlib import suppress
from typing import Any

from django import forms
from django.contrib.admin.widgets import AutocompleteSelect
from django.core.exceptions import ValidationError
from django.utils.html import format_html
from django.utils.safestring import SafeString

from routerapp.core.masking.settings import mask_arguments, mask_url, restore_arguments
from routerapp.core.setting import Kind
from routerapp.core.wire import compact

CODE = {"class": "code", "spellcheck": "false", "autocapitalize": "off", "autocomplete": "off"}
_FORGOTTEN = object()


def code_box(rows: int = 2, placeholder: str = "") -> forms.Textarea:
    return forms.Textarea({**CODE, "rows": rows, "placeholder": placeholder})


class OrEmpty(forms.Widget):
    """A blank box means None, unless the checkbox beside it asks for an empty value."""

    def __init__(self, box: forms.Widget, label: str) -> None:
        super().__init__()
        self.box, self.label = box, label

    def value_from_datadict(self, data: Any, files: Any, name: str) -> Any:
        value = self.box.value_from_datadict(data, files, name)
        if value is not None and str(value).strip():
            return value
        return "" if data.get(f"{name}_empty") else None

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        checkbox = forms.CheckboxInput().render(f"{name}_empty", value == "", {"autocomplete": "off"})
        box = self.box.render(name, value, attrs, renderer)
        return format_html('{}<div class="help"><label>{} {}</label></div>', box, checkbox, self.label)


class SearchMenu(AutocompleteSelect):
    def optgroups(self, name: str, value: Any, attrs: Any = None) -> Any:
        """The stock menu looks up whatever the URL or a refused form holds, and fails unless that is an id."""
        return super().optgroups(name, [each for each in value if re.fullmatch("[0-9]{1,18}", each)], attrs)


class ProseField(forms.CharField):
    """A browser sends each line break as CRLF, which would count as an edit."""

    def to_python(self, value: Any) -> str:
        return (super().to_python(value) or "").replace("\r\n", "\n")


class TextOrNoneField(forms.Field):
    def to_python(self, value: Any) -> str | None:
        return None if value is None else str(value).strip()

    def has_changed(self, initial: Any, data: Any) -> bool:
        return bool(self.to_python(data) != initial)


class LinesField(forms.Field):
    """A list, one item to a line. An item that a bare line cannot hold is written as a JSON string."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{"required": False, "widget": code_box(), **kwargs})

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(map(_as_line, value)) if isinstance(value, list) else value

    def to_python(self, value: Any) -> list[str] | None:
        return None if value is None else [_as_item(line.strip()) for line in value.split("\n") if line.strip()]

    def has_changed(self, initial: Any, data: Any) -> bool:
        return bool(self.to_python(data) != initial)


class PairsField(LinesField):
    """A mapping, with one NAME=value to a line."""

    def __init__(self, kind: Kind = Kind.PAIRS, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._kind = kind

    def prepare_value(self, value: Any) -> Any:
        lines = [f"{name}={text}" for name, text in value.items()] if isinstance(value, dict) else value
        return super().prepare_value(lines)

    def to_python(self, value: Any) -> Any:
        lines = super().to_python(value) or []
        if not all("=" in line for line in lines):
            raise ValidationError("Write each line as NAME=value.")
        return dict(map(self._kind.pair_in, lines))

    def has_changed(self, initial: Any, data: Any) -> bool:
        return forms.Field.has_changed(self, initial or {}, data)


class PemField(ProseField):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "widget": code_box(3, "-----BEGIN CERTIFICATE-----")})

    def bound_data(self, data: Any, initial: Any) -> Any:
        """A key that was pasted here by mistake is not sent back."""
        return "" if "PRIVATE KEY" in (data or "") else data

    def has_changed(self, initial: Any, data: Any) -> bool:
        return self.to_python(initial) != self.to_python(data)


class HidesSecrets:
    """A field that does not show again all that was typed into it. A refused form keeps that aside."""

    def restore(self, posted: Any, kept: str | None) -> Any:
        """What the person means by `posted`, if they typed `kept` before. None stands for a text that is lost."""
        raise NotImplementedError


class ArgumentsField(HidesSecrets, LinesField):
    def restore(self, posted: Any, kept: str | None) -> Any:
        return self.prepare_value(restore_arguments(self.to_python(posted) or [], self.to_python(kept) or []))

    def bound_data(self, data: Any, initial: Any) -> Any:
        return mask_arguments(self.to_python(data) or [])


class UrlField(HidesSecrets, forms.CharField):
    def __init__(self, placeholder: str = "", **kwargs: Any) -> None:
        super().__init__(required=False, widget=forms.TextInput({**CODE, "placeholder": placeholder}), **kwargs)

    def bound_data(self, data: Any, initial: Any) -> Any:
        return mask_url(data or "")

    def restore(self, posted: Any, kept: str | None) -> Any:
        return kept if kept and posted == mask_url(kept) else posted


def allow_list_field(label: str, placeholder: str) -> LinesField:
    widget = OrEmpty(code_box(placeholder=placeholder), "Expose nothing while this list is empty")
    return LinesField(label=label, widget=widget)


class SecretBox(forms.Textarea):
    """Never shows a value. A text area, because a password box drops the line breaks of a pasted private key."""

    def __init__(self) -> None:
        super().__init__({**CODE, "class": "code secret", "rows": 1})

    def value_from_datadict(self, data: Any, files: Any, name: str) -> Any:
        """A stray space cannot be seen in the box, so it counts as nothing."""
        return data[name] if data.get(name, "").strip() else None

    def format_value(self, value: Any) -> None:
        return None


class SecretField(HidesSecrets, forms.Field):
    """Cleans to None when it is left blank, which keeps the stored secret."""

    widget = SecretBox

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(required=False, **kwargs)

    def restore(self, posted: Any, kept: str | None) -> Any:
        return (kept or _FORGOTTEN) if posted is None else posted

    def to_python(self, value: Any) -> str | None:
        if value is _FORGOTTEN:
            raise ValidationError("Enter the secret again: it was typed before your last login.")
        return None if value is None else str(value).replace("\r\n", "\n").strip()

    def has_changed(self, initial: Any, data: Any) -> bool:
        return data is not None


class PasswordField(SecretField):
    widget = forms.PasswordInput({"autocomplete": "new-password"})  # type: ignore[assignment]

    def restore(self, posted: Any, kept: str | None) -> Any:
        return super().restore(posted or None, kept)

    def to_python(self, value: Any) -> str | None:
        """Its outer spaces count."""
        return None if super().to_python(value or None) is None else str(value)

    def has_changed(self, initial: Any, data: Any) -> bool:
        return bool(data)


def _as_line(item: str) -> str:
    is_plain = item.isprintable() and item == item.strip() and item and not item.startswith('"')
    return item if is_plain else compact(item)


def _as_item(line: str) -> str:
    if line.startswith('"'):
        with suppress(ValueError):
            return str(json.loads(line))
    return line


class ObjectField(forms.JSONField):
    def prepare_value(self, value: Any) -> Any:
        return super().prepare_value(value) if value else ""

    def has_changed(self, initial: Any, data: Any) -> bool:
        """The stock comparison sorts the keys, and the order of a tenant's groups counts."""
        return bool(self.prepare_value(initial) != (data or ""))
