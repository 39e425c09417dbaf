import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from routerapp.conditions import ConditionError, Facts, compile_condition
from routerapp.conditions.cost import QUICK_STEPS
from routerapp.conditions.readings import MAX_VALUES

ALL_INSIDE = 'domains(args.to).all(d, d == "corp.example")'


def holds(text, **args):
    facts = Facts("ann", "laptop", ("sre",), "cursor", "mail", "send", args, ("untrusted",))
    return compile_condition(text).holds(facts)


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ('user == "ann" && key == "laptop" && client == "cursor"', True),
        ('server + "/" + tool == "mail/send"', True),
        ('"sre" in groups && "untrusted" in seen', True),
        ('"interns" in groups', False),
        ("args.amount > 100", True),
        ("args.amount > 150.5", False),
        ('args.title.lowerAscii().matches("^re:")', True),
        ("has(args.cc)", False),
        ("args.size() == 2", True),
        ('"sre" in groups || args.missing == 1', True),
    ],
)
def test_a_condition_sees_the_call(text, verdict):
    assert holds(text, amount=150, title="Re: hello") is verdict


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("args.missing == 1", 1),
        ("args.x", "yes"),
        ("args.x", 1),
        ("args.x", None),
        ("args.x > 1", "2"),
        ("args.x > 1", 2**70),
        pytest.param("args.x > 1", 10**5000, id="thousands of digits"),
        ("args.x.all(n, n >= 0)", list(range(20_000))),
        ('args.x == "a"', "\ud800"),
        ('args.x == "a"', "a\0b"),
        ("has(args.x.a)", {"a\0b": 1}),
        ("args.x.size() > 0", [0] * MAX_VALUES),
        ("user.matches(args.x)", "("),
        ('under(args.x, "/data")', "data"),
        ('host(args.x) == "corp.example"', "corp.example"),
        ("domains(args.x) == []", "bob"),
        ('reads_only(args.x, "postgres")', "selec 1"),
        ('reads_only("select 1", args.x)', "cobol"),
    ],
)
def test_a_failure_is_neither_true_nor_false(text, value):
    assert holds(text, x=value) is None
    assert holds(f"!({text})", x=value) is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" ", "empty"),
        ("user ==", "column 8: Syntax error"),
        ("true &&\nusr == 1", "line 2, column 1: usr is not known"),
        ("user == 1", "== does not take (string, int)"),
        ("under(args.path)", "under(path, folder)"),
        ("user", "its type is string"),
        ("domains(args.to)", "true or false"),
        ('"\ud800" == user', "not valid Unicode"),
        (f'user == "{"é" * 2048}"', "4 KiB"),
        ("(" * 200 + "true" + ")" * 200, "recursion limit"),
        ('reads_only(args.sql, "postgresql")', "the dialects are bigquery"),
        ('tool.matches("(")', "missing )"),
        ('matches(tool, "(?=a)")', "matches cannot take"),
        ('timestamp(args.at) > timestamp("yesterday")', "timestamp cannot take"),
        ('under(args.path, "~/notes")', "plain path"),
        ('host(args.url) == "Corp.Example"', "Write it as 'corp.example'"),
        ('host(args.url) in ["a.example", "https://b.example"]', "no scheme"),
        ('domains(args.to).all(d, d == "@corp.example")', "name alone"),
        ('"*.corp.example" in domains(args.to)', "name alone"),
        ('user.replace("a", user) == ""', "times as long"),
        ("user" + '.replace("a", "aaa")' * 3 + ' == ""', "times as long"),
        ("[user]" + ".map(x, x + x)" * 5 + " == []", "times as long"),
    ],
)
def test_what_can_never_work_is_refused(text, message):
    with pytest.raises(ConditionError) as refusal:
        compile_condition(text)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "variables", "arguments"),
    [
        ("true", "", set()),
        ('user == "args.x" // seen', "user", set()),
        ('has(args.a) && args["b-c"].d == 1 && "e" in args', "args", {"a", "b-c", "e"}),
        ("args.to.all(user, user != key)", "args key", {"to"}),
        ('groups.exists(args, args == "a")', "groups", set()),
        ("[1].exists(args, .args.a == args)", "args", {"a"}),
        ('{"a": args.a}["a"] == [args.b]', "args", {"a", "b"}),
        ("args[tool] == args.a", "args tool", None),
        ("domains(args) == []", "args", None),
        ('args.exists(name, name == "a")', "args", None),
    ],
)
def test_a_condition_says_what_it_reads(text, variables, arguments):
    condition = compile_condition(text)
    assert (condition.variables, condition.arguments) == (set(variables.split()), arguments)


