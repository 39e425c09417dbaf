from random import Random

import jsonschema_rs

from routerapp.catalog.schemas.loosening import loosened
from routerapp.core.masking.redaction import KINDS, Redactor

NAMES = ["a", "b", "ann@corp.example", "bob@corp.example"]
SCALARS = [*NAMES, "4111111111111111", 4111111111111111, 5555555555554444, 12, 1.5, "2026-01-05", True, None]
REDACTORS = [Redactor(KINDS), Redactor(["email"], [r"\d"]), Redactor([], ["."])]


def some_value(chance, depth):
    if not depth or chance.random() < 0.3:
        return chance.choice(SCALARS)
    items = [some_value(chance, depth - 1) for _ in range(chance.randint(1, 3))]
    return items if chance.random() < 0.4 else dict(zip(chance.sample(NAMES, 3), items, strict=False))


def schema_near(value, chance, depth=2):
    """One that the value is likely to fit, and only just."""

    def near(item):
        return schema_near(item, chance, depth - 1) if depth > 0 else {}

    choices = [
        {"const": value},
        {"enum": [value, "other"]},
        {"not": {"type": "string", "pattern": "redacted"}},
        {"oneOf": [near(value), {"type": "string", "pattern": "^\\["}]},
        {"anyOf": [near(value), False]},
        {"allOf": [near(value)]},
        {"if": {"const": value}, "then": True, "else": False},
    ]
    if isinstance(value, dict):
        properties = {name: near(item) for name, item in value.items()}
        choices += 2 * [
            {"type": "object", "properties": properties, "required": list(value), "additionalProperties": False},
            {"properties": properties, "unevaluatedProperties": False, "minProperties": len(value)},
            {"patternProperties": {"^[ab]": {}, "^\\[": False}, "additionalProperties": False},
            {"propertyNames": {"enum": NAMES}, "dependentRequired": {"a": list(value)}},
        ]
    elif isinstance(value, list):
        choices += 2 * [
            {"type": "array", "prefixItems": [near(item) for item in value], "items": False},
            {"uniqueItems": True},
            {"contains": near(value[0]), "maxContains": 1},
        ]
    elif isinstance(value, str):
        choices += [{"minLength": len(value), "maxLength": len(value)}, {"pattern": "^\\w"}]
        choices += [{"type": "string", "format": "email" if "@" in value else "date"}]
    elif type(value) in (int, float):
        choices += [{"type": "number", "minimum": value}, {"type": ["integer", "null"]}]
    return chance.choice(choices) | chance.choice(choices)


def fits(schema, value):
    return jsonschema_rs.validator_for(schema, validate_formats=True).is_valid(value)


def test_whatever_fitted_still_fits_once_it_is_redacted():
    chance, would_have_broken = Random(1), 0
    for _ in range(600):
        value = some_value(chance, 2)
        inner = schema_near(value, chance)
        schema = chance.choice(
            [
                inner,
                {"$ref": "#/$defs/a", "$defs": {"a": inner}},
                {"$ref": "#/components/a", "components": {"a": inner}},
                {"$ref": "#/$defs/a/oneOf/0", "$defs": {"a": {"oneOf": [inner]}}},
            ]
        )
        if not fits(schema, value):
            continue
        redactor = chance.choice(REDACTORS)
        redacted = redactor.message({"structuredContent": value})[0]["structuredContent"]
        would_have_broken += not fits(schema, redacted)
        for shown in (loosened(schema), loosened(schema, redactor.changes)):
            assert fits(shown, value), (schema, value)
            assert fits(shown, redacted), (schema, redacted)
    assert would_have_broken > 200


def test_the_shape_is_kept():
    person = {"type": "object", "properties": {"format": {"type": "string", "format": "email", "title": "Mail"}}}
    schema = {
        "type": "object",
        "properties": {"people": {"type": "array", "items": {"$ref": "#/$defs/person"}}, "count": {"type": "integer"}},
        "required": ["people"],
        "additionalProperties": False,
        "$defs": {"person": person},
    }
    assert loosened(schema, Redactor(KINDS).changes) == schema | {
        "properties": schema["properties"] | {"count": {"type": ["integer", "string"]}},
        "$defs": {"person": person | {"properties": {"format": {"type": "string", "title": "Mail"}}}},
    }


def test_an_enum_gains_only_the_markers():
    shown = loosened({"enum": ["open", "closed"]})
    assert [fits(shown, value) for value in ("open", "[redacted pattern]", "other")] == [True, True, False]
