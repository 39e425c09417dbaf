import pytest
from hypothesis import given

from routerapp.catalog.schemas.outline import arguments_outline, result_outline
from tests.catalog.builders import INTEGER, TEXT, junk, seeded


@pytest.mark.parametrize(
    ("schema", "written"),
    [
        ({"enum": ["a", 1]}, '"a"|1'),
        ({"type": "string", "enum": [f"choice-{n}" for n in range(30)]}, "string(enum)"),
        ({"anyOf": [INTEGER, {"type": "null"}]}, "integer"),
        ({"type": "array", "items": {"type": ["string", "number"]}}, "(string|number)[]"),
        ({"type": "array", "items": {"$ref": "#/$defs/row"}}, "{id: string, more?: object}[]"),
        (True, "any"),
    ],
)
def test_an_argument_is_written_briefly(schema, written):
    row = {"properties": {"id": TEXT, "more": {"$ref": "#/$defs/row"}}, "required": ["id"]}
    assert arguments_outline({"properties": {"a": schema}, "$defs": {"row": row}}) == f"a?: {written}"


def test_required_arguments_are_kept_when_there_are_too_many():
    schema = {"properties": {f"a{n}": TEXT for n in range(100)}, "required": ["a99"]}
    assert arguments_outline(schema).endswith("a22?: string, a99: string, …")


def test_references_that_multiply_stay_short():
    again = {"anyOf": [{"type": "array", "items": {"$ref": "#"}}] * 4}
    assert len(result_outline(again)) < 2000


@seeded
@given(junk("properties", "type", "items", "anyOf", "allOf", "enum", "const", "required", "$ref"))
def test_any_schema_gives_one_line(schema):
    assert "\n" not in arguments_outline({"properties": {"a": schema}}) + result_outline({"items": schema})
