import pytest
from hypothesis import given

from routerapp.core.errors import RpcError
from routerapp.core.limits import MAX_NESTING
from routerapp.core.text import well_formed_json
from routerapp.core.tokens import count_tokens
from routerapp.core.wire import TooDeepError, compact, decode, decode_leniently, encode, storable
from tests.catalog.builders import junk, seeded


@seeded
@given(junk("é", "\0"))
def test_any_value_survives_the_wire_as_one_line(value):
    assert decode(encode(value)) == value
    assert b"\n" not in encode(value)


@pytest.mark.parametrize("text", ["NaN", "[Infinity]", "1e999", "{", "", "1 2", b"\xff"])
def test_what_is_not_finite_json_is_refused(text):
    with pytest.raises(ValueError):  # noqa: PT011
        decode(text)


@seeded
@given(junk("é", "NaN"))
def test_lenient_decoding_changes_no_valid_json_but_for_half_characters(value):
    assert decode_leniently(encode(value)) == well_formed_json(value)


def test_a_byte_order_mark_is_ignored():
    assert decode(b'\xef\xbb\xbf{"a":1}') == {"a": 1}


def test_nesting_is_allowed_up_to_the_limit():
    assert decode("[" * MAX_NESTING + "]" * (MAX_NESTING - 1) + ",[]]")
    assert decode('["' + "[" * 1000 + '"]') == ["[" * 1000]


@pytest.mark.parametrize("depth", [MAX_NESTING + 1, 100_000])
def test_deeper_nesting_is_refused_with_the_limit(depth):
    with pytest.raises(TooDeepError, match=str(MAX_NESTING)):
        decode("[" * depth + "]" * depth)


def test_compact_text_has_no_spaces_or_needless_escapes():
    assert compact({"a": ["é", 1]}) == '{"a":["é",1]}'


def test_storable_text_escapes_what_databases_refuse():
    assert storable("é\0\ud800") == "é\\u0000\\ud800"


def test_an_rpc_error_has_data_only_when_given():
    assert RpcError(-1, "no").as_json() == {"code": -1, "message": "no"}
    assert RpcError(-1, "no", 0).as_json() == {"code": -1, "message": "no", "data": 0}


def test_tokens_are_counted_even_in_text_that_looks_special():
    assert count_tokens("hello world") == 2
    assert count_tokens("<|endoftext|> \ud800") > 2
