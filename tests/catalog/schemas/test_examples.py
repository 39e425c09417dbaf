import jsonschema_rs
import pytest

from routerapp.catalog.views.help import example
from tests.catalog.builders import INTEGER, TEXT, tool_with

NODE = {
    "type": "object",
    "properties": {"kids": {"type": "array", "items": {"$ref": "#/$defs/node"}}},
    "required": ["kids"],
}


def requiring(schema):
    return {"type": "object", "properties": {"a": schema, "b": TEXT}, "required": ["a"], "$defs": {"node": NODE}}


@pytest.mark.parametrize(
    "schema",
    [
        TEXT | {"minLength": 20},
        TEXT | {"maxLength": 0},
        TEXT | {"format": "uuid"},
        TEXT | {"format": "date-time"},
        TEXT | {"pattern": r"^[A-Z]{2,4}-\d+(\.(x|y))?$", "examples": ["AB-1"]},
        TEXT | {"default": 5},
        {"enum": ["x", "y"]},
        INTEGER | {"exclusiveMinimum": 10, "multipleOf": 7},
        INTEGER | {"exclusiveMaximum": -3},
        {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1},
        {"type": ["null", "boolean"]},
        {"type": "array", "items": TEXT, "minItems": 3, "uniqueItems": True},
        {"type": "array", "prefixItems": [TEXT, INTEGER], "items": False},
        {"type": "object", "minProperties": 1, "additionalProperties": INTEGER},
        {"oneOf": [{"properties": {"kind": {"const": name}}, "required": ["kind"]} for name in "xy"]},
        {"allOf": [{"required": ["x"]}, {"properties": {"x": INTEGER}}]},
        {"$ref": "#/$defs/node"},
    ],
)
def test_an_example_fits_the_schema_and_has_only_what_is_required(schema):
    arguments = example(tool_with(requiring(schema)))
    assert list(arguments) == ["a"]
    jsonschema_rs.validate(requiring(schema), arguments, validate_formats=True)


@pytest.mark.parametrize("schema", [False, {"$ref": "#"}, TEXT | {"pattern": r"^\d{4}$"}, INTEGER | {"not": {}}])
def test_there_is_no_example_rather_than_a_wrong_one(schema):
    assert example(tool_with(requiring(schema))) is None
