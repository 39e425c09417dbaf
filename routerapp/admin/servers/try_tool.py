"""Try a tool: a form made from its schema, and a call that takes the same path as an agent's."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, unquote

from django import forms
from django.http import HttpRequest, HttpResponse
from django.utils.html import escape

from routerapp.admin.base import ControlAdmin
from routerapp.admin.fields import code_box
from routerapp.admin.servers.tools import tool_named_by
from routerapp.catalog.schemas.inputs import ANYTHING, Parameter, parameters_of
from routerapp.catalog.tools import Tool
from routerapp.core.wire import Json, as_list, as_object, as_text, compact, decode
from routerapp.gateway.oneoff import call_tool
from routerapp.store.snapshots import Person
from routerapp.web.pages import posted, user_of
from tenants.models import Server

_BOX = "argument_"


class ArgumentsForm(forms.Form):
    """Nothing is required here: the gateway validates, as it does for an agent."""

    def __init__(self, tool: Tool, data: Any) -> None:
        super().__init__(data, label_suffix="")
        self._parameters = {_box_name(each.name): each for each in parameters_of(tool.input_schema)}
        self.fields |= {field: _field(parameter) for field, parameter in self._parameters.items()}
        self.fields["more"] = forms.CharField(
            label="More arguments" if self._parameters else "Arguments",
            required=False,
            widget=code_box(1, "{}"),
            help_text='A JSON object. A box that is left blank is not sent: type "" to send an empty string.',
        )

    def clean(self) -> None:
        """The tool's schema may have changed since the page was opened."""
        for box, text in self.data.items():
            if text and box.startswith(_BOX) and box not in self.fields:
                name = unquote(box.removeprefix(_BOX))
                self.add_error(None, f"The call was not made: the tool no longer takes {name}. You had typed: {text}")

    def clean_more(self) -> Json:
        try:
            more = decode(self.cleaned_data["more"] or "{}")
        except ValueError as error:
            raise forms.ValidationError(f"This is not JSON: {error}.") from None
        if not isinstance(more, dict):
            raise forms.ValidationError('Give an object, such as {"name": "value"}.')
        return more

    @property
    def arguments(self) -> Json:
        typed = {
            parameter.name: parameter.domain.read(text.replace("\r\n", "\n"))
            for field, parameter in self._parameters.items()
            if (text := self.cleaned_data[field])
        }
        return typed | as_object(self.cleaned_data["more"])


def try_page(pages: ControlAdmin[Server], request: HttpRequest, server: Server) -> HttpResponse:
    tool = tool_named_by(request, server)
    form = ArgumentsForm(tool, posted(request))
    page: Json = {"title": f"Try {tool.name}", "original": server, "tool": tool, "form": form}
    if form.is_valid():
        person = Person(user_of(request).pk, request.user.get_username())
        caller = f"admin/{person.name}"  # no key's name has a slash
        result = call_tool(server.tenant.slug, caller, "admin", server.name, tool.name, form.arguments, person)
        texts = [as_text(as_object(block).get("text")) for block in as_list(result.get("content"))]
        page |= {"called": True, "result": result, "texts": list(filter(None, texts))}
    return pages.render(request, "admin/tenants/server/try.html", **page)


def _box_name(parameter: str) -> str:
    """A parameter's name may be any text."""
    return _BOX + quote(parameter, safe="", errors="surrogatepass")


def _field(parameter: Parameter) -> forms.Field:
    domain = parameter.domain
    options: Json = {
        "label": f"{parameter.name} (required)" if parameter.required else parameter.name,
        "required": False,
        "help_text": escape(" ".join(filter(None, [parameter.description, *_advice(parameter)]))),
    }
    if domain.is_menu:
        menu = [(key, _choice_label(value)) for key, value in domain.choices.items()]
        return forms.ChoiceField(choices=[("", ""), *menu], **options)
    return forms.CharField(strip=False, widget=code_box(1, str(domain)), **options)


def _advice(parameter: Parameter) -> Iterator[str]:
    if parameter.default:
        yield f"Default: {parameter.default}."
    if "array" in parameter.domain.types and parameter.items.is_menu:
        yield f"A JSON array whose items are {parameter.items}."
    if "string" in parameter.domain.types and len(parameter.domain.types) > 1:
        yield 'To send a number or other JSON as a string, put it in quotes: "12".'


def _choice_label(value: Any) -> str:
    """A string has quotes only where it could be taken for another choice, as "1" for 1."""
    is_plain = isinstance(value, str) and value and value == value.strip() and ANYTHING.read(value) == value
    return str(value) if is_plain else compact(value)
