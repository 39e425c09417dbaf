"""The Python that scripts are promised, on the real interpreter."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from routerapp.catalog.options import ViewName
from routerapp.catalog.views import run_code
from routerapp.core.limits import MAX_SCRIPT_CALLS
from routerapp.gateway.scripts import literals
from routerapp.gateway.scripts.adapting import adapted
from routerapp.gateway.scripts.interpreter import Interpreter, ScriptError
from routerapp.gateway.scripts.values import as_json, value_of
from tests.catalog.builders import seeded

pytestmark = pytest.mark.anyio

DESCRIPTION = run_code.define(ViewName.ROUTER, read_only=False)["description"]
CSV = '\ufeffname,note\r\nAda,"one\ntwo\u2028"\r\n'
ROWS = [{"name": "Ada", "note": "one\ntwo\u2028"}]


@pytest.fixture
async def run():
    async def invoke(value):
        if value is None:
            raise RuntimeError("refused")
        return value

    async def result(code):
        return as_json(await interpreter.run(1, adapted(code), invoke, print))

    interpreter = Interpreter()
    yield result
    await interpreter.close()


async def test_the_description_is_true(run):
    for name in re.search(r"Has (.*?)\. No", DESCRIPTION)[1].split(", "):
        assert await run(f"import {name.partition('.')[0]}\n{name} is not None")
        assert await run(f"{name} is not None")
    lacking = {
        "files": "open('a')",
        "network": "import socket",
        "yield": "def f():\n  yield 1",
        "del": "a = [1]\ndel a[0]",
        "async with": "async with asyncio.Semaphore(1):\n  pass",
        "state between runs": "kept",
    }
    assert re.split(", | or ", re.search(r"\. No (.*?)\.", DESCRIPTION)[1]) == list(lacking)
    await run("kept = 1")
    for code in lacking.values():
        with pytest.raises(ScriptError):
            await run(code)
    assert f"At most {MAX_SCRIPT_CALLS} calls" in DESCRIPTION


async def test_the_usual_python_works(run):
    calls = "invoke(1), invoke(None), return_exceptions=True"
    for code, value in [
        (f"await asyncio.gather({calls})", [1, "RuntimeError: refused"]),
        (f"from asyncio import sleep, gather as g\n[isinstance(r, Exception) for r in await g({calls})]", [0, 1]),
        ("import asyncio as a\nasync def main():\n  return await a.gather(invoke(1))\na.run(main())", [1]),
        (f"import csv, io\nlist(csv.DictReader(io.StringIO({CSV!r})))", ROWS),
        (f"from io import StringIO\nwith StringIO({CSV!r}) as f:\n  rows = list(csv.DictReader(f))\nrows", ROWS),
        (f"from csv import DictReader\nlist(DictReader({CSV!r}))", ROWS),
        ("f = io.StringIO('a\\n1;2')\n[f.readline(), list(csv.reader(f, delimiter=';'))]", ["a\n", [["1", "2"]]]),
        ("f = io.StringIO()\ncsv.writer(f).writerows([[1, 'a,b'], [2]])\nf.getvalue()", '1,"a,b"\r\n2\r\n'),
        ("f = io.StringIO()\nw = csv.DictWriter(f, ['a'])\nw.writeheader()\nf.seek(0)\nf.read()", "a\r\n"),
        ("d = {'a': 2, 'B': 1}\n[max(d, key=d.get), sorted(d, key=str.lower)]", ["a", ["a", "B"]]),
        ("from operator import itemgetter\nsorted([[1, 2], [2, 1]], key=itemgetter(1))", [[2, 1], [1, 2]]),
        ("list(map(str.strip, [' a']))", ["a"]),
        ("[next(n for n in [1, 2] if n > 1), next((n for n in []), None), next(filter(None, [0, 3]))]", [2, None, 3]),
        ("rows = csv.reader('a\\nb')\n[next(rows), next(rows)]", [["a"], ["b"]]),
        ("import ast\nast.literal_eval(repr({1: ('it\\'s', -2.5, None)}))[1]", ["it's", -2.5, None]),
        ("[re.sub('a', lambda m: m[0].upper(), 'éaba', count=1), re.sub(re.compile('a'), 'b', 'a')]", ["éAba", "b"]),
        ("from collections import OrderedDict\nOrderedDict(a=1)", {"a": 1}),
        ("ValueError().__class__.__name__", "ValueError"),
        ("import io\n'io.StringIO'", "io.StringIO"),
    ]:
        assert await run(code) == value, code


async def test_a_failure_names_the_line_as_written_and_a_way_on(run):
    for code, message in [
        ("import io\n\n# rows\nx = [\n  1]\ncsv.DictReader({'content': ''})", "Line 6: TypeError: csv reads text"),
        ("\nio.StringIO({})", "Line 2: TypeError: StringIO takes text, not dict"),
        ("\nawait asyncio.gather(invoke(None))", "RuntimeError: refused"),
        ("import ast\nast.literal_eval('[print(1)]')", "Line 2: ValueError: The text is not a Python literal"),
        ("import pandas", "Line 1: ModuleNotFoundError: No module named 'pandas'. Scripts have asyncio, json"),
    ]:
        with pytest.raises(ScriptError, match=re.escape(message)):
            await run(code)


@seeded
@given(
    st.lists(
        st.recursive(
            st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
            lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.text() | st.integers(), inner),
            max_leaves=6,
        ),
        max_size=3,
    )
)
def test_what_python_prints_is_read_as_its_json(value):
    assert literals.decode(repr(value)) == json.loads(json.dumps(value))


@pytest.mark.parametrize(
    "text", ["[FILE] a", "(1, 2)", "None", "{'a'}", "['a' + 'b']", "[len('a')]", "['\\q']", "['a'] b", "[12:30]", "['a"]
)
def test_other_text_stays_text(text):
    assert value_of({"content": [{"type": "text", "text": text}]}, as_blocks=False) == text
