"""The page that overrides one of a server's tools."""

from typing import Any
from urllib.parse import quote

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.html import escape

from routerapp.admin.base import ControlAdmin, page_url
from routerapp.admin.fields import CODE, ProseField, code_box
from routerapp.admin.requester import requester_of
from routerapp.admin.servers.tools import tool_named_by
from routerapp.catalog.overrides import typed_value
from routerapp.catalog.schemas.inputs import parameters_of
from routerapp.catalog.tools import Tool
from routerapp.control.servers.overrides import save_override
from routerapp.control.versions import fingerprints
from routerapp.core.text import first_sentence
from routerapp.core.wire import Json, as_object, compact
from routerapp.web.pages import posted, refusal_shown_on, warn
from tenants.models import Server


class ValueField(ProseField):
    """Cleans to a list of the one value, or to an empty one, since null and "" can be fixed too."""

    def clean(self, value: Any) -> list[Any]:
        text = super().clean(value)
        try:
            return [typed_value(text)] if text else []
        except ValueError as error:
            raise ValidationError(f"This starts as JSON does, but is not JSON: {error}.") from None


class OverrideForm(forms.Form):
    version = forms.CharField(required=False, widget=forms.HiddenInput)
    name = forms.CharField(required=False, widget=forms.TextInput(CODE), help_text="Blank keeps the server's.")
    description = ProseField(required=False, widget=forms.Textarea({"rows": 4}), help_text="Blank keeps the server's.")

    def __init__(self, server: Server, tool: Tool, data: Any) -> None:
        stored = server.overrides.get(tool.name, {})
        self._version = fingerprints(server)["overrides"]
        super().__init__(data, initial=stored | {"version": self._version}, label_suffix="")
        fixed = stored.get("fixed", {})
        published = server.library_entry.overrides.get(tool.name, {}).get("fixed", {}) if server.library_entry else {}
        properties = as_object(tool.original_schema.get("properties"))
        parameters = {each.name: each for each in parameters_of(tool.original_schema) if each.name in properties}
        self._arguments: dict[str, str] = {}
        for name in dict.fromkeys([*parameters, *fixed]):
            box, parameter = "fix_" + quote(name, safe="", errors="surrogatepass"), parameters.get(name)
            about = first_sentence(parameter.description) if parameter else "The tool no longer has this argument."
            shown = fixed | published
            self.fields[box] = ValueField(
                label=f"Fix {name}",
                required=False,
                disabled=name in published,
                initial=compact(shown[name]) if name in shown else "",
                widget=code_box(1, str(parameter.domain) if parameter else ""),
                help_text="The library's entry fixes it." if name in published else escape(about),
            )
            if name not in published:
                self._arguments[box] = name

    def clean(self) -> None:
        if self.cleaned_data.get("version") != self._version:
            self.data = {**dict(self.data.items()), "version": self._version}
            raise ValidationError("This server's overrides were changed while the page was open. Save again to go on.")

    @property
    def override(self) -> Json:
        typed = self.cleaned_data
        fixed = {name: value for box, name in self._arguments.items() for value in typed[box]}
        return {"name": typed["name"], "description": typed["description"], "fixed": fixed}


def override_page(pages: ControlAdmin[Server], request: HttpRequest, server: Server) -> HttpResponse:
    tool = tool_named_by(request, server)
    form = OverrideForm(server, tool, posted(request))
    if form.is_valid():
        with refusal_shown_on(form):
            warnings = save_override(requester_of(request).actor, server, tool.name, form.override)
            messages.success(request, f"Saved the overrides of {server}.")
            warn(request, warnings)
            return redirect(page_url(server) + "#tools")
    page = {"title": f"Override {tool.name}", "original": server, "tool": tool, "form": form}
    return pages.render(request, "admin/tenants/server/override.html", **page)
