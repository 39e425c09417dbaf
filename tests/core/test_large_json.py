"""The piecewise codec agrees with the standard one. Its pieces are made tiny, so that small values have many."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from routerapp.core import large_json, wire
from tests.catalog.builders import junk, seeded

ENCODER = json.JSONEncoder(separators=(",", ":"))
values = junk("é", ",", '",[', "}", "\\", "😀" * 5)


@pytest.fixture(autouse=True, scope="module")
def _tiny_pieces():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(large_json, "_WINDOW", 12)
        patch.setattr(large_json, "_MEMBERS_AT_ONCE", 3)
        patch.setattr(large_json, "_CHARACTERS_AT_ONCE", 2)
        yield


def is_tiny(value):
    return wire.is_small(value, most=2, characters_per_value=1)


def outcome(parse, text):
    try:
        return json.dumps(parse(text))
    except json.JSONDecodeError:
        return "refused"


@seeded
@given(values, st.sampled_from([None, 0, 2]))
def test_a_value_is_read_as_it_was_written(value, indent):
    assert json.dumps(large_json.decode(json.JSONDecoder(), json.dumps(value, indent=indent))) == json.dumps(value)


@seeded
@given(values, st.integers(0, 200), st.integers(0, 2), st.sampled_from(["", *',:[]{}" 1']))
def test_damaged_text_is_refused_or_read_as_the_standard_parser_does(value, place, removed, inserted):
    text = ENCODER.encode([value, {"a": value}, 1, 2])
    place %= len(text)
    text = text[:place] + inserted + text[place + removed :]

    assert outcome(lambda text: large_json.decode(json.JSONDecoder(), text), text) == outcome(json.loads, text)


@seeded
@given(st.lists(st.sampled_from(["a", "é", "\\\\", '\\"', "\\n", "\\u00e9", "\\ud83d", "\\ude00", "\\"]), min_size=12))
def test_a_long_string_is_read_as_the_standard_parser_does_wherever_it_is_cut(parts):
    for text in (f'"{"a" * shift}{"".join(parts)}{end}' for shift in range(12) for end in ('"', "")):
        ours = outcome(lambda text: [*large_json.decode(json.JSONDecoder(), text)], text)

        assert ours == outcome(lambda text: [*json.loads(text)], text)


@seeded
@given(values)
def test_the_pieces_join_to_the_standard_encoding(value):
    assert "".join(large_json.pieces(ENCODER, value, is_tiny)) == ENCODER.encode(value)


@seeded
@given(values)
def test_a_value_that_remembers_its_encoding_is_equal_and_encodes_the_same(value):
    kept = large_json.remembering(ENCODER, [value] * 3, is_tiny)

    assert kept == [value] * 3
    assert "".join(large_json.pieces(ENCODER, {"a": kept}, is_tiny)) == ENCODER.encode({"a": [value] * 3})


@pytest.mark.parametrize("large", [[0] * 6000, [[0] * 80] * 80, "x" * 400_000, [10**4000] * 30])
def test_many_values_long_text_and_long_numbers_are_not_small(large):
    assert not wire.is_small({"a": large})
    assert wire.is_small({"a": large[:3]})
