from concurrent.futures import ThreadPoolExecutor

import pytest

from routerapp.catalog.catalog import Catalog
from routerapp.catalog.search import SearchIndex
from tests.catalog.builders import TEXT, definition, server

TOOLS = [
    definition("list_pull_requests"),
    definition("take-screenshot"),
    definition("parseHTMLTable"),
    definition("calendar.events.insert"),
    definition("fetchwebpage"),
    definition("one", "Sends invoices to a customer."),
    definition("two", filter={"properties": {"postcode": TEXT | {"description": "Where it is delivered"}}}),
    definition("three", "获取城市的天气预报"),
    definition("four", "Crée une réunion"),
    definition("five", "Поиск документов"),
    definition("six", "ファイルを削除します"),
    definition("seven", "मौसम की जानकारी"),
    definition("eight", "파일을 다운로드합니다"),
    definition("nine", "Like one, but one that mentions one more than one does."),
]


def index():
    return SearchIndex(Catalog([server("s", *TOOLS), server("jira", "find")]).tools())


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("show me the pull request", "list_pull_requests"),
        ("takeScreenshot", "take-screenshot"),
        ("html", "parseHTMLTable"),
        ("insert an event", "calendar.events.insert"),
        ("page", "fetchwebpage"),
        ("sending an invoice", "one"),
        ("screnshot", "take-screenshot"),
        ("postcode", "two"),
        ("delivered", "two"),
        ("明天天气怎么样", "three"),
        ("REUNION", "four"),
        ("документы", "five"),
        ("削除", "six"),
        ("मौसम", "seven"),
        ("파일", "eight"),
        ("jira", "find"),
        ("s/one", "one"),
    ],
)
def test_the_best_match_comes_first(query, best):
    assert index().search(query).tools[0].name == best


@pytest.mark.parametrize("query", ["", "the of", "zebra", "\ud800\0", "(*["])
def test_a_query_with_nothing_in_common_finds_nothing(query):
    assert index().search(query).tools == []


def test_an_empty_catalog_can_be_searched():
    assert SearchIndex([]).search("anything").tools == []


def test_threads_that_race_to_build_the_index_all_get_the_answer():
    shared = index()
    with ThreadPoolExecutor(8) as pool:
        assert {found.tools[0].name for found in pool.map(shared.search, ["postcode"] * 16)} == {"two"}


def test_a_word_that_is_common_everywhere_counts_for_less():
    tools = [definition("one", "Things to know."), definition("two", "Bees and their honey, and much else besides.")]
    assert SearchIndex(Catalog([server("s", *tools)]).tools()).search("know honey").tools[0].name == "two"


def test_a_match_on_a_small_part_of_the_query_is_weak():
    assert not index().search("take a screenshot").are_weak
    found = index().search("reserve airline tickets to Lisbon, with luggage, for the event")
    assert (found.tools[0].name, found.are_weak) == ("calendar.events.insert", True)
