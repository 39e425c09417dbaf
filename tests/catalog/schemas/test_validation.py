import copy
import json

import pytest

from routerapp.catalog.schemas.validation import InvalidArgumentsError
from tests.catalog.builders import INTEGER, TEXT, tool_with

NULL = {"type": "null"}
DRAFT_4 = "http://json-schema.org/draft-04/schema#"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"


def taking(schema, **root):
    return tool_with({"type": "object", "properties": {"a": schema}, **root})


def complaint(tool, arguments):
    with pytest.raises(InvalidArgumentsError) as caught:
        tool.check(arguments)
    return str(caught.value)


def tagged(tag, size):
    return {"type": "object", "properties": {"kind": {"const": tag}, "size": size}}


def test_valid_arguments_pass_untouched():
    arguments = {"a": "5", "unknown": [1]}
    assert taking(TEXT).check(arguments) is arguments


@pytest.mark.parametrize("nothing", [None, "", " ", "null", "{}"])
def test_absent_arguments_are_empty(nothing):
    assert taking(TEXT).check(nothing) == {}
    assert complaint(taking(TEXT, required=["a"]), nothing) == "Invalid arguments: a is required."


@pytest.mark.parametrize("arguments", [[], 5, False, "[1]", "{oops", json.dumps('{"a":"twice"}'), "[" * 200])
def test_arguments_that_are_no_object_are_refused(arguments):
    assert "must be a JSON object" in complaint(taking(TEXT), arguments)


@pytest.mark.parametrize(
    ("schema", "given", "forwarded"),
    [
        (INTEGER, "5", 5),
        ({"type": "number"}, "-1.5", -1.5),
        ({"type": "boolean"}, "true", True),
        ({"enum": [1, 2]}, "2", 2),
        ({"anyOf": [INTEGER, NULL]}, "5", 5),
        ({"anyOf": [{"enum": [1, 2]}, NULL]}, "2", 2),
        ({"type": "object"}, '{"n": "5"}', {"n": "5"}),
        ({"type": "array", "items": INTEGER}, '[1, "2"]', [1, 2]),
        ({"anyOf": [{"type": "array", "items": INTEGER}, NULL]}, ["1"], [1]),
        ({"additionalProperties": INTEGER}, {"0": "5"}, {"0": 5}),
        ({"oneOf": [tagged("x", INTEGER), tagged("y", TEXT)]}, {"kind": "x", "size": "5"}, {"kind": "x", "size": 5}),
        ({"$ref": "#/$defs/count"}, "5", 5),
    ],
)
def test_quoted_json_is_converted_where_no_string_is_allowed(schema, given, forwarded):
    tool, arguments = taking(schema, **{"$defs": {"count": INTEGER}}), {"a": given}
    before = copy.deepcopy(arguments)
    assert json.dumps(tool.check(arguments)) == json.dumps({"a": forwarded})
    assert tool.check(json.dumps(arguments)) == {"a": forwarded}
    assert arguments == before


@pytest.mark.parametrize("schema", [TEXT, {}, {"type": ["integer", "string"]}, {"anyOf": [INTEGER, TEXT]}])
def test_a_string_stays_one_where_strings_are_allowed(schema):
    tool = tool_with({"properties": {"a": schema, "b": INTEGER}})
    assert tool.check({"a": "5", "b": "5"}) == {"a": "5", "b": 5}


@pytest.mark.parametrize(
    ("schema", "given"),
    [
        ({"anyOf": [INTEGER, TEXT | {"minLength": 3}]}, "5"),
        ({"enum": [5, "five"]}, "5"),
        (INTEGER, '"5"'),
        (INTEGER, "5.5"),
        ({"type": "number"}, "NaN"),
        ({"type": "boolean"}, "yes"),
        (TEXT, 5),
    ],
)
def test_nothing_else_is_converted(schema, given):
    assert complaint(taking(schema), {"a": given}).startswith("Invalid arguments: a")


def test_each_problem_is_named_by_its_path():
    rows = {"type": "array", "items": {"properties": {"n": INTEGER, "mode": {"enum": ["x", "y"]}}, "required": ["id"]}}
    tool = taking({"anyOf": [rows, NULL]}, required=["b"], additionalProperties=False)
    problems = complaint(tool, {"a": [{"n": [], "mode": "z"}], "c": 1}).removeprefix("Invalid arguments: ")
    assert set(problems.rstrip(".").split("; ")) == {
        "a[0].n must be of type integer",
        'a[0].mode must be "x" or "y"',
        "a[0].id is required",
        "b is required",
        "c is not a known property",
    }


@pytest.mark.parametrize("keyword", ["anyOf", "oneOf"])
def test_when_no_alternative_fits_each_ones_problems_are_named(keyword):
    tool = tool_with({keyword: [{"required": ["url"]}, {"required": ["owner", "repo"]}]})
    assert (
        complaint(tool, {}) == "Invalid arguments: either url is required, or owner is required and repo is required."
    )


