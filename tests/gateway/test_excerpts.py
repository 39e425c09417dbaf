import json

from hypothesis import given, settings
from hypothesis import strategies as st

from routerapp.core.tokens import count_tokens
from routerapp.gateway.results.excerpts import LongResult, page

LIMIT = 200
seeded = settings(derandomize=True, deadline=None, max_examples=30, database=None)
values = st.recursive(
    st.none() | st.integers() | st.text(), lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner)
)


def text_result(*texts):
    return {"content": [{"type": "text", "text": text} for text in texts]}


def cost(result):
    return sum(count_tokens(block["text"]) for block in result["content"])


@seeded
@given(st.text(min_size=1, max_size=40), st.integers(1, 60))
def test_pages_fit_the_limit_and_join_up_to_the_whole(piece, times):
    text, read = piece * times, ""
    while read != text:
        shown = page(text[len(read) :], len(read), len(text), LIMIT)
        assert cost(shown) <= LIMIT
        assert shown["content"][0]["text"]
        read += shown["content"][0]["text"]
        assert text.startswith(read)


@seeded
@given(values)
def test_a_stand_in_fits_the_limit_whatever_the_shape(value):
    long = LongResult.of(text_result(json.dumps([value] * 300)), LIMIT)
    assert cost(long.stand_in("0123456789ab")) <= LIMIT


def test_several_blocks_and_structured_content_are_all_kept():
    result = text_result("word " * 300, "more") | {"structuredContent": {"count": 2}}
    assert json.loads(LongResult.of(result, LIMIT).text) == result