def test_an_argument_that_is_not_read_does_not_matter():
    assert holds("args.a == 1", a=1, b=["\ud800", 2**70] * MAX_VALUES) is True


@pytest.mark.parametrize(
    ("text", "is_quick"),
    [
        (ALL_INSIDE, True),
        ('under(args.path, "/a") || args.path.matches("^[a-z]+$")', True),
        ('["a", "b"].exists(word, args.text.contains(word))', True),
        ('reads_only(args.sql, "sqlite")', False),
        ("args.a.all(x, args.a.exists(y, x < y))", False),
        ("args.a.all(x, x in args.b)", False),
        (r'args.a.all(x, x.matches(r"^\pL+$"))', False),
        ("tool.matches(args.a)", False),
    ],
)
def test_only_what_takes_little_work_is_quick(text, is_quick):
    assert (compile_condition(text).steps_if_small <= QUICK_STEPS) is is_quick


def test_work_that_multiplies_is_refused_before_it_starts_and_a_long_text_is_not():
    long, searching = "a" * 2_000_000, "args.words.exists(word, args.body.contains(word))"
    assert holds(searching, words=["b"] * 20, body=long) is False
    assert holds(searching, words=["b"] * 1000, body=long) is None
    assert holds(r'args.words.exists(word, word.matches(r"^\pL{50}$"))', words=["a" * 50] * 1000) is None
    assert holds('args.all(name, !args[name].lowerAscii().matches("b+"))', body=long, more="a") is True


@pytest.mark.parametrize(
    ("text", "value", "verdict"),
    [
        (ALL_INSIDE, '["a@corp.example", "B <b@corp.example>"]', True),
        (ALL_INSIDE, '["a@corp.example", "b@else.example"]', False),
        (ALL_INSIDE, r'["a@corp.example", "b\u0040else.example"]', False),
        (ALL_INSIDE, '{"email": "b@else.example", "email": "a@corp.example"}', None),
        ("args.to.size() > 5", '["a@corp.example"]', None),
        ("args.to != null", "null", None),
        ('args.to.startsWith("/etc")', '["/etc/passwd"]', None),
        ('!args.to.startsWith("/etc")', ' ["/tmp", "/etc/passwd"]', None),
        ('args.to.startsWith("/etc")', '["/tmp"]', False),
        ('args.to.all(p, p == "a")', '["a"]', None),
        ('args.to.contains("secret")', json.dumps({"a": ["é\n", "a secret"]}), True),
        ('has(args.to) && args.to.lowerAscii().contains("secret")', '["a", "Secret"]', True),
        ('args.to.contains("secret")', '{"a": [1, 2]}', False),
        ('args.to.contains("secret")', r'["\u0073ecret"]', None),
        ('args.to.matches("(?i)secret")', '{"a": "Secret"}', True),
        ('args.to.startsWith("[")', "[draft] hello", True),
        ('args.to != ""', "{}", True),
        ('args.to != ""', "[" * 5000, None),
    ],
)
def test_a_string_that_holds_json_is_judged_both_ways(text, value, verdict):
    assert holds(text, to=value) is verdict


def test_a_server_may_parse_one_string_and_not_another():
    assert holds("type(args.a) == type(args.b)", a="[]", b="[]") is None


def test_a_remembered_verdict_is_not_given_for_a_value_that_python_calls_equal():
    assert [holds("args.x[0] == true", x=[value]) for value in (True, 1, 1.0, "True")] == [True, False, False, False]


def test_the_short_way_for_plain_values_gives_the_same_verdicts():
    values = ["", "ab", "é", "a\nb", "a\0b", "\ud800", "[1]", " null", "nullable", 1, 2**64, -(2**63), 1.5, True, None]
    for text in ('args.x.startsWith("a")', "args.x == 1", "size(args.x) > 1", "args.x == null", "args.x", "args.y > 1"):
        # A helper makes it take the long way.
        longer = f'under("/a", "/") && ({text})'
        assert [holds(text, x=value) for value in values] == [holds(longer, x=value) for value in values], text


def test_threads_share_a_condition():
    text = 'under(args.path, "/even") && reads_only(args.sql, "sqlite")'

    def judge(number):
        return holds(text, path=f"/{'odd' if number % 2 else 'even'}/{number}", sql=f"select {number}")

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(judge, range(600))) == [True, False] * 300


def test_the_libraries_are_imported_only_when_needed():
    program = """
import sys
from routerapp.conditions import compile_condition
assert "cel_expr_python" not in sys.modules
compile_condition("user == 'ann'")
assert "sqlglot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