@pytest.mark.parametrize(
    "schema",
    [
        INTEGER,
        {"maxLength": 1, "maxItems": 0, "maxProperties": 0},
        {"pattern": "^x", "uniqueItems": True, "additionalProperties": INTEGER},
        {"enum": ["x"]},
        {"not": {}},
        {"oneOf": [{}, {}]},
        {"anyOf": [{"const": 1}, {"const": 2}]},
        {"unevaluatedItems": False, "unevaluatedProperties": False, "minLength": 99},
        False,
    ],
)
@pytest.mark.parametrize("value", ["hunter2", ["hunter2", "hunter2"], {"key": "hunter2"}])
def test_a_complaint_never_quotes_a_value(schema, value):
    assert "hunter2" not in complaint(taking(schema), {"a": value})


@pytest.mark.parametrize("value", ["\ud800", "a\0b", 10**400, {"\udfff": ["\ud800"]}])
def test_odd_but_legal_values_go_through(value):
    tool = tool_with({"properties": {"a": {"minLength": 1, "minimum": 0, "propertyNames": TEXT}, "n": INTEGER}})
    assert tool.check({"a": value}) == {"a": value}
    assert tool.check({"a": value, "n": "1"}) == {"a": value, "n": 1}
    assert "n must be" in complaint(tool, {"a": value, "n": "\ud800"})


@pytest.mark.parametrize(
    ("tool", "good", "bad"),
    [
        (taking({"minimum": 1, "exclusiveMinimum": True}, **{"$schema": DRAFT_4}), 2, 1),
        (taking({"items": [TEXT], "additionalItems": False}, **{"$schema": DRAFT_7}), ["x"], ["x", "y"]),
        (taking({"$ref": "#/definitions/text"}, definitions={"text": TEXT}), "x", 1),
        (taking({"$ref": "#"}), {"a": {"a": {}}}, {"a": {"a": 1}}),
        (taking({"pattern": r"^\p{L}+$"}), "été", "123"),
        (taking({"type": "string", "format": "uri"}, **{"$schema": DRAFT_7}), "formats are the server's to judge", 1),
    ],
)
def test_a_schema_is_read_in_its_own_dialect(tool, good, bad):
    assert tool.problem is None
    assert tool.check({"a": good}) == {"a": good}
    assert complaint(tool, {"a": bad})


@pytest.mark.parametrize(
    ("tool", "problem"),
    [
        (taking({"type": "text"}), "invalid at properties/a/type"),
        (taking({"pattern": "("}), "invalid"),
        (taking({"$ref": "#/$defs/absent"}), "invalid"),
        (taking({"$ref": "https://schemas.invalid/a.json"}), "never fetched"),
        (tool_with("object"), "not an object"),
    ],
)
def test_an_unusable_schema_is_flagged_and_lets_calls_through(tool, problem):
    assert problem in tool.problem
    assert tool.check('{"a": 1}') == {"a": 1}


def test_a_file_reference_is_not_read(tmp_path):
    (tmp_path / "text.json").write_text(json.dumps(TEXT))
    tool = taking({"$ref": (tmp_path / "text.json").as_uri()})
    assert tool.check({"a": 1}) == {"a": 1}
    assert "never fetched" in tool.problem


@pytest.mark.parametrize("reference", ["#/$defs/d{}", "#d{}"])
def test_references_that_multiply_are_flagged(reference):
    doubling = {f"d{n}": {"$anchor": f"d{n}", "anyOf": [{"$ref": reference.format(n + 1)}] * 2} for n in range(16)}
    tool = tool_with({"$ref": "#/$defs/d0", "$defs": doubling | {"d16": {"$anchor": "d16", "required": ["x"]}}})
    assert "too tangled" in tool.problem


def test_arguments_that_would_multiply_the_work_are_left_to_the_server():
    tool = tool_with({"anyOf": [{"properties": {"a": {"$ref": "#"}}, "required": [name]} for name in "xy"]})
    deep = json.loads('{"a":' * 15 + "{}" + "}" * 15)
    assert complaint(tool, {"a": {}})
    assert tool.check(deep) is deep


def test_a_pattern_that_backtracks_is_left_to_the_server():
    assert taking({"pattern": r"^(a*)*\1b$"}).check({"a": "a" * 40}) == {"a": "a" * 40}


def test_a_flood_of_problems_makes_a_short_complaint():
    texts = {"type": "array", "items": TEXT}
    assert complaint(taking(texts), {"a": [1] * 100}).endswith("a[19] must be of type string; and 80 more.")
    assert "too large to say where" in complaint(taking(texts), {"a": [1] * 50_000})


def test_a_quoted_value_beside_a_large_one_is_still_converted():
    tool = tool_with({"properties": {"text": TEXT, "n": {"anyOf": [INTEGER, NULL]}}})
    assert tool.check({"text": "x" * 10_000_000, "n": "5"})["n"] == 5


def nested(wrap, depth):
    return wrap(nested(wrap, depth - 1)) if depth else {}


