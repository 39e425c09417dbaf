"""The form of a server that is made from the library: the entry decides how it connects, and the tenant its inputs."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar

from django import forms
from django.core.exceptions import ValidationError
from django.template.defaultfilters import linebreaksbr

from routerapp.admin.fields import CODE, OrEmpty, SecretBox, SecretField
from routerapp.admin.forms import KeepingBoundField
from routerapp.admin.requester import Requester
from routerapp.admin.servers.form import ServerForm, unused_by
from routerapp.control.servers.from_library import ENTRY_OWNED, isolations_within, shown_inputs
from routerapp.control.versions import value_setting
from routerapp.core.masking import MASK
from routerapp.core.wire import Json
from tenants.models import LibraryEntry, Server
from tenants.setting import names_of


def fixed_by(entry: LibraryEntry) -> tuple[str, ...]:
    """The settings of a server that only a change to its entry can change."""
    connection = (name for name in names_of(Server) if name in ENTRY_OWNED)
    return *connection, *(name for name in ("pin_tools", "validate") if getattr(entry, name))


def left_out(server: Server) -> set[str]:
    """The page shows these in its summary of the entry, if they apply at all."""
    sections = (Server.Section.CONNECTION, Server.Section.SANDBOX)
    return unused_by(server.transport).union(*(names_of(Server, section=section) for section in sections))


class InputsForm(forms.Form):
    """A box for each input. `shown` has the values that the page was opened with, the secret ones masked."""

    bound_field_class = KeepingBoundField

    def __init__(self, requester: Requester, entry: LibraryEntry, shown: Mapping[str, str], data: Any) -> None:
        super().__init__(data)
        self.requester = requester
        # A box is named for its kind, so that what is typed as a secret never becomes a value that is shown.
        self.boxes = {name: f"{'secret' if each['secret'] else 'input'}-{name}" for name, each in entry.inputs.items()}
        for name, declared in entry.inputs.items():
            field = self.fields[self.boxes[name]] = _box(declared, shown.get(name))
            field.label, field.help_text = name, linebreaksbr(declared["help"])

    def edits(self) -> dict[str, str]:
        """A blank removes the stored value."""
        return {name: self.cleaned_data[box] for name, box in self.boxes.items() if box in self.changed_data}


def _box(declared: Json, shown: str | None) -> forms.Field:
    hint = "Required" if declared["default"] is None else declared["default"] or "Optional"
    if not declared["secret"]:
        box = forms.TextInput({**CODE, "placeholder": hint})
        return forms.CharField(required=False, initial="" if shown == MASK else shown, widget=box)
    secret = SecretBox()
    secret.attrs["placeholder"] = "Unchanged" if shown else hint
    may_remove = shown and declared["default"] is not None
    return SecretField(widget=OrEmpty(secret, "Remove the stored secret") if may_remove else secret)


class LibraryServerForm(ServerForm):
    url = args = None  # type: ignore[assignment]

    entry: ClassVar[LibraryEntry]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial.setdefault("name", self.entry.name)
        if isinstance(isolation := self.fields.get("isolation"), forms.ChoiceField):
            isolation.choices = [each for each in Server.Isolation.choices if each[0] in isolations_within(self.entry)]

    @property
    def may_reconnect(self) -> bool:
        return False

    @cached_property
    def inputs(self) -> InputsForm:
        data = self.data if self.is_bound else None
        return InputsForm(self.requester, self.entry, self.baseline.shown.get("inputs", {}), data)

    @property
    def shown_inputs(self) -> dict[str, str]:
        return shown_inputs(self.entry, self.stored.inputs) if self.stored else {}

    @property
    def changes(self) -> Json:
        changes = super().changes if self.stored else {**super().changes, "library_entry": self.entry}
        if edits := self._input_edits():
            changes["inputs"] = dict.fromkeys(self.shown_inputs, MASK) | edits
        return changes

    def shown_now(self) -> Json:
        return super().shown_now() | {"inputs": self.shown_inputs}

    def clean(self) -> None:
        if not self.inputs.is_valid():
            self.add_error(None, "Inputs: Correct the values below.")
        super().clean()

    def refuse_conflicts(self) -> None:
        super().refuse_conflicts()
        for name, typed in self._input_edits().items():
            setting, theirs = value_setting("inputs", name), self.shown_inputs.get(name, "")
            ours = typed and shown_inputs(self.entry, {name: typed})[name]
            if self.changed_elsewhere(setting) and (ours == MASK or ours != theirs):
                values = (f'"{value}"' if value not in ("", MASK) else value or "blank" for value in (theirs, ours))
                self.add_error(None, f"{name}: {self.conflict(setting, *values)}")

    def show_refusal(self, refusal: ValidationError) -> None:
        """Control starts a message about one input with its name."""
        problems = ValidationError(refusal.update_error_dict({})).message_dict
        for message in problems.pop("inputs", []):
            name, _, problem = message.partition(": ")
            if name in self.inputs.boxes:
                self.inputs.add_error(self.inputs.boxes[name], problem)
            problems["inputs"] = ["Correct the values below." if name in self.inputs.boxes else message]
        super().show_refusal(ValidationError(problems))

    def _input_edits(self) -> dict[str, str]:
        return self.inputs.edits() if self.inputs.is_valid() else {}
