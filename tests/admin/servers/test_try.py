"""Every valid call can be typed into Try, and is sent as it was meant."""

import json
import random

import pytest
from django.template.loader import render_to_string
from jsonschema import validate

from routerapp.admin.servers.try_tool import ArgumentsForm
from routerapp.catalog.tools import Tool
from tests.admin.trying import filled_in

DEFINITIONS = {
    "Id": {"type": "string", "description": "The record's id."},
    "Colour": {"enum": ["red", "green"]},
    "Tree": {"anyOf": [{"type": "string"}, {"type": "array", "items": {"$ref": "#/$defs/Tree"}}]},
}
ID, COLOUR, NULL = {"$ref": "#/$defs/Id"}, {"$ref": "#/$defs/Colour"}, {"type": "null"}
TEXTS = ["", " ", "12", "1e3", "true", "null", "[1]", '"exact phrase"', "two\nlines", "plain"]
CASES = {
    "string": ({"type": "string"}, TEXTS),
    "reference": (ID, TEXTS),
    "allOf": ({"allOf": [ID, {"maxLength": 20}]}, TEXTS),
    "nullable string": ({"anyOf": [ID, NULL]}, [None, "null", "12", ""]),
    "oneOf": ({"oneOf": [ID, {"type": "integer"}]}, [12, "12", "1.5", "", "true"]),
    "list of types": ({"type": ["number", "string", "boolean"]}, [1.5, 2, "1.5", True, "true", 10**30]),
    "string or array": ({"$ref": "#/$defs/Tree"}, ["a", ["a", ["1"]], '["a"]', "7"]),
    "string or object": ({"anyOf": [{"type": "object"}, ID]}, [{"a": 1}, '{"a": 1}', {}]),
    "enum": (COLOUR, ["red", "green"]),
    "mixed enum": ({"enum": [1, "1", "", None, "null", True, {"a": 1}]}, [1, "1", "", None, "null", True, {"a": 1}]),
    "nullable enum": ({"anyOf": [COLOUR, NULL]}, ["red", None]),
    "nullable boolean": ({"type": ["boolean", "null"]}, [True, False, None]),
    "consts": ({"oneOf": [{"const": "1"}, {"const": 2}]}, ["1", 2]),
    "enum or number": ({"anyOf": [{"enum": ["auto", "5"]}, {"type": "integer"}]}, ["auto", "5", 5]),
    "enum or string": ({"anyOf": [COLOUR, ID]}, ["red", "blue", "3"]),
    "array of enums": ({"type": "array", "items": COLOUR}, [[], ["green", "red", "green"]]),
    "anything": ({}, [*TEXTS, 12, None, [1], {}]),
}


def taking(schema):
    return {"type": "object", "properties": {"value": schema}, "$defs": DEFINITIONS}


def form_for(schema, data=None):
    return ArgumentsForm(Tool("server", "tool", {"name": "tool", "inputSchema": schema}), data)


def sent(schema, arguments):
    """As JSON, in which 1 and true differ."""
    text = "".join(render_to_string("admin/parts/field.html", {"field": field}) for field in form_for(schema))
    form = form_for(schema, filled_in(text, arguments))
    assert form.is_valid(), form.errors
    return json.dumps(form.arguments, sort_keys=True)


@pytest.mark.parametrize(("schema", "values"), CASES.values(), ids=CASES)
def test_each_valid_value_is_sent_as_it_was_meant(schema, values):
    for value in values:
        validate({"value": value}, taking(schema))
        assert sent(taking(schema), {"value": value}) == json.dumps({"value": value})


def test_the_parameters_behind_a_reference_or_an_alternative_have_controls():
    pet = {"properties": {"kind": {"const": "pet"}, "colour": COLOUR}}
    car = {"properties": {"kind": {"const": "car"}, "seats": {"type": "integer"}}, "required": ["seats"]}
    base = {"properties": {"id": ID}, "required": ["id"]}
    schema = {"allOf": [{"$ref": "#/$defs/Base"}], "oneOf": [pet, car], "$defs": DEFINITIONS | {"Base": base}}

    assert [field.label for field in form_for(schema)][:-1] == ["id (required)", "kind", "colour", "seats"]
    for arguments in ({"colour": "red", "id": "1", "kind": "pet"}, {"id": "2", "kind": "car", "seats": 4}):
        assert sent(schema, arguments) == json.dumps(arguments)


def test_a_field_shows_what_it_takes():
    def field(schema):
        return form_for(taking(schema)).fields["argument_value"]

    assert [label for _, label in field({"allOf": [COLOUR], "nullable": True}).choices] == ["", "red", "green", "null"]
    assert "record" in field({"anyOf": [ID, NULL]}).help_text
    assert "green" in field({"anyOf": [{"type": "array", "items": COLOUR}, NULL]}).help_text
    assert field({"type": ["string", "number", "null"]}).widget.attrs["placeholder"] == "string or number or null"


@pytest.mark.parametrize("schema", [ID, {"anyOf": [ID, NULL]}, {"type": ["string", "number"]}, {}])
def test_any_string_can_be_typed_as_it_is_or_in_quotes(schema):
    def read(text):
        form = form_for(taking(schema), {"argument_value": text})
        return form.arguments.get("value") if form.is_valid() else None

    chance = random.Random(1)
    for _ in range(300):
        text = "".join(chance.choices(['"', '"', "\\", "1", "null", " ", "\r\n", "\0", "é"], k=chance.randrange(4)))
        assert text in (read(text), read(json.dumps(text)))


def test_a_schema_that_loops_fans_out_or_is_malformed_still_gets_a_form():
    chain = {str(step): {"anyOf": [{"$ref": f"#/$defs/{step + 1}"}] * 2} for step in range(2000)}
    odd = [{"$ref": "#/$defs/0"}, {"$ref": "#/properties/1"}, {"type": [{}], "enum": 3, "anyOf": [4]}, True, None]
    schema = {"properties": {str(place): each for place, each in enumerate(odd)}, "required": [[]], "$defs": chain}
    arguments = dict.fromkeys(schema["properties"], 7)

    assert sent(schema, arguments) == json.dumps(arguments)