@pytest.mark.parametrize(
    "schema",
    [
        {"properties": {f"p{n}": {"pattern": rf"^\p{{L}}{{1,100}}{n}$"} for n in range(10)}},
        nested(lambda inner: {"allOf": [inner], "unevaluatedProperties": False}, 12),
        {"enum": list(range(200_000))},
    ],
)
def test_a_schema_that_would_be_slow_to_compile_is_flagged(schema):
    assert "too tangled" in taking(schema).problem


@pytest.mark.parametrize(
    ("schema", "small", "large"),
    [
        ({"items": {"enum": [{"k": n} for n in range(2000)]}}, [{}], [{}] * 2000),
        ({"items": {"anyOf": [{"const": n} for n in range(500)]}}, [-1], [-1] * 2000),
        ({"pattern": r"^(\w{1,100}){1,100}$"}, "!", "a" * 3000 + "!"),
        ({"pattern": "(?=.*x)a"}, "a", "a" * 5000),
        ({"propertyNames": {"pattern": "(?=.*x)a"}}, {"a": 1}, {"a" * 5000: 1}),
    ],
    ids=["enum", "union", "repeats", "look-ahead", "keys"],
)
def test_arguments_that_would_be_slow_to_check_are_checked_only_in_outline(schema, small, large):
    tool = tool_with({"properties": {"a": schema, "n": INTEGER}, "required": ["n"]})
    assert complaint(tool, {"a": small, "n": 1})
    assert tool.check({"a": large, "n": "1"}) == {"a": large, "n": 1}
    assert complaint(tool, {"a": large}) == "Invalid arguments: n is required."
    assert complaint(tool, {"a": large, "n": []}) == "Invalid arguments: n must be of type integer."


def holding(required=(), **properties):
    return {"type": "object", "properties": properties} | ({"required": list(required)} if required else {})


LEVEL = {"type": "string", "enum": ["info", "error"], "default": "info"}
ROW = holding(["id"], id=INTEGER, note=TEXT)


@pytest.mark.parametrize("dialect", [{}, {"$schema": DRAFT_7}, {"$schema": DRAFT_4}], ids=["2020", "7", "4"])
@pytest.mark.parametrize(
    ("schema", "accepted", "wrong"),
    [
        (holding(["level"], level=LEVEL), {}, {"level": "loud"}),
        (holding(["level", "id"], level={"$ref": "#/definitions/level"}, id=INTEGER), {"id": 1}, {}),
        (holding(["id", "name"], id=INTEGER | {"readOnly": True}, name=TEXT), {"name": "x"}, {"id": 1}),
        (ROW, {"id": 1, "note": None}, {"id": None}),
        (holding(mode={"enum": ["x"]}), {"mode": None}, {"mode": "y"}),
        (holding(row=ROW), {"row": None}, {"row": {"note": None}}),
        ({"items": {"$ref": "#/definitions/row"}}, [{"id": 1, "note": None}], [{"id": 1, "note": 2}]),
        ({"items": ROW}, [{"id": 1, "note": None}] * 10_000, [None]),
        ({"anyOf": [ROW, NULL]}, {"id": 1, "note": None}, {"id": None}),
        ({"additionalProperties": ROW}, {"x": {"id": 1, "note": None}}, {"x": None}),
        (holding(["n"], n=INTEGER | {"nullable": True}), {"n": None}, {}),
        ({"items": {"$ref": "#/definitions/row", "nullable": True}}, [None], [1]),
        (TEXT | {"contentEncoding": "base64"}, "a-b_", 1),
        (TEXT | {"contentMediaType": "application/json"}, "{loose: true}", 1),
        (TEXT | {"format": "date-time"}, "tomorrow", 1),
        (holding(contentEncoding=TEXT), {"contentEncoding": "gzip"}, {"contentEncoding": 1}),
        ({"oneOf": [holding(page=TEXT), holding(database=TEXT)]}, {"page": "x"}, 1),
        ({"oneOf": [{"required": ["x"]}, {"required": ["y"]}]}, {"x": 1}, {"x": 1, "y": 1}),
        ({"anyOf": [TEXT | {"pattern": r"^\w+$"}, NULL]}, "été", "a b"),
        ({"multipleOf": 0.01}, 19.99, 0.001),
        ({"not": holding(["level"], level=LEVEL)}, {}, {"level": "info"}),
    ],
)
def test_only_what_a_server_would_surely_refuse_is_refused(schema, accepted, wrong, dialect):
    tool = taking(schema, definitions={"level": LEVEL, "row": ROW}, **dialect)
    arguments = {"a": copy.deepcopy(accepted)}
    assert tool.check(arguments) == {"a": accepted}
    assert complaint(tool, {"a": wrong})


def test_an_optional_null_is_forwarded_beside_a_converted_value_and_beside_one_too_slow_to_check():
    tool = tool_with(holding(["n"], n=INTEGER, note=TEXT, text={"pattern": "(?=.*x)a"}))
    assert tool.check({"n": "1", "note": None}) == {"n": 1, "note": None}
    assert tool.check({"n": 1, "note": None, "text": "a" * 5000})["note"] is None
    assert complaint(tool, {"n": None, "text": "a" * 5000}) == "Invalid arguments: n must be of type integer."
